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
    for (pair, byte) in digits.as_chunks_mut().0.iter_mut().zip(digest) {
        *pair = [byte >> 4, byte & 15].map(|nibble| nibble + if nibble < 10 { b'0' } else { b'a' - 10 });
    }
    digits
}
