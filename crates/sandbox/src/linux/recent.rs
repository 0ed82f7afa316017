//! The calls that were just admitted or refused, so that a process which is still making one gets one answer.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use shimgate_audit::Receipt;
use shimgate_engine::path::{lexical, name};
use shimgate_gate::Approval;

/// A process that execs the same command again this soon has come from a link or through a wrapper, or is searching
/// PATH on after a refusal.
const SAME_CALL: Duration = Duration::from_secs(5);
/// A generation holds far fewer calls than there are process ids, so that a new process is not taken for an old one.
const GENERATION: usize = 512;

#[derive(Clone)]
pub struct Admission {
    pub receipt: Receipt,
    /// The path of the program that was admitted. Another of the same name is another call.
    pub program: String,
    /// A link has asked, and has yet to exec the program.
    pub is_due: bool,
    pub approval: Option<Approval>,
}

#[derive(Clone)]
pub enum Answer {
    Admitted(Admission),
    /// This holds the status that a link exits with.
    Refused(u8),
}

/// A process, and a hash of its command's name, arguments and directory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pid: u32,
    command: u64,
}

struct Remembered {
    when: Instant,
    answer: Answer,
}

#[derive(Default)]
struct Generations {
    newer: HashMap<Key, Remembered>,
    older: HashMap<Key, Remembered>,
}

impl Generations {
    fn get(&mut self, key: Key) -> Option<&mut Answer> {
        let Remembered { when, answer } = self.newer.get_mut(&key).or(self.older.get_mut(&key))?;
        (when.elapsed() < SAME_CALL).then_some(answer)
    }
}

#[derive(Default)]
pub struct Recent {
    calls: Mutex<Generations>,
    hasher: RandomState,
}

impl Recent {
    fn calls(&self) -> MutexGuard<'_, Generations> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn key(&self, pid: u32, argv: &[String], cwd: Option<&str>) -> Key {
        Key { pid, command: self.hasher.hash_one((name(&argv[0]), &argv[1..], cwd)) }
    }

    pub fn remember(&self, key: Key, answer: Answer) {
        let mut calls = self.calls();
        if calls.newer.len() >= GENERATION {
            calls.older = std::mem::take(&mut calls.newer);
        }
        calls.newer.insert(key, Remembered { when: Instant::now(), answer });
    }

    pub fn recall(&self, key: Key) -> Option<Answer> {
        self.calls().get(key).cloned()
    }

    /// The admission of a link that now execs `program`. It serves once.
    pub fn take_due(&self, key: Key, program: &str) -> Option<Admission> {
        let mut calls = self.calls();
        let Answer::Admitted(admission) = calls.get(key)? else { return None };
        let is_due = admission.is_due && lexical(&admission.program) == lexical(program);
        if !is_due {
            return None;
        }
        admission.is_due = false;
        Some(admission.clone())
    }
}
