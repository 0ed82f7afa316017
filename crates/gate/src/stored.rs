//! Text as records hold it, with no byte lost: a JSON string if it is UTF-8, and otherwise `{"hex":"…"}`.

use std::borrow::Cow;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use shimgate_engine::text;

/// The engine's lossless text. `null` reads as empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text(pub String);

/// A [`Text`] that a writer borrows and a reader owns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextRef<'t>(Cow<'t, str>);

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Deref for TextRef<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl<'t> From<&'t str> for TextRef<'t> {
    fn from(text: &'t str) -> TextRef<'t> {
        TextRef(Cow::Borrowed(text))
    }
}

impl<'t> From<Cow<'t, str>> for TextRef<'t> {
    fn from(text: Cow<'t, str>) -> TextRef<'t> {
        TextRef(text)
    }
}

impl Serialize for TextRef<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = text::to_bytes(self);
        match str::from_utf8(&bytes) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_map([("hex", hex::encode(&bytes))]),
        }
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        TextRef::from(&**self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TextRef<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Text(text) = Text::deserialize(deserializer)?;
        Ok(TextRef(Cow::Owned(text)))
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Utf8(String),
            Bytes { hex: String },
            Absent,
        }
        let bytes = match Stored::deserialize(deserializer)? {
            Stored::Utf8(string) => string.into_bytes(),
            Stored::Bytes { hex } => hex::decode(hex).map_err(serde::de::Error::custom)?,
            Stored::Absent => Vec::new(),
        };
        Ok(Text(text::from_bytes(&bytes)))
    }
}
