//! File locks that all of a user's gates share. A holder that is stopped would stop them all, so Ctrl-Z waits until
//! the lock has been let go.

use std::fs::{File, TryLockError};
use std::io;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// SIGSTOP cannot be put off, and a process that it has stopped holds its lock for ever. So waiting has to end.
const DEADLINE: Duration = Duration::from_secs(5);
const STOP_SIGNALS: [Signal; 3] = [Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];

/// How many locks the threads of this process hold, or [`PAUSED`].
static HOLDERS: AtomicUsize = AtomicUsize::new(0);
const PAUSED: usize = usize::MAX;

type TryLock = fn(&File) -> Result<(), TryLockError>;

/// While this lives, job control does not stop the thread that made it.
pub(crate) struct Unstoppable {
    old_mask: Option<SigSet>,
    /// A signal mask belongs to one thread.
    _thread: PhantomData<*const ()>,
}

impl Unstoppable {
    pub fn begin() -> Unstoppable {
        let old_mask = SigSet::from_iter(STOP_SIGNALS).thread_swap_mask(SigmaskHow::SIG_BLOCK).ok();
        while HOLDERS.fetch_update(SeqCst, SeqCst, |count| count.checked_add(1)).is_err() {
            std::thread::yield_now();
        }
        Unstoppable { old_mask, _thread: PhantomData }
    }
}

impl Drop for Unstoppable {
    fn drop(&mut self) {
        HOLDERS.fetch_sub(1, SeqCst);
        if let Some(mask) = &self.old_mask {
            let _ = mask.thread_set_mask();
        }
    }
}

/// Runs `stop` while no thread holds a lock. A signal stops all threads at once, so a process that has several handles
/// SIGTSTP itself, and stops by this.
pub fn between_locks(stop: impl FnOnce()) {
    while HOLDERS.compare_exchange(0, PAUSED, SeqCst, SeqCst).is_err() {
        std::thread::sleep(Duration::from_micros(200));
    }
    stop();
    HOLDERS.store(0, SeqCst);
}

/// A locked file. Dropping it lets go of the lock.
pub struct Lock {
    // The file is closed first, since fields are dropped in order.
    file: File,
    _unstoppable: Unstoppable,
}

impl Lock {
    pub fn exclusive(file: File) -> io::Result<Lock> {
        Lock::take(file, File::try_lock)
    }

    /// Fails at once if another holds it.
    pub fn if_free(file: File) -> io::Result<Lock> {
        let unstoppable = Unstoppable::begin();
        file.try_lock()?;
        Ok(Lock { file, _unstoppable: unstoppable })
    }

    /// With no deadline, for a lock that is held for long work.
    pub fn patiently(file: File) -> io::Result<Lock> {
        let unstoppable = Unstoppable::begin();
        file.lock()?;
        Ok(Lock { file, _unstoppable: unstoppable })
    }

    pub(crate) fn shared(file: File) -> io::Result<Lock> {
        Lock::take(file, File::try_lock_shared)
    }

    fn take(file: File, try_lock: TryLock) -> io::Result<Lock> {
        let unstoppable = Unstoppable::begin();
        wait_for_lock(&file, try_lock)?;
        Ok(Lock { file, _unstoppable: unstoppable })
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// Lets go of the lock, and keeps the file open.
    pub(crate) fn release(self) -> io::Result<File> {
        self.file.unlock()?;
        Ok(self.file)
    }
}

/// Whether the file was written lately. Then its lock is changing hands, and the machine is only slow.
fn is_in_use(file: &File) -> bool {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < DEADLINE))
}

/// Takes a lock on `file` by `try_lock`, or gives up after some seconds in which nobody has written to it.
pub fn wait_for_lock(file: &File, try_lock: TryLock) -> io::Result<()> {
    let mut started = None;
    let mut pause = Duration::from_micros(50);
    loop {
        match try_lock(file) {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        if started.get_or_insert_with(Instant::now).elapsed() > DEADLINE && !is_in_use(file) {
            let seconds = DEADLINE.as_secs();
            let message = format!("another process has held its lock for {seconds} seconds; it may be stopped");
            return Err(io::Error::new(io::ErrorKind::TimedOut, message));
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(5));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stop_signals_are_blocked_only_while_the_lock_is_held() {
        let blocked = || STOP_SIGNALS.map(|signal| SigSet::thread_get_mask().unwrap().contains(signal));
        let lock = Lock::shared(File::open("/dev/null").unwrap()).unwrap();
        assert_eq!(blocked(), [true; 3]);
        lock.release().unwrap();
        assert_eq!(blocked(), [false; 3]);
    }

    #[test]
    fn only_a_recent_write_shows_that_a_lock_is_changing_hands() {
        let file = tempfile::tempfile().unwrap();
        let now = std::time::SystemTime::now();
        for (written, expected) in [(now, true), (now - 2 * DEADLINE, false), (now + 100 * DEADLINE, false)] {
            file.set_modified(written).unwrap();
            assert_eq!(is_in_use(&file), expected, "{written:?}");
        }
    }
}
