//! The calls that were just admitted or refused, so that one command gets one decision and one record.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use shimgate_audit::Receipt;
use shimgate_engine::path::name;

/// A process that execs the same command again this soon is still making the one call: it has come from a link, or
/// through a version manager's shim, or is searching PATH on after a refusal.
const SAME_CALL: Duration = Duration::from_secs(5);
/// Far fewer than there are process ids, so that a new process is not taken for an old one.
const GENERATION: usize = 512;

/// By process and command: when it was, and its receipt unless it was refused.
type Calls = HashMap<(u32, u64), (Instant, Option<Receipt>)>;

#[derive(Default)]
pub struct Recent {
    /// The newer calls, and the generation before them.
    calls: Mutex<[Calls; 2]>,
    hasher: RandomState,
}

impl Recent {
    fn key(&self, pid: u32, argv: &[String], cwd: Option<&str>) -> (u32, u64) {
        (pid, self.hasher.hash_one((name(&argv[0]), &argv[1..], cwd)))
    }

    pub fn remember(&self, pid: u32, argv: &[String], cwd: Option<&str>, receipt: Option<Receipt>) {
        let [newer, older] = &mut *self.calls.lock().unwrap_or_else(PoisonError::into_inner);
        if newer.len() >= GENERATION {
            std::mem::swap(newer, older);
            newer.clear();
        }
        newer.insert(self.key(pid, argv, cwd), (Instant::now(), receipt));
    }

    pub fn recall(&self, pid: u32, argv: &[String], cwd: Option<&str>) -> Option<Option<Receipt>> {
        let (calls, key) = (self.calls.lock().unwrap_or_else(PoisonError::into_inner), self.key(pid, argv, cwd));
        let (when, receipt) = calls.iter().find_map(|calls| calls.get(&key))?;
        (when.elapsed() < SAME_CALL).then_some(*receipt)
    }
}
