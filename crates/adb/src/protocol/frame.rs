//! A request is four hex digits of length and then text. The answer is `OKAY`, or `FAIL` and such a frame.

use std::io::{self, Read};

use shimgate_engine::text;

use super::{malformed, read_array, read_bytes};

pub const OKAY: &[u8] = b"OKAY";
const MOST_BYTES: usize = 0xffff;

pub fn read(input: &mut impl Read) -> io::Result<String> {
    let digits = read_array::<4>(input)?;
    let length = digits.iter().try_fold(0, |length, &digit| Some(length * 16 + char::from(digit).to_digit(16)?));
    let length = length.ok_or_else(|| malformed("it does not start with four hex digits"))?;
    Ok(text::from_bytes(&read_bytes(input, length as usize)?))
}

pub fn of(text: &str) -> Vec<u8> {
    let bytes = text::to_bytes(text);
    let bytes = &bytes[..bytes.len().min(MOST_BYTES)];
    [format!("{:04x}", bytes.len()).as_bytes(), bytes].concat()
}

pub fn failure(message: &str) -> Vec<u8> {
    [b"FAIL".to_vec(), of(message.trim_end())].concat()
}

/// The inner error is the message of a `FAIL`.
pub fn read_status(input: &mut impl Read) -> io::Result<Result<(), String>> {
    match &read_array(input)? {
        b"OKAY" => Ok(Ok(())),
        b"FAIL" => Ok(Err(read(input)?)),
        _ => Err(malformed("it is no adb server")),
    }
}
