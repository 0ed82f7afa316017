//! The key that turns the chain's hashes into HMACs.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

const LEAST_BYTES: usize = 16;
const MOST_FILE_BYTES: u64 = 4096;

#[derive(Debug, thiserror::Error)]
#[error("cannot use the audit key {}: {problem}", path.display())]
pub struct KeyError {
    path: PathBuf,
    problem: String,
}

#[derive(Clone)]
pub struct Key {
    hmac: Hmac<Sha256>,
    id: String,
}

impl Key {
    pub fn new(bytes: &[u8]) -> Key {
        let id = hex::encode(&Sha256::new().chain_update("shimgate key id\n").chain_update(bytes).finalize()[..8]);
        Key { hmac: Hmac::new_from_slice(bytes).expect("HMAC takes a key of any length"), id }
    }

    /// Reads a file of hex digits that only its owner can open.
    pub fn load(path: &Path) -> Result<Key, KeyError> {
        let failed = |problem: &str| KeyError { path: path.to_owned(), problem: problem.to_owned() };
        let read = || {
            let file = File::open(path)?;
            let mut text = Vec::with_capacity(128);
            let mode = file.metadata()?.permissions().mode();
            file.take(MOST_FILE_BYTES).read_to_end(&mut text).map(|_| (mode, text))
        };
        let (mode, text) = read().map_err(|error: io::Error| failed(&error.to_string()))?;
        let digits = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).trim_ascii();
        match hex::decode(digits) {
            _ if mode & 0o077 != 0 => Err(failed("other users can open it; run `chmod 600` on it")),
            Ok(bytes) if bytes.len() >= LEAST_BYTES => Ok(Key::new(&bytes)),
            _ => Err(failed("it must hold at least 32 hex digits and nothing else; `gatectl keygen FILE` makes one")),
        }
    }

    /// Names the key in records, and tells nothing of it.
    pub fn id(&self) -> &str {
        &self.id
    }
}

/// The seal of `bytes`, in lower-case hex.
pub(crate) fn seal(key: Option<&Key>, bytes: &[u8]) -> [u8; 64] {
    let digest: [u8; 32] = match key {
        Some(key) => key.hmac.clone().chain_update(bytes).finalize().into_bytes().into(),
        None => Sha256::digest(bytes).into(),
    };
    let mut digits = [0; 64];
    for (eight, four) in digits.as_chunks_mut().0.iter_mut().zip(digest.as_chunks().0) {
        *eight = hex_of(*four);
    }
    digits
}

/// Makes all eight digits at once, in one word. Doing them singly takes a fifteenth of the time of verifying a log.
fn hex_of(bytes: [u8; 4]) -> [u8; 8] {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let word = u64::from(u32::from_be_bytes(bytes));
    let halves = (word | word << 16) & 0x0000_ffff_0000_ffff;
    let bytes = (halves | halves << 8) & 0x00ff_00ff_00ff_00ff;
    let nibbles = (bytes | bytes << 4) & (0xf * ONES);
    // Adding 6 carries a nibble of 10 or more into the next bit.
    let letters = ((nibbles + 6 * ONES) >> 4) & ONES;
    (nibbles + u64::from(b'0') * ONES + letters * u64::from(b'a' - b'9' - 1)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::hex_of;

    #[test]
    fn each_byte_in_each_place_gets_its_hex_digits() {
        for byte in 0..=255 {
            for place in 0..4 {
                let mut bytes = [0x09, 0xa0, 0xff, 0x5c];
                bytes[place] = byte;
                assert_eq!(hex_of(bytes), hex::encode(bytes).as_bytes());
            }
        }
    }
}
