//! Being told of every exec in a process tree: `seccomp_unotify(2)`, and the calls that go with it.

use std::ffi::{CString, c_long};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

pub use super::filter::Traps;
use super::filter::{self, Syscall};

/// Bytes in the caller's memory.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: u64,
    pub length: usize,
}

/// A held call that is no exec, with its arguments.
#[derive(Clone, Copy)]
pub enum Access {
    Connect { socket: RawFd, to: Span },
    SendTo { socket: RawFd, to: Span, payload: Span },
    SendMessage { socket: RawFd, header: u64 },
    SendMessages { socket: RawFd, headers: u64, count: usize },
    ReceiveFrom { socket: RawFd, from: u64, length_at: u64 },
    ReceiveMessage { socket: RawFd, header: u64 },
    Open { path: u64, flags: i32 },
}

impl Access {
    fn of(call: Syscall, values: [u64; 6]) -> Option<Access> {
        let socket = values[0] as RawFd;
        let span = |at: usize| Span { address: values[at], length: values[at + 1] as u32 as usize };
        Some(match call {
            Syscall::Connect => Access::Connect { socket, to: span(1) },
            Syscall::SendTo => Access::SendTo { socket, to: span(4), payload: span(1) },
            Syscall::SendMsg => Access::SendMessage { socket, header: values[1] },
            Syscall::SendMmsg => Access::SendMessages { socket, headers: values[1], count: values[2] as u32 as usize },
            Syscall::RecvFrom => Access::ReceiveFrom { socket, from: values[4], length_at: values[5] },
            Syscall::RecvMsg => Access::ReceiveMessage { socket, header: values[1] },
            Syscall::Open => Access::Open { path: values[0], flags: values[1] as i32 },
            Syscall::OpenAt => Access::Open { path: values[1], flags: values[2] as i32 },
            _ => return None,
        })
    }
}

/// One system call, held until it is answered. The addresses are in the caller's memory.
#[derive(Clone, Copy)]
pub struct Notice {
    pub id: u64,
    /// The calling thread.
    pub pid: u32,
    pub pointer_bytes: usize,
    pub directory: RawFd,
    pub path: u64,
    pub argv: u64,
    pub environment: u64,
    /// If it is there, the call is no exec, and the four fields above mean nothing.
    pub access: Option<Access>,
    /// The system call as it was made.
    pub(super) number: u32,
    pub(super) arguments: [u64; 6],
}

pub enum Response {
    Continue,
    Fail(Errno),
    Return(i64),
}

fn owned(result: c_long) -> nix::Result<OwnedFd> {
    // SAFETY: every caller passes the result of a system call that makes a new descriptor.
    Errno::result(result).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor as RawFd) })
}

pub struct Listener {
    descriptor: OwnedFd,
    has_remounted: AtomicBool,
}

impl Listener {
    fn on(descriptor: OwnedFd) -> Listener {
        Listener { descriptor, has_remounted: AtomicBool::new(false) }
    }

