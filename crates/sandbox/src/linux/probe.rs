//! Whether this machine lets a process be supervised.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Result, bail, ensure};
use nix::errno::Errno;
use nix::sys::wait::waitpid;
use nix::unistd::ForkResult;
use shimgate_gate::sys::seccomp::{Listener, Traps};
use shimgate_gate::{process, sys};

use super::target::Memory;

/// Finds out, with a child that is thrown away, whether this machine lets a process be supervised.
pub fn probe() -> Result<()> {
    static MARK: u8 = 0;
    if !process::has_own_proc() {
        bail!(
            "/proc is missing or belongs to another PID namespace, so calls would be judged by the wrong process; \
             mount this namespace's own, as `unshare --mount-proc` does"
        );
    }
    let (mut ours, mut theirs) = UnixStream::pair()?;
    let ForkResult::Parent { child } = sys::fork()? else {
        drop(ours);
        let error = Listener::install(Traps::default()).err().map_or(0, |error| error as u8);
        // The child stays until the parent has tried to read its memory.
        let _ = theirs.write_all(&[error]).and_then(|()| theirs.read(&mut [0]));
        std::process::exit(0)
    };
    drop(theirs);
    let mut error = [Errno::EPERM as u8];
    let _ = ours.read_exact(&mut error);
    let is_readable = Memory::of(child.as_raw() as u32, None).string(&raw const MARK as u64).is_ok();
    drop(ours);
    let _ = waitpid(child, None);
    if error == [0] {
        ensure!(
            is_readable,
            "this machine does not let a process read its children's memory (see Yama's ptrace_scope)"
        );
        return Ok(());
    }
    match Errno::from_raw(error[0].into()) {
        Errno::EBUSY => bail!(
            "another seccomp supervisor is already in charge of this process: an outer gate, a container's runtime, or \
             under WSL2 its mirrored networking (set `networkingMode=nat` in .wslconfig)"
        ),
        Errno::EINVAL | Errno::ENOSYS => {
            bail!("it needs seccomp user notification, as in Linux 5.19 or later on x86-64 or arm64")
        }
        error => bail!("a seccomp filter cannot be installed here: {}", error.desc()),
    }
}
