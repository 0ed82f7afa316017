//! Which file an exec is about: the one that the kernel will find for the caller.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::libc::AT_FDCWD;
use nix::sys::stat::Mode;
use shimgate_engine::path::{Files, join, lexical};
use shimgate_gate::sys::seccomp::Notice;
use shimgate_gate::{to_path, to_text};

use super::target::Target;

pub struct Program {
    /// Absolute, as the caller named it.
    pub named: String,
    /// With its links resolved.
    pub real: String,
}

impl Program {
    /// The error is the one that the kernel would give.
    pub fn of(target: &Target, notice: &Notice, path: &str) -> nix::Result<Program> {
        let named = match notice.directory {
            _ if path.starts_with('/') => Some(path.to_owned()),
            AT_FDCWD if !path.is_empty() => target.cwd().map(|cwd| join(cwd, path)),
            _ => None,
        };
        let plain = named.as_deref().and_then(|named| Program::by_walking(target, named));
        plain.map_or_else(|| Program::by_opening(target, notice, path, named), Ok)
    }

    /// The usual case, which is cheap because judging makes the same look-ups.
    fn by_walking(target: &Target, named: &str) -> Option<Program> {
        let named = Some(named).filter(|named| !named.contains("/..") && !named.ends_with(['/', '.']))?;
        let real = Files::new(target).real(named);
        target.has_found_program(&real).then(|| Program { named: lexical(named), real })
    }

    /// For any other path, such as one through a descriptor or to a file that is not there.
    fn by_opening(target: &Target, notice: &Notice, path: &str, named: Option<String>) -> nix::Result<Program> {
        let own = format!("/proc/{}", target.pid);
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        let plainly = |path: &str| open(&to_path(path), flags, Mode::empty());
        let of_caller = [("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/")];
        let through_proc =
            of_caller.iter().find_map(|(start, to)| Some(format!("{own}/{to}{}", path.strip_prefix(start)?)));
        let file: OwnedFd = match (&through_proc, &named, notice.directory) {
            (Some(path), ..) => plainly(path)?,
            (_, Some(named), _) => {
                let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_IN_ROOT);
                match openat2(plainly(&format!("{own}/root"))?, &to_path(named), how) {
                    // One of the links of `/proc`, which this kind of look-up does not follow.
                    Err(Errno::EXDEV | Errno::ELOOP | Errno::EAGAIN) => plainly(&format!("{own}/root{named}"))?,
                    file => file?,
                }
            }
            (.., AT_FDCWD) if path.is_empty() => return Err(Errno::ENOENT),
            (.., AT_FDCWD) => plainly(&format!("{own}/cwd/{path}"))?,
            (.., descriptor) => plainly(format!("{own}/fd/{descriptor}/{path}").trim_end_matches('/'))?,
        };
        let real = to_text(fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).map_err(|_| Errno::ENOENT)?);
        if !File::from(file).metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0) {
            return Err(Errno::EACCES);
        }
        let is_plain =
            |named: &String| through_proc.is_none() && !named.starts_with("/proc/") && !named.contains("/../");
        Ok(Program { named: named.filter(is_plain).map_or_else(|| real.clone(), |named| lexical(&named)), real })
    }
}
