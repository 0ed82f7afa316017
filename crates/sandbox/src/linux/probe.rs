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
    ensure!(
        sys::has_one_thread(),
        "an emulator such as qemu-user, or a preloaded library, has added a thread to gatectl"
    );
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
        let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        let why = match scope.trim() {
            scope @ ("2" | "3") => format!("kernel.yama.ptrace_scope is {scope}, and has to be 0 or 1"),
            _ => "`process_vm_readv` is missing, or a security profile forbids it".into(),
        };
        ensure!(is_readable, "this machine does not let a process read its children's memory: {why}");
        return Ok(());
    }
    match Errno::from_raw(error[0].into()) {
        Errno::EBUSY => bail!(
            "another seccomp supervisor is already in charge of this process: an outer gate, a container's runtime, or \
             under WSL2 its mirrored networking (set `networkingMode=nat` in .wslconfig)"
        ),
        Errno::EINVAL | Errno::ENOSYS => {
            let system = nix::sys::utsname::uname()?;
            bail!(
                "this kernel ({} on {}) lacks seccomp's user notification with SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, which \
                 Linux has had since 5.19 on x86-64 and arm64",
                system.release().display(),
                system.machine().display()
            )
        }
        error => bail!("a seccomp filter cannot be installed here: {}", error.desc()),
    }
}
