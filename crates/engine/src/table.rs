//! A read-only map from names to checksummed values, made to be used in place.
//!
//! A call decodes only the few values it needs, so its cost does not grow with the catalog or the policy.
//!
//! ```text
//! table  = count:u32  bucket-pointer * count  bytes...
//! bucket = (hash of name:u64  pointer) * n
//! pointer = offset:u32  length:u32  checksum:u64
//! ```
//!
//! A bucket's checksum is seeded with its number and the count, and a value's with its name. Damage therefore reads
//! as damage, never as "no such entry", which would turn a known tool into an unknown one.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const POINTER: usize = 16;
const SLOT: usize = 8 + POINTER;

/// A table's bytes are not what was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its checksum does not match")]
pub struct Damaged;

/// A fast hash for checksums and names. It is no defence against a forger.
pub fn checksum(bytes: &[u8]) -> u64 {
    xxh3_64(bytes)
}

#[derive(Clone, Copy)]
pub struct Table<'a>(pub &'a [u8]);

fn take<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N], Damaged> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Damaged)
}

fn bucket_seed(bucket: u64, count: u32) -> u64 {
    bucket << 32 | u64::from(count)
}

impl<'a> Table<'a> {
    pub fn get<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>, Damaged> {
        self.bytes(name)?.map(|bytes| postcard::from_bytes(bytes).map_err(|_| Damaged)).transpose()
    }

    fn bytes(self, name: &str) -> Result<Option<&'a [u8]>, Damaged> {
        let hash = checksum(name.as_bytes());
        let count = u32::from_le_bytes(take(self.0, 0)?);
        let bucket = hash.checked_rem(count.into()).ok_or(Damaged)?;
        let slots =
            self.follow(&take::<POINTER>(self.0, 4 + bucket as usize * POINTER)?, bucket_seed(bucket, count))?;
        let slot = slots.chunks_exact(SLOT).find(|slot| slot[..8] == hash.to_le_bytes());
        slot.map(|slot| self.follow(&slot[8..], hash)).transpose()
    }

    fn follow(self, pointer: &[u8], seed: u64) -> Result<&'a [u8], Damaged> {
        let offset = u32::from_le_bytes(take(pointer, 0)?);
        let length = u32::from_le_bytes(take(pointer, 4)?);
        let bytes = self.0.get(offset as usize..).and_then(|rest| rest.get(..length as usize)).ok_or(Damaged)?;
        if xxh3_64_with_seed(bytes, seed).to_le_bytes() == take(pointer, 8)? { Ok(bytes) } else { Err(Damaged) }
    }
}

#[derive(Default)]
pub struct TableBuilder(BTreeMap<String, Vec<u8>>);

impl TableBuilder {
    pub fn insert(&mut self, name: impl Into<String>, value: &impl Serialize) {
        self.0.insert(name.into(), postcard::to_allocvec(value).expect("table values are plain data"));
    }

    /// The index comes first and values follow in order of name, so that one call touches few pages.
    pub fn finish(&self) -> Vec<u8> {
        let count = self.0.len().div_ceil(16).max(1);
        let index_length = 4 + count * POINTER + self.0.len() * SLOT;
        let pointer = |offset: usize, bytes: &[u8], seed: u64| {
            let checksum = xxh3_64_with_seed(bytes, seed).to_le_bytes();
            [&(offset as u32).to_le_bytes()[..], &(bytes.len() as u32).to_le_bytes(), &checksum].concat()
        };
        let mut buckets = vec![Vec::new(); count];
        let mut values = Vec::new();
        for (name, value) in &self.0 {
            let hash = checksum(name.as_bytes());
            let bucket = &mut buckets[(hash % count as u64) as usize];
            bucket.extend(hash.to_le_bytes());
            bucket.extend(pointer(index_length + values.len(), value, hash));
            values.extend(value);
        }
        let mut table = (count as u32).to_le_bytes().to_vec();
        let mut offset = 4 + count * POINTER;
        for (number, bucket) in buckets.iter().enumerate() {
            table.extend(pointer(offset, bucket, bucket_seed(number as u64, count as u32)));
            offset += bucket.len();
        }
        [table, buckets.concat(), values].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_changed_byte_hides_or_alters_an_entry() {
        let mut builder = TableBuilder::default();
        (0..40u32).for_each(|number| builder.insert(format!("tool-{number}"), &number));
        let intact = builder.finish();
        assert_eq!(Table(&intact).get::<u32>("absent"), Ok(None));
        for at in 0..intact.len() {
            let mut bytes = intact.clone();
            bytes[at] ^= 1;
            let found: Vec<_> = (0..40).map(|number| Table(&bytes).get::<u32>(&format!("tool-{number}"))).collect();
            assert!(found.contains(&Err(Damaged)), "byte {at}");
            assert!(found.iter().zip(0..).all(|(got, number)| [Ok(Some(number)), Err(Damaged)].contains(got)));
        }
    }
}
