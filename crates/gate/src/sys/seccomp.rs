//! Being told of every exec in a process tree: `seccomp_unotify(2)`, and the calls that go with it.

use std::ffi::{CString, c_long};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

/// One way of making system calls, and the numbers of those that are held.
struct Abi {
    arch: u32,
    pointer_bytes: usize,
    /// `execve` and `execveat`.
    execs: [u32; 2],
    connect: u32,
    /// `mount`, `umount2`, `move_mount`, `chroot`, `pivot_root`, `setns`, and the old `umount` where there is one.
    remounts: &'static [u32],
}

const X32: u32 = 0x4000_0000;
const ABIS: &[Abi] = if cfg!(target_arch = "x86_64") {
    &[
        Abi {
            arch: 0xc000_003e,
            pointer_bytes: 8,
            execs: [59, 322],
            connect: 42,
            remounts: &[165, 166, 429, 161, 155, 308],
        },
        Abi {
            arch: 0xc000_003e,
            pointer_bytes: 4,
            execs: [X32 + 520, X32 + 545],
            connect: X32 + 42,
            remounts: &[X32 + 165, X32 + 166, X32 + 429, X32 + 161, X32 + 155, X32 + 308],
        },
        Abi {
            arch: 0x4000_0003,
            pointer_bytes: 4,
            execs: [11, 358],
            connect: 362,
            remounts: &[21, 52, 429, 61, 217, 346, 22],
        },
    ]
} else if cfg!(target_arch = "aarch64") {
    &[
        Abi {
            arch: 0xc000_00b7,
            pointer_bytes: 8,
            execs: [221, 281],
            connect: 203,
            remounts: &[40, 39, 429, 51, 41, 268],
        },
        Abi {
            arch: 0x4000_0028,
            pointer_bytes: 4,
            execs: [11, 387],
            connect: 283,
            remounts: &[21, 52, 429, 61, 218, 375],
        },
    ]
} else {
    &[]
};

/// The arguments of a `connect`.
#[derive(Clone, Copy)]
pub struct Connect {
    pub socket: RawFd,
    pub address: u64,
    pub length: usize,
}

/// One `execve`, `execveat` or `connect`, held until it is answered. The addresses are in the caller's memory.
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
    /// If it is there, the call is no exec.
    pub connect: Option<Connect>,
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

fn filter(holds_connects: bool) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| sock_filter { code: code as u16, jt, jf, k };
    let load = BPF_LD | BPF_W | BPF_ABS;
    let equals = BPF_JMP | BPF_JEQ | BPF_K;
    let hold = |arch: u32, number: u32| {
        [
            step(load, 4, 0, 0),
            step(equals, arch, 0, 3),
            step(load, 0, 0, 0),
            step(equals, number, 0, 1),
            step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0),
        ]
    };
    let held = ABIS.iter().flat_map(|abi| {
        let numbers = abi.execs.iter().chain(abi.remounts).chain(holds_connects.then_some(&abi.connect));
        numbers.map(|&number| hold(abi.arch, number))
    });
    held.flatten().chain([step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0)]).collect()
}

pub struct Listener {
    descriptor: OwnedFd,
    has_remounted: AtomicBool,
}

impl Listener {
    fn on(descriptor: OwnedFd) -> Listener {
        Listener { descriptor, has_remounted: AtomicBool::new(false) }
    }

    /// From now on each exec or remount in this process and its descendants waits for whoever holds the result.
    pub fn install(holds_connects: bool) -> nix::Result<Listener> {
        if ABIS.is_empty() {
            return Err(Errno::ENOSYS);
        }
        let mut steps = filter(holds_connects);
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
        let is_its =
            |abi: &&Abi| abi.arch == notice.data.arch && (abi.execs.contains(&number) || abi.connect == number);
        let Some(&Abi { pointer_bytes, execs: [_, execveat], connect, .. }) = ABIS.iter().find(is_its) else {
            self.has_remounted.store(true, SeqCst);
            self.answer(notice.id, Response::Continue);
            return Err(Errno::EAGAIN);
        };
        let (directory, rest) =
            if number == execveat { (values[0] as RawFd, &values[1..]) } else { (libc::AT_FDCWD, &values[..]) };
        let [path, argv, environment] = [0, 1, 2].map(|at| rest[at] & u64::MAX >> (64 - 8 * pointer_bytes));
        let connect = (number == connect).then_some(Connect {
            socket: values[0] as RawFd,
            address: argv,
            length: values[2] as u32 as usize,
        });
        let [path, argv, environment] = if connect.is_some() { [argv, argv, 0] } else { [path, argv, environment] };
        Ok(Notice {
            id: notice.id,
            pid: notice.pid,
            pointer_bytes,
            directory,
            path,
            argv,
            environment,
            connect,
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
        let request = libc::seccomp_notif_addfd {
            id: notice.id,
            flags: 0,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: libc::O_CLOEXEC as u32,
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
