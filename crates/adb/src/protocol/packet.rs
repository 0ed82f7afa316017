//! The shell protocol: a byte for the kind, a length, and the data.

use std::io::{self, Read};

use super::{malformed, read_array, read_bytes};

pub const INPUT: u8 = 0;
pub const ERRORS: u8 = 2;
pub const EXIT: u8 = 3;
pub const END_OF_INPUT: u8 = 4;

/// This is adb's own limit.
const MOST_BYTES: usize = 1 << 20;

pub struct Packet {
    pub kind: u8,
    pub data: Vec<u8>,
}

pub fn read(input: &mut impl Read) -> io::Result<Packet> {
    let [kind, length @ ..] = read_array::<5>(input)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MOST_BYTES {
        return Err(malformed(format!("a packet of {length} bytes is more than a shell takes")));
    }
    Ok(Packet { kind, data: read_bytes(input, length)? })
}

pub fn of(kind: u8, data: &[u8]) -> Vec<u8> {
    [&[kind], &(data.len() as u32).to_le_bytes()[..], data].concat()
}
