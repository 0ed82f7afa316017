//! The platform on Linux. `macos.rs` has the same functions.

use std::ffi::{CStr, c_char};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, getsockopt, socket, sockopt};

use nix::time::{ClockId, clock_gettime};

use super::Credentials;
pub(crate) use super::seccomp::exec_at;
use crate::process::{Process, Status};

/// One of another process's descriptors, to write to. Where the kernel forbids copying it, it is opened again, which a socket cannot be.
pub(crate) fn output_of(pid: u32, descriptor: i32) -> io::Result<fs::File> {
    // Opening a pipe that nobody reads would otherwise wait for ever.
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let reopened =
        |_| fs::File::options().append(true).custom_flags(flags).open(format!("/proc/{pid}/fd/{descriptor}"));
    super::seccomp::descriptor_of(pid, descriptor).map(fs::File::from).or_else(reopened)
}

/// Has all threads share one heap. glibc otherwise keeps, for each thread, as much as its largest piece of work needed.
pub fn share_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes only numbers.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Has the kernel map the first pages of the heap, and the next ones of the stack. That costs less than a fault for each.
pub fn map_ahead(heap_bytes: usize, stack_bytes: usize) {
    const PAGE: usize = 4096;
    let on_heap = Box::new(0u8);
    let heap = (&raw const *on_heap).addr();
    let stack = (&raw const on_heap).addr() - stack_bytes;
    for (start, length) in [(heap, heap_bytes), (stack, stack_bytes)] {
        // SAFETY: this advice changes no byte. Where a page is not there, or is of another size, the call only fails.
        unsafe { libc::madvise((start.next_multiple_of(PAGE)) as *mut _, length, libc::MADV_POPULATE_WRITE) };
    }
}

/// The path that was given to `execve`. Unlike `argv[0]`, it cannot differ from the file that was run.
pub fn exec_path() -> io::Result<&'static CStr> {
    // SAFETY: `getauxval` has no preconditions.
    let pointer = unsafe { libc::getauxval(libc::AT_EXECFN) } as *const c_char;
    if pointer.is_null() {
        return Err(io::ErrorKind::NotFound.into());
    }
    // SAFETY: the kernel puts that C string at the top of the initial stack, where it stays.
    Ok(unsafe { CStr::from_ptr(pointer) })
}

/// Who is at the other end, as the kernel says.
pub fn peer_credentials(stream: &UnixStream) -> io::Result<Credentials> {
    let peer = getsockopt(stream, sockopt::PeerCredentials)?;
    Ok(Credentials { uid: peer.uid(), pid: peer.pid() as u32 })
}

/// A socket that is not connected yet, and is closed on exec.
pub(crate) fn unix_socket() -> io::Result<UnixStream> {
    Ok(socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?.into())
}

/// Makes the orphans among this process's descendants its children.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(prctl::set_child_subreaper(true)?)
}

/// Has this process killed when the thread that started it ends. This is async-signal-safe.
pub(super) fn die_with_parent() -> nix::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)
}

/// Fails unless `/proc` numbers processes as this one does. In a PID namespace that has kept the outer `/proc`, each
/// number there belongs to some other process.
pub(crate) fn check_process_table() -> io::Result<()> {
    static IS_OURS: LazyLock<bool> = LazyLock::new(|| {
        let status = fs::read("/proc/self/status").unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name));
        // `NSpid` has one number for each namespace, from that of `/proc` inwards.
        field("NSpid:").or(field("Pid:")).is_some_and(|numbers| numbers.trim().parse() == Ok(std::process::id()))
    });
    if *IS_OURS { Ok(()) } else { Err(io::Error::other("/proc does not belong to this PID namespace")) }
}

pub(crate) fn process_ids() -> io::Result<Vec<u32>> {
    check_process_table()?;
    let names = fs::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
    Ok(names.filter_map(|name| name.to_str()?.parse().ok()).collect())
}

pub(crate) fn process_status(pid: u32) -> io::Result<Status> {
    check_process_table()?;
    // The kernel gives the whole line at once, where `fs::read` would take seven calls.
    let mut line = [0; 2048];
    let length = fs::File::open(format!("/proc/{pid}/stat"))?.read(&mut line)?;
    parse_stat(pid, &line[..length]).ok_or(io::ErrorKind::InvalidData.into())
}

fn parse_stat(pid: u32, stat: &[u8]) -> Option<Status> {
    // The program's name comes before the last `)`, and may hold anything.
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let fields: Vec<&str> = fields.split_ascii_whitespace().collect();
    Some(Status {
        process: Process { pid, started: fields.get(19)?.parse().ok()? },
        state: fields[0].chars().next()?,
        parent: fields[1].parse().ok()?,
        has_terminal: fields[4] != "0",
        arguments: fields.get(45)?.parse().ok()?,
        wait_status: fields.get(49).and_then(|status| status.parse().ok()).filter(|_| fields[0] == "Z"),
    })
}

/// A name for this process's PID namespace.
pub(crate) fn process_numbering() -> io::Result<&'static str> {
    static NAME: LazyLock<Option<String>> =
        LazyLock::new(|| fs::read_link("/proc/self/ns/pid").ok().map(crate::to_text));
    check_process_table()?;
    NAME.as_deref().ok_or(io::ErrorKind::NotFound.into())
}

/// How old at least a process is that has this start time, which is in hundredths of a second since boot.
pub(crate) fn least_age(started: u64) -> io::Result<Duration> {
    let since_boot = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME)?);
    Ok(since_boot.saturating_sub(Duration::from_millis((started + 1) * 10)))
}

/// The file that a process runs.
pub(crate) fn process_program(pid: u32) -> io::Result<PathBuf> {
    check_process_table()?;
    fs::read_link(format!("/proc/{pid}/exe"))
}