    /// From now on each exec or remount in this thread and its descendants waits for whoever holds the result, and so do
    /// the calls that `traps` names.
    pub fn install(traps: Traps) -> nix::Result<Listener> {
        let mut steps = filter::program(traps).ok_or(Errno::ENOSYS)?;
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        // A filter would otherwise switch on a costly mitigation of speculation for the whole tree.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
            | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
            | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` points to `steps`, which outlives the call; the kernel copies it.
        let install =
            || owned(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) });
        match install() {
            Err(Errno::EACCES) => nix::sys::prctl::set_no_new_privs().and_then(|()| install()),
            done => done,
        }
        .map(Listener::on)
    }

    pub fn send_over(self, socket: BorrowedFd) -> nix::Result<()> {
        let rights = [ControlMessage::ScmRights(&[self.descriptor.as_raw_fd()])];
        sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::empty(), None).map(drop)
    }

    /// EPIPE means that the sender ended without sending one.
    pub fn receive_from(socket: BorrowedFd) -> nix::Result<Listener> {
        let mut byte = [0];
        let mut space = nix::cmsg_space!(RawFd);
        let mut parts = [IoSliceMut::new(&mut byte)];
        let message = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
        let Some(ControlMessageOwned::ScmRights(rights)) = message.cmsgs()?.next() else {
            return Err(Errno::EPIPE);
        };
        owned(rights[0].into()).map(Listener::on)
    }

    /// Whether any process of the tree has changed its mounts or its root. Until then they all find the files that we do.
    pub fn has_remounted(&self) -> bool {
        self.has_remounted.load(SeqCst)
    }

    /// ENOENT means that the caller died meanwhile, and EAGAIN that the call was no exec and has been let through.
    pub fn receive(&self) -> nix::Result<Notice> {
        // SAFETY: the structure is plain numbers, and the kernel wants it zeroed. The request writes only there.
        let (notice, result) = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            let result = libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice);
            (notice, result)
        };
        Errno::result(result)?;
        let number = notice.data.nr as u32;
        let values = notice.data.args;
        let held = filter::identify(notice.data.arch, number).filter(|(call, _)| *call != Syscall::Remount);
        let Some((call, pointer_bytes)) = held else {
            self.has_remounted.store(true, SeqCst);
            self.answer(notice.id, Response::Continue);
            return Err(Errno::EAGAIN);
        };
        let words = values.map(|value| value & u64::MAX >> (64 - 8 * pointer_bytes));
        let (directory, rest) =
            if call == Syscall::ExecveAt { (values[0] as RawFd, &words[1..]) } else { (libc::AT_FDCWD, &words[..]) };
        let [path, argv, environment] = [rest[0], rest[1], rest[2]];
        Ok(Notice {
            id: notice.id,
            pid: notice.pid,
            pointer_bytes,
            directory,
            path,
            argv,
            environment,
            access: Access::of(call, words),
            number,
            arguments: values,
        })
    }

    /// Whether the caller is still waiting, and so whether what was read under its pid was its own.
    pub fn is_waiting(&self, notice: &Notice) -> bool {
        // SAFETY: the request reads one number through the pointer.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &notice.id) == 0 }
    }

    /// Has a notice received at once, in its caller's place, which leaves a signal less time to interrupt it. Before
    /// Linux 6.6 this does nothing.
    pub fn wake_on_callers_processor(&self) {
        const SET_FLAGS: libc::Ioctl = 0x4008_2104;
        // SAFETY: the request takes only a number.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), SET_FLAGS, 1u64) };
    }

    /// Gives the held caller a copy of `file`, which its next exec closes, and says under which number.
    pub(super) fn add_descriptor(&self, notice: &Notice, file: BorrowedFd) -> nix::Result<RawFd> {
        self.add(notice, file, 0, 0, true)
    }

    /// Puts `file` in the place of the held caller's descriptor `number`.
    pub fn replace_descriptor(
        &self,
        notice: &Notice,
        number: RawFd,
        file: BorrowedFd,
        closes_on_exec: bool,
    ) -> nix::Result<()> {
        self.add(notice, file, libc::SECCOMP_ADDFD_FLAG_SETFD as u32, number, closes_on_exec).map(drop)
    }

    /// Answers the held call with a new descriptor for `file`.
    pub fn return_descriptor(&self, notice: &Notice, file: BorrowedFd, closes_on_exec: bool) -> nix::Result<()> {
        self.add(notice, file, libc::SECCOMP_ADDFD_FLAG_SEND as u32, 0, closes_on_exec).map(drop)
    }

    fn add(&self, notice: &Notice, file: BorrowedFd, flags: u32, number: RawFd, closes: bool) -> nix::Result<RawFd> {
        let request = libc::seccomp_notif_addfd {
            id: notice.id,
            flags,
            srcfd: file.as_raw_fd() as u32,
            newfd: number as u32,
            newfd_flags: if closes { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the request reads one such structure.
        Errno::result(unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request) })
    }

    pub fn respond(&self, notice: &Notice, response: Response) {
        self.answer(notice.id, response);
    }

    fn answer(&self, id: u64, response: Response) {
        let (val, error, flags) = match response {
            Response::Continue => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Response::Fail(error) => (0, -(error as i32), 0),
            Response::Return(value) => (value, 0, 0),
        };
        let response = libc::seccomp_notif_resp { id, val, error, flags };
        // SAFETY: the request reads one such structure. It fails only if the caller has died.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// A descriptor that becomes readable when the process ends.
pub fn open_process(pid: u32) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes only numbers.
    unsafe { owned(libc::syscall(libc::SYS_pidfd_open, pid, 0)) }
}

/// The wait status of the process of a pidfd, once its parent has collected that. Linux has kept it since 6.15.
pub fn wait_status_of(process: BorrowedFd) -> Option<i32> {
    const GET_INFO: libc::Ioctl = 0xc040_ff0b_u32 as libc::Ioctl;
    const EXIT: u32 = 1 << 3;
    // `struct pidfd_info` starts with the mask of what is wanted, and ends with the status.
    let mut info = [0u32; 16];
    info[0] = EXIT;
    // SAFETY: the request's number gives the size of the array, and it writes only there.
    let result = unsafe { libc::ioctl(process.as_raw_fd(), GET_INFO, info.as_mut_ptr()) };
    (result == 0 && info[0] & EXIT != 0).then_some(info[15] as i32)
}

/// A copy of one of another process's descriptors.
pub fn descriptor_of(pid: u32, descriptor: RawFd) -> nix::Result<OwnedFd> {
    let process = open_process(pid)?;
    // SAFETY: the call takes only numbers.
    unsafe { owned(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0)) }
}

/// Stops one thread when it next leaves the kernel. The others go on until then.
pub fn stop_thread(pid: u32) -> nix::Result<()> {
    // SAFETY: the call takes only numbers.
    Errno::result(unsafe { libc::syscall(libc::SYS_tkill, pid, libc::SIGSTOP) }).map(drop)
}

/// `execveat` of `descriptor` itself, with this process's environment.
pub(crate) fn exec_at(descriptor: RawFd, words: &[CString]) -> nix::Result<i64> {
    let pointers =
        |strings: &[CString]| Vec::from_iter(strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]));
    let variables = super::environment();
    let argv = pointers(words);
    let environment = pointers(&variables);
    // SAFETY: both arrays end in a null pointer, and they and their strings outlive the call.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_execveat,
            descriptor,
            c"".as_ptr(),
            argv.as_ptr(),
            environment.as_ptr(),
            libc::AT_EMPTY_PATH,
        )
    })
}

/// A mount, and an inode in it. No mount is in two namespaces, so two processes with one root find the same files.
pub type Place = (u64, u64);

pub fn place_of(path: &Path) -> Option<Place> {
    let path = CString::new(path.as_os_str().as_encoded_bytes()).ok()?;
    let wanted = libc::STATX_MNT_ID | libc::STATX_INO;
    // SAFETY: the structure is plain numbers, and the call only reads the C string and writes there.
    let (found, result) = unsafe {
        let mut found: libc::statx = std::mem::zeroed();
        let result = libc::statx(libc::AT_FDCWD, path.as_ptr(), 0, wanted, &mut found);
        (found, result)
    };
    (result == 0 && found.stx_mask & wanted == wanted).then_some((found.stx_mnt_id, found.stx_ino))
}

/// The protocol of another process's socket, such as `TCP` or `UDPv6`. It needs no copy of the descriptor.
pub fn protocol_of(pid: u32, socket: RawFd) -> Option<String> {
    let path = CString::new(format!("/proc/{pid}/fd/{socket}")).ok()?;
    let mut name = [0u8; 32];
    // SAFETY: the call reads two C strings, and writes at most as many bytes as it is told to.
    unsafe { libc::getxattr(path.as_ptr(), c"system.sockprotoname".as_ptr(), name.as_mut_ptr().cast(), name.len()) };
    let name = std::ffi::CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?;
    (!name.is_empty()).then(|| name.to_owned())
}
