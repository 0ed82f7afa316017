//! The file protocol: four letters, a length, and a path or data.

use std::io::{self, Read};

use shimgate_engine::{path, text};

use super::{malformed, read_array, read_bytes, words};

/// These two are adbd's own limits.
const MOST_PATH_BYTES: usize = 1024;
const MOST_DATA_BYTES: usize = 64 << 10;
const DRY_RUN: u32 = 0x8000_0000;

pub const QUIT: &[u8] = b"QUIT\0\0\0\0";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// It sees a file's metadata, or a directory's names.
    Look,
    Pull,
    /// Data follows, here and in a dry run.
    Push,
    DryRun,
    Quit,
    Unknown,
}

pub struct Request {
    pub operation: Operation,
    pub id: String,
    pub path: String,
    /// All that was read, to be passed on as it is.
    pub bytes: Vec<u8>,
}

impl Request {
    pub fn read(input: &mut impl Read) -> io::Result<Request> {
        let (header, length) = read_header(input)?;
        let id = text::from_bytes(&header[..4]);
        let (mut operation, setup_bytes) = match &*id {
            "STAT" | "STA2" | "LST2" | "LIST" | "LIS2" => (Operation::Look, 0),
            "RECV" => (Operation::Pull, 0),
            "RCV2" => (Operation::Pull, 8),
            "SEND" => (Operation::Push, 0),
            "SND2" => (Operation::Push, 12),
            "QUIT" => return Ok(Request { operation: Operation::Quit, id, path: String::new(), bytes: QUIT.into() }),
            _ => return Ok(Request { operation: Operation::Unknown, id, path: String::new(), bytes: header.into() }),
        };
        if length > MOST_PATH_BYTES {
            return Err(malformed(format!("a path of {length} bytes is more than a device takes")));
        }
        let rest = read_bytes(input, length + setup_bytes)?;
        let mut named = text::from_bytes(&rest[..length]);
        if id == "SEND" {
            named.truncate(named.rfind(',').ok_or_else(|| malformed("a push has no mode after its path"))?);
        } else if id == "SND2" && rest.last_chunk().is_some_and(|flags| u32::from_le_bytes(*flags) & DRY_RUN != 0) {
            operation = Operation::DryRun;
        }
        if named.contains('\0') {
            return Err(malformed("a path holds a NUL"));
        }
        Ok(Request { operation, id, path: path::join("/", &named), bytes: [&header[..], &rest].concat() })
    }

    /// adb's words for it, with `-` for the client's side.
    pub fn words(&self) -> Vec<String> {
        match self.operation {
            Operation::Look => words(["ls", &self.path]),
            Operation::Pull => words(["pull", &self.path, "-"]),
            Operation::Push => words(["push", "-", &self.path]),
            Operation::DryRun => words(["push", "-n", "-", &self.path]),
            Operation::Quit | Operation::Unknown => words(["raw", &format!("sync:{}", self.id)]),
        }
    }

    pub fn has_data(&self) -> bool {
        matches!(self.operation, Operation::Push | Operation::DryRun)
    }
}

fn read_header(input: &mut impl Read) -> io::Result<([u8; 8], usize)> {
    let header = read_array::<8>(input)?;
    let [_, _, _, _, length @ ..] = header;
    Ok((header, u32::from_le_bytes(length) as usize))
}

/// The start of one piece of a pushed file.
pub struct Chunk {
    pub header: [u8; 8],
    /// How many bytes follow. It is absent from the mark of the file's end.
    pub length: Option<usize>,
}

impl Chunk {
    pub fn read(input: &mut impl Read) -> io::Result<Chunk> {
        let (header, length) = read_header(input)?;
        match &header[..4] {
            b"DONE" => Ok(Chunk { header, length: None }),
            b"DATA" if length <= MOST_DATA_BYTES => Ok(Chunk { header, length: Some(length) }),
            b"DATA" => Err(malformed(format!("a piece of {length} bytes is more than a device takes"))),
            _ => Err(malformed("a push goes on with something that is not data")),
        }
    }
}

pub fn message(id: &[u8; 4], text: &str) -> Vec<u8> {
    let bytes = text::to_bytes(text);
    let bytes = &bytes[..bytes.len().min(MOST_DATA_BYTES)];
    [id, &(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

/// The answer to `STAT`. All of it is zero if nothing is there.
#[derive(Clone, Copy, PartialEq)]
pub struct Stat {
    mode: libc::mode_t,
    size: [u8; 4],
    modified: [u8; 4],
}

impl Stat {
    pub fn read(input: &mut impl Read) -> io::Result<Stat> {
        let (header, mode) = read_header(input)?;
        if !header.starts_with(b"STAT") {
            return Err(malformed("the device does not say what is at a path"));
        }
        Ok(Stat { mode: mode as libc::mode_t, size: read_array(input)?, modified: read_array(input)? })
    }

    /// Whether nothing is there but an empty file at most.
    pub fn is_empty(self) -> bool {
        self.mode == 0 || self.mode & libc::S_IFMT == libc::S_IFREG && self.size == [0; 4]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_has_its_words() {
        let with = |id, path, setup: &[u8]| [message(id, path), setup.into()].concat();
        for (bytes, expected) in [
            (with(b"STA2", "sdcard/a", b""), "ls /sdcard/a"),
            (with(b"RCV2", "/a", b"RCV2\0\0\0\0"), "pull /a -"),
            (with(b"SEND", "/a,b,420", b""), "push - /a,b"),
            (with(b"SND2", "/a,b", b"SND2\0\0\0\0\x04\0\0\0"), "push - /a,b"),
            (with(b"SND2", "/a", b"SND2\0\0\0\0\0\0\0\x80"), "push -n - /a"),
            (with(b"ULNK", "/a", b""), "raw sync:ULNK"),
            (with(b"SEND", "/a", b""), "a push has no mode after its path"),
            (with(b"RECV", "/a\0/../b", b""), "a path holds a NUL"),
            (b"RECV\xff\xff\xff\xff".into(), "a path of 4294967295 bytes is more than a device takes"),
        ] {
            let read = Request::read(&mut &bytes[..]);
            assert_eq!(read.map_or_else(|error| error.to_string(), |request| request.words().join(" ")), expected);
        }
    }
}
