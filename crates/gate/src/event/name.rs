//! A word of the log to which a later release may add values.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

/// One of the values of `T`, or a word that this release does not know and shows as it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Name<T> {
    Known(T),
    /// The word is empty if the record lacks the key.
    Unknown(String),
}

impl<T: DeserializeOwned> Name<T> {
    pub fn parse(word: &str) -> Name<T> {
        match T::deserialize(StrDeserializer::<Error>::new(word)) {
            Ok(value) => Name::Known(value),
            Err(_) => Name::Unknown(word.to_owned()),
        }
    }
}

impl<T> Default for Name<T> {
    fn default() -> Name<T> {
        Name::Unknown(String::new())
    }
}

impl<T> From<T> for Name<T> {
    fn from(value: T) -> Name<T> {
        Name::Known(value)
    }
}

impl<T: PartialEq> PartialEq<T> for Name<T> {
    fn eq(&self, other: &T) -> bool {
        matches!(self, Name::Known(value) if value == other)
    }
}

impl<T: fmt::Display> fmt::Display for Name<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Name::Known(value) => value.fmt(formatter),
            Name::Unknown(word) => formatter.pad(word),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Name<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Name<T>, D::Error> {
        Ok(Name::parse(&String::deserialize(deserializer)?))
    }
}
