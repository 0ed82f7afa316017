//! A gate for a process that outlasts a `gatectl sync`.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use shimgate_gate::{Gate, layout};

use crate::BUILD;

/// For this long the snapshot is not looked at again. A sync takes longer than that to end once it has replaced the file.
const FRESH: Duration = Duration::from_micros(500);

/// A gate that is opened again whenever its snapshot is replaced.
pub struct Current(Mutex<Loaded>);

struct Loaded {
    gate: Arc<Gate>,
    snapshot: Option<Stamp>,
    looked: Option<Instant>,
}

/// A stamp tells one version of a file from the next.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl Stamp {
    fn of_snapshot(gate: &Gate) -> Option<Stamp> {
        let file = gate.dir.join(layout::SNAPSHOT).metadata().ok()?;
        Some(Stamp { inode: file.ino(), changed_seconds: file.ctime(), changed_nanoseconds: file.ctime_nsec() })
    }
}

impl Current {
    pub fn new(gate: Gate) -> Current {
        Current(Mutex::new(Loaded { gate: Arc::new(gate), snapshot: None, looked: None }))
    }

    /// If the snapshot has been replaced by one that this release cannot read, the last good one stays in force.
    pub fn get(&self) -> Arc<Gate> {
        let mut loaded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if loaded.looked.is_some_and(|looked| looked.elapsed() < FRESH) {
            return loaded.gate.clone();
        }
        loaded.looked = Some(Instant::now());
        let snapshot = Stamp::of_snapshot(&loaded.gate);
        if loaded.snapshot != snapshot {
            loaded.snapshot = snapshot;
            if let Ok(gate) = Gate::open(&loaded.gate.dir, BUILD) {
                loaded.gate = Arc::new(gate);
            }
        }
        loaded.gate.clone()
    }
}
