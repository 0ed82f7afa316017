//! A TOML file as people save it, and errors that say where in it they are.

use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// The largest policy or catalog file, in bytes.
pub const MOST_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {message}")]
pub struct Error {
    /// `FILE:LINE`, `FILE`, or an option's name.
    pub place: String,
    pub message: String,
}

#[derive(Clone, Debug, Hash)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// Where each line ends.
    newlines: Vec<usize>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: &str) -> Source {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        Source { name: name.into(), newlines: text.match_indices('\n').map(|(at, _)| at).collect(), text }
    }

    pub fn read(path: &Path) -> Result<Source, Error> {
        let name = path.display().to_string();
        let failed = |message: String| Error { place: name.clone(), message };
        let metadata = std::fs::metadata(path).map_err(|error| failed(error.to_string()))?;
        if !metadata.is_file() && path != Path::new("/dev/null") {
            return Err(failed("it is not a regular file".into()));
        } else if metadata.len() > MOST_BYTES {
            return Err(failed(format!("it is larger than {} MiB", MOST_BYTES >> 20)));
        }
        let bytes = std::fs::read(path).map_err(|error| failed(error.to_string()))?;
        let utf16 = |unit: fn([u8; 2]) -> u16| {
            let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
            String::from_utf16(&units).map_err(|_| failed("it is damaged UTF-16; save it as UTF-8".into()))
        };
        let text = match bytes[..] {
            [0xff, 0xfe, ..] => utf16(u16::from_le_bytes)?,
            [0xfe, 0xff, ..] => utf16(u16::from_be_bytes)?,
            _ if bytes.contains(&0) => {
                return Err(failed("it holds NUL bytes, so it is not UTF-8 text; save it as UTF-8".into()));
            }
            _ => String::from_utf8(bytes).map_err(|error| {
                let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
                Error {
                    place: format!("{name}:{line}"),
                    message: "this line is not UTF-8; save the file as UTF-8".into(),
                }
            })?,
        };
        // Old Mac editors end lines with CR alone.
        Ok(Source::new(name, &if text.contains('\n') { text } else { text.replace('\r', "\n") }))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let line = self.text.lines().nth(self.line(&span) - 1).unwrap_or_default();
            let hint = if line.contains(['“', '”', '‘', '’']) {
                "; use straight quotes"
            } else if line.starts_with("```") {
                "; take the Markdown fence away"
            } else if line.contains('\u{a0}') {
                "; this line has a no-break space in it"
            } else {
                ""
            };
            self.error(&span, format!("{}{hint}", suggest_key(error.message().trim())))
        })
    }

    pub fn line(&self, span: &Range<usize>) -> usize {
        self.newlines.partition_point(|&end| end < span.start) + 1
    }

    pub fn place(&self, span: &Range<usize>) -> String {
        format!("{}:{}", self.name, self.line(span))
    }

    pub fn error(&self, span: &Range<usize>, message: impl Into<String>) -> Error {
        Error { place: self.place(span), message: message.into() }
    }
}

/// Turns serde's list of every key into the nearest one.
fn suggest_key(message: &str) -> String {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match quoted.split_first() {
        Some((key, known)) if message.starts_with("unknown field") => unknown("key", key, known),
        _ => message.to_owned(),
    }
}

pub fn unknown(kind: &str, name: &str, known: &[impl AsRef<str>]) -> String {
    let likeness = |other: &&str| (strsim::jaro_winkler(name, other) * 1e6) as u32;
    match known.iter().map(AsRef::as_ref).max_by_key(likeness) {
        Some(nearest) => format!("unknown {kind} `{name}`; the nearest is `{nearest}`"),
        None => format!("unknown {kind} `{name}`"),
    }
}

/// One value or a list of them.
#[derive(Clone, Debug)]
pub struct List<T>(pub Vec<T>);

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> Default for List<T> {
    fn default() -> List<T> {
        List(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<List<T>, D::Error> {
        let items = match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(items) => items,
            one => vec![one],
        };
        let item = |item: toml::Value| {
            item.try_into().map_err(|error: toml::de::Error| serde::de::Error::custom(error.message()))
        };
        items.into_iter().map(item).collect::<Result<_, _>>().map(List)
    }
}

impl<T: schemars::JsonSchema> schemars::JsonSchema for List<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("ListOf{}", T::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let item = generator.subschema_for::<T>();
        schemars::json_schema!({ "anyOf": [item, { "type": "array", "items": item }] })
    }
}

/// A value, and where in its file it stands.
#[derive(Clone, Debug, Default)]
pub struct At<T> {
    pub value: T,
    pub span: Range<usize>,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<At<T>, D::Error> {
        toml::Spanned::deserialize(deserializer).map(|spanned| At { span: spanned.span(), value: spanned.into_inner() })
    }
}

impl<T: schemars::JsonSchema> schemars::JsonSchema for At<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("At{}", T::schema_name()).into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        generator.subschema_for::<T>()
    }
}
