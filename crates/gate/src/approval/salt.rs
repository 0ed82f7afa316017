//! The random key under which a store hashes what its grants are bound to.
//!
//! A call's words may hold a password. Without the key, a grant or its file's name would confirm a guess at that.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use shimgate_audit::private;
use shimgate_engine::Part;

const FILE: &str = "salt";
const BYTES: usize = 32;

pub(super) struct Salt(Hmac<Sha256>);

impl Salt {
    /// The caller holds the store's lock. A missing or damaged salt is replaced, so that its grants match no call.
    pub fn of_store(dir: &Path) -> io::Result<Salt> {
        let path = dir.join(FILE);
        let bytes = match fs::read(&path) {
            Ok(bytes) if bytes.len() == BYTES => bytes,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => create(&path)?,
        };
        Ok(Salt::of(&bytes))
    }

    /// For what is never stored.
    pub fn none() -> Salt {
        Salt::of(&[])
    }

    fn of(bytes: &[u8]) -> Salt {
        Salt(Hmac::new_from_slice(bytes).expect("HMAC takes a key of any length"))
    }

    pub fn hash(&self, text: &str) -> String {
        hex::encode(&self.0.clone().chain_update(text).finalize().into_bytes()[..16])
    }

    /// `part` with each of its words and targets salted.
    pub fn part(&self, part: &Part) -> Part {
        part.hidden(|word| self.hash(word))
    }
}

fn create(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(format!("no random bytes for a salt: {error}")))?;
    // A damaged one may have any mode.
    let _ = fs::remove_file(path);
    private::open(File::options().write(true), path)?.write_all(&bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_keeps_its_own_salt_until_that_is_damaged() {
        let store = tempfile::tempdir().unwrap();
        let other = tempfile::tempdir().unwrap();
        let hash_in = |dir: &Path| Salt::of_store(dir).unwrap().hash("word");
        let first = hash_in(store.path());
        assert_eq!(hash_in(store.path()), first);
        assert_ne!(hash_in(other.path()), first);

        fs::write(store.path().join(FILE), "").unwrap();
        let renewed = hash_in(store.path());
        assert_ne!(renewed, first);
        assert_eq!(hash_in(store.path()), renewed);
    }
}
