//! One record's bytes: how they are put together and taken apart.

use std::fmt;
use std::io::Write;
use std::str::FromStr;

use crate::event::Prune;
use crate::key::{self, Key};

pub const VERSION: u64 = 1;
/// Room for the longest argv that Linux passes, with every byte escaped.
pub const MOST_RECORD_BYTES: usize = 48 << 20;

const MAC_START: &[u8] = br#","mac":""#;
const KEY_START: &[u8] = br#","key":""#;

/// A place in a chain: a record's number and seal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub seq: u64,
    pub mac: [u8; 64],
}

impl Link {
    /// What comes before the first record.
    pub const START: Link = Link { seq: 0, mac: [b'0'; 64] };

    pub fn mac_text(&self) -> &str {
        str::from_utf8(&self.mac).unwrap_or_default()
    }
}

/// `SEQ:MAC`
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, self.mac_text())
    }
}

impl FromStr for Link {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Link, Self::Err> {
        let link = text.trim().split_once(':').and_then(|(seq, mac)| {
            let mac: [u8; 64] = mac.to_ascii_lowercase().as_bytes().try_into().ok()?;
            let seq = seq.parse().ok()?;
            mac.iter().all(u8::is_ascii_hexdigit).then_some(Link { seq, mac })
        });
        link.ok_or("a head is a record's number, a colon and 64 hex digits, as `gatectl log head` prints it")
    }
}

/// The record that follows `last`, with its newline. `fields` is a JSON object.
pub(crate) fn compose(
    last: Link,
    time: jiff::Timestamp,
    event: &str,
    fields: &[u8],
    key: Option<&Key>,
) -> (Vec<u8>, Link) {
    let seq = last.seq.saturating_add(1);
    let mut line = Vec::with_capacity(fields.len() + 300);
    let _ = write!(
        line,
        r#"{{"v":{VERSION},"seq":{seq},"prev":"{}","time":"{time:.6}","event":"{event}""#,
        last.mac_text()
    );
    if let [b'{', inside @ .., b'}'] = fields
        && !inside.is_empty()
    {
        line.push(b',');
        line.extend(inside);
    }
    if let Some(key) = key {
        line.extend([KEY_START, key.id().as_bytes(), b"\""].concat());
    }
    let mac = key::seal(key, &line);
    line.extend([MAC_START, &mac, b"\"}\n"].concat());
    (line, Link { seq, mac })
}

/// The parts of a record that the chain rests on.
pub(crate) struct Line<'l> {
    pub version: u64,
    pub seq: u64,
    pub mac: &'l [u8; 64],
    pub prev: &'l [u8; 64],
    pub key_id: Option<&'l [u8]>,
    /// The bytes that the seal covers.
    pub sealed: &'l [u8],
    pub is_prune: bool,
}

#[derive(serde::Deserialize)]
struct Fields<'l> {
    v: u64,
    seq: u64,
    prev: &'l str,
    #[serde(default)]
    event: &'l str,
}

impl<'l> Line<'l> {
    /// `line` has no newline.
    pub fn parse(line: &'l [u8]) -> Option<Line<'l>> {
        let (rest, mac) = line.strip_suffix(b"\"}")?.split_last_chunk::<64>()?;
        let sealed = rest.strip_suffix(MAC_START)?;
        let id = sealed.strip_suffix(b"\"").and_then(|rest| rest.split_last_chunk::<16>());
        let key_id = id.filter(|(before, _)| before.ends_with(KEY_START)).map(|(_, id)| &id[..]);
        let Start { version, seq, prev, is_prune } = Start::as_written(sealed).or_else(|| Start::from_json(line))?;
        Some(Line { version, seq, mac, prev, key_id, sealed, is_prune })
    }

    pub fn link(&self) -> Link {
        Link { seq: self.seq, mac: *self.mac }
    }
}

/// What the first keys of a record say.
struct Start<'l> {
    version: u64,
    seq: u64,
    prev: &'l [u8; 64],
    is_prune: bool,
}

impl<'l> Start<'l> {
    fn from_json(line: &'l [u8]) -> Option<Start<'l>> {
        let fields: Fields = serde_json::from_slice(line).ok()?;
        let prev = fields.prev.as_bytes().try_into().ok()?;
        Some(Start { version: fields.v, seq: fields.seq, prev, is_prune: fields.event == Prune::NAME })
    }

    /// Reads the fields where [`compose`] puts them, which spares parsing the JSON of nearly every record.
    fn as_written(sealed: &'l [u8]) -> Option<Start<'l>> {
        let rest = sealed.strip_prefix(br#"{"v":1,"seq":"#)?;
        let (digits, rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
        let (prev, rest) = rest.strip_prefix(br#","prev":""#)?.split_first_chunk::<64>()?;
        let event = rest
            .strip_prefix(br#"","time":""#)?
            .get("2000-01-01T00:00:00.000000Z".len()..)?
            .strip_prefix(br#"","event":""#)?;
        let is_prune = event.strip_prefix(Prune::NAME.as_bytes()).is_some_and(|rest| rest.starts_with(b"\""));
        Some(Start { version: 1, seq: str::from_utf8(digits).ok()?.parse().ok()?, prev, is_prune })
    }
}
