//! The refs in one file of a reftable stack, as git's `technical/reftable` lays it out.

use crate::text;

#[derive(Debug, PartialEq)]
pub(crate) enum Value {
    Deleted,
    /// This holds the id, in hex.
    Object(String),
    Symbolic(String),
}

/// Takes a number in the encoding that reftables share with packs and the index.
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut byte = *bytes.split_off_first()?;
    let mut value = usize::from(byte & 0x7f);
    while byte & 0x80 != 0 {
        byte = *bytes.split_off_first()?;
        value = value.checked_add(1)?.checked_mul(0x80)? | usize::from(byte & 0x7f);
    }
    Some(value)
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |value, &byte| value << 8 | usize::from(byte))
}

/// Nothing if the file is not a reftable.
pub(crate) fn parse(file: &[u8]) -> Option<Vec<(String, Value)>> {
    let (header_bytes, hash_bytes) = match file.strip_prefix(b"REFT")?.first()? {
        1 => (24, 20),
        2 if file.get(24..28)? == b"s256" => (28, 32),
        2 => (28, 20),
        _ => return None,
    };
    let mut refs = Vec::new();
    // The first block's length counts the file's header.
    let mut start = 0;
    let mut at = header_bytes;
    while *file.get(at)? == b'r' {
        let end = start + big_endian(file.get(at + 1..at + 4)?);
        let (block, restart_count) = file.get(at + 4..end)?.split_last_chunk::<2>()?;
        let records = &block[..block.len().checked_sub(3 * big_endian(restart_count))?];
        parse_records(records, hash_bytes, &mut refs)?;
        start = end + file[end..].iter().position(|&padding| padding != 0)?;
        at = start;
    }
    Some(refs)
}

fn parse_records(mut records: &[u8], hash_bytes: usize, refs: &mut Vec<(String, Value)>) -> Option<()> {
    /// git's own limit is a block, and no real name comes near this.
    const MOST_NAME_BYTES: usize = 4096;
    let mut name = Vec::new();
    while !records.is_empty() {
        name.truncate(take_varint(&mut records).filter(|&shared| shared <= MOST_NAME_BYTES)?);
        let length_and_kind = take_varint(&mut records)?;
        name.extend(records.split_off(..length_and_kind >> 3)?);
        let _update_index = take_varint(&mut records)?;
        let value = match length_and_kind & 7 {
            0 => Value::Deleted,
            hashes @ (1 | 2) => Value::Object(hex::encode(&records.split_off(..hashes * hash_bytes)?[..hash_bytes])),
            3 => {
                let length = take_varint(&mut records)?;
                Value::Symbolic(text::from_bytes(records.split_off(..length)?))
            }
            _ => return None,
        };
        refs.push((text::from_bytes(&name), value));
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_are_offset_at_each_byte() {
        for (bytes, expected) in
            [(&[0x7f][..], Some(127)), (&[0x80, 0], Some(128)), (&[0x81, 1], Some(257)), (&[0x80], None)]
        {
            assert_eq!(take_varint(&mut &bytes[..]), expected);
        }
    }

    #[test]
    fn names_share_their_starts_and_a_cut_file_is_refused() {
        let records = [&b"\0\x23HEAD\0\x06refs/a"[..], b"\0\x31refs/a\0", &[7; 20], b"\x05\x08b\0"].concat();
        let length = 28 + records.len() as u8 + 5;
        let file = [&b"REFT\x01"[..], &[0; 19], &[b'r', 0, 0, length], &records, &[0, 0, 28, 0, 1], b"REFT"].concat();
        let expected = [
            ("HEAD", Value::Symbolic("refs/a".into())),
            ("refs/a", Value::Object("07".repeat(20))),
            ("refs/b", Value::Deleted),
        ];
        assert_eq!(parse(&file).unwrap(), expected.map(|(name, value)| (name.to_owned(), value)));
        assert!((0..usize::from(length)).all(|cut| parse(&file[..cut]).is_none()));
    }
}
