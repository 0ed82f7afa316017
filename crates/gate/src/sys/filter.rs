//! The seccomp filter of a supervised run: which system calls are held, and which are refused outright.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

/// What is held beside execs and remounts.
#[derive(Clone, Copy, Default)]
pub struct Traps {
    pub connects: bool,
    /// Sends and receives that have an address.
    pub datagrams: bool,
    /// The kind of `open` by which a tool reads its configuration.
    pub opens: bool,
    /// Refuses the ways past those: io_uring, `socketcall`, and making a process unreadable.
    pub closes_detours: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Syscall {
    Execve,
    ExecveAt,
    /// `mount`, `umount2`, `move_mount`, `chroot`, `pivot_root`, `setns`, or the old `umount`.
    Remount,
    Connect,
    SendTo,
    SendMsg,
    SendMmsg,
    RecvFrom,
    RecvMsg,
    Open,
    OpenAt,
    Socket,
    SocketCall,
    IoUringSetup,
    Prctl,
}

/// One way of making system calls.
struct Abi {
    arch: u32,
    pointer_bytes: usize,
    /// Which column of [`NUMBERS`] is its own, and what is added to those numbers.
    column: usize,
    base: u32,
}

const ABIS: &[Abi] = if cfg!(target_arch = "x86_64") {
    &[
        Abi { arch: 0xc000_003e, pointer_bytes: 8, column: 0, base: 0 },
        Abi { arch: 0xc000_003e, pointer_bytes: 4, column: 1, base: 0x4000_0000 },
        Abi { arch: 0x4000_0003, pointer_bytes: 4, column: 2, base: 0 },
    ]
} else if cfg!(target_arch = "aarch64") {
    &[
        Abi { arch: 0xc000_00b7, pointer_bytes: 8, column: 3, base: 0 },
        Abi { arch: 0x4000_0028, pointer_bytes: 4, column: 4, base: 0 },
    ]
} else {
    &[]
};

/// The ABI has no such call.
const NONE: u32 = u32::MAX;
/// The columns are x86-64, x32, i386, arm64 and arm.
const NUMBERS: [(Syscall, [u32; 5]); 21] = [
    (Syscall::Execve, [59, 520, 11, 221, 11]),
    (Syscall::ExecveAt, [322, 545, 358, 281, 387]),
    (Syscall::OpenAt, [257, 257, 295, 56, 322]),
    (Syscall::Open, [2, 2, 5, NONE, 5]),
    (Syscall::SendTo, [44, 44, 369, 206, 290]),
    (Syscall::RecvFrom, [45, 517, 371, 207, 292]),
    (Syscall::Connect, [42, 42, 362, 203, 283]),
    (Syscall::SendMsg, [46, 518, 370, 211, 296]),
    (Syscall::SendMmsg, [307, 538, 345, 269, 374]),
    (Syscall::RecvMsg, [47, 519, 372, 212, 297]),
    (Syscall::Socket, [41, 41, 359, 198, 281]),
    (Syscall::SocketCall, [NONE, NONE, 102, NONE, NONE]),
    (Syscall::IoUringSetup, [425, 425, 425, 425, 425]),
    (Syscall::Prctl, [157, 157, 172, 167, 172]),
    (Syscall::Remount, [165, 165, 21, 40, 21]),
    (Syscall::Remount, [166, 166, 52, 39, 52]),
    (Syscall::Remount, [429, 429, 429, 429, 429]),
    (Syscall::Remount, [161, 161, 61, 51, 61]),
    (Syscall::Remount, [155, 155, 217, 41, 218]),
    (Syscall::Remount, [308, 308, 346, 268, 375]),
    (Syscall::Remount, [NONE, NONE, 22, NONE, NONE]),
];

/// Compilers and searches open their thousands of files with one of these, and so are not held.
const UNHELD_OPENS: i32 = libc::O_ACCMODE | libc::O_NOCTTY | libc::O_DIRECTORY | libc::O_NOFOLLOW | libc::O_PATH;

impl Abi {
    fn calls(&self) -> impl Iterator<Item = (Syscall, u32)> {
        let own = NUMBERS.iter().map(|(call, numbers)| (*call, numbers[self.column]));
        own.filter(|(_, number)| *number != NONE).map(|(call, number)| (call, self.base + number))
    }
}

/// The call that has this number, and the size of its pointers.
pub(super) fn identify(arch: u32, number: u32) -> Option<(Syscall, usize)> {
    let of_abi = |abi: &Abi| Some((abi.calls().find(|(_, own)| *own == number)?.0, abi.pointer_bytes));
    ABIS.iter().filter(|abi| abi.arch == arch).find_map(of_abi)
}

/// A condition on one word of `struct seccomp_data`.
#[derive(Clone, Copy)]
struct Test {
    offset: u32,
    mask: u32,
    value: u32,
    is_equal: bool,
}

impl Test {
    fn word(offset: u32, value: u32) -> Test {
        Test { offset, mask: u32::MAX, value, is_equal: true }
    }

    /// The lower half of the argument at `index` is `value`.
    fn is(index: u32, value: i32) -> Test {
        Test::word(16 + 8 * index, value as u32)
    }

    fn is_not(index: u32, value: i32) -> Test {
        Test { is_equal: false, ..Test::is(index, value) }
    }

    fn lacks(index: u32, bits: i32) -> Test {
        Test { mask: bits as u32, ..Test::is(index, 0) }
    }
}

/// What becomes of a call if all the tests hold.
struct Rule {
    tests: Vec<Test>,
    action: u32,
}

fn rules(call: Syscall, traps: Traps) -> Vec<Rule> {
    let hold = |tests: &[Test]| Rule { tests: tests.to_vec(), action: libc::SECCOMP_RET_USER_NOTIF };
    let fail =
        |tests: &[Test], error: i32| Rule { tests: tests.to_vec(), action: libc::SECCOMP_RET_ERRNO | error as u32 };
    match call {
        Syscall::Execve | Syscall::ExecveAt | Syscall::Remount => vec![hold(&[])],
        Syscall::Connect if traps.connects => vec![hold(&[])],
        Syscall::SendTo if traps.datagrams => vec![hold(&[Test::is_not(5, 0)])],
        Syscall::RecvFrom if traps.datagrams => vec![hold(&[Test::is_not(4, 0)])],
        Syscall::SendMsg | Syscall::SendMmsg | Syscall::RecvMsg if traps.datagrams => vec![hold(&[])],
        // Packet sockets and SCTP reach other hosts with no `connect`.
        Syscall::Socket if traps.datagrams => {
            let known = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
            let is_sctp = [Test::is_not(0, libc::AF_NETLINK), Test::is(2, libc::IPPROTO_SCTP)];
            vec![
                fail(&known.map(|family| Test::is_not(0, family)), libc::EAFNOSUPPORT),
                fail(&is_sctp, libc::EPROTONOSUPPORT),
            ]
        }
        Syscall::Open if traps.opens => vec![hold(&[Test::lacks(1, UNHELD_OPENS)])],
        Syscall::OpenAt if traps.opens => vec![hold(&[Test::is(0, libc::AT_FDCWD), Test::lacks(2, UNHELD_OPENS)])],
        Syscall::SocketCall | Syscall::IoUringSetup if traps.closes_detours => vec![fail(&[], libc::ENOSYS)],
        // It seems to succeed, since programs that ask for it do not go on otherwise.
        Syscall::Prctl if traps.closes_detours => vec![fail(&[Test::is(0, libc::PR_SET_DUMPABLE), Test::is(1, 0)], 0)],
        _ => Vec::new(),
    }
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// A test that fails jumps to whatever follows these steps.
fn compile(tests: &[Test], action: u32) -> Vec<sock_filter> {
    let mut steps = vec![step(BPF_RET, action)];
    for test in tests.iter().rev() {
        let past = steps.len() as u8;
        let (jt, jf) = if test.is_equal { (0, past) } else { (past, 0) };
        let mut own = vec![step(BPF_LD | BPF_W | BPF_ABS, test.offset)];
        if test.mask != u32::MAX {
            own.push(step(BPF_ALU | BPF_AND | BPF_K, test.mask));
        }
        own.push(sock_filter { jt, jf, ..step(BPF_JMP | BPF_JEQ | BPF_K, test.value) });
        steps.splice(..0, own);
    }
    steps
}

/// Nothing on a processor whose system calls are not known here.
pub(super) fn program(traps: Traps) -> Option<Vec<sock_filter>> {
    let mut steps = Vec::new();
    for abi in ABIS {
        for (call, number) in abi.calls() {
            for Rule { tests, action } in rules(call, traps) {
                steps
                    .extend(compile(&[&[Test::word(4, abi.arch), Test::word(0, number)], &tests[..]].concat(), action));
            }
        }
    }
    steps.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW));
    (!ABIS.is_empty()).then_some(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_are_those_of_the_c_library() {
        for (number, expected) in [
            (libc::SYS_execve, Syscall::Execve),
            (libc::SYS_execveat, Syscall::ExecveAt),
            (libc::SYS_openat, Syscall::OpenAt),
            (libc::SYS_connect, Syscall::Connect),
            (libc::SYS_sendto, Syscall::SendTo),
            (libc::SYS_sendmsg, Syscall::SendMsg),
            (libc::SYS_sendmmsg, Syscall::SendMmsg),
            (libc::SYS_recvfrom, Syscall::RecvFrom),
            (libc::SYS_recvmsg, Syscall::RecvMsg),
            (libc::SYS_socket, Syscall::Socket),
            (libc::SYS_io_uring_setup, Syscall::IoUringSetup),
            (libc::SYS_prctl, Syscall::Prctl),
            (libc::SYS_pivot_root, Syscall::Remount),
        ] {
            assert_eq!(identify(ABIS[0].arch, number as u32), Some((expected, 8)));
        }
    }

    #[test]
    fn by_default_only_execs_and_remounts_are_held() {
        for (call, _) in NUMBERS {
            let is_held = matches!(call, Syscall::Execve | Syscall::ExecveAt | Syscall::Remount);
            assert_eq!(!rules(call, Traps::default()).is_empty(), is_held, "{call:?}");
        }
    }
}
