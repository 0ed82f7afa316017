//! Which file an exec is about: the one that the kernel will find for the caller.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::libc::AT_FDCWD;
use nix::sys::stat::Mode;
use shimgate_engine::path::{Files, join, lexical};
use shimgate_engine::policy::Program;
use shimgate_gate::sys::seccomp::Notice;
use shimgate_gate::{to_path, to_text};

use super::Target;

/// Each of these paths starts at the process that uses it, and stands for this under its directory in `/proc`.
const OF_CALLER: [(&str, &str); 3] = [("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/")];
const PATH_ONLY: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

impl Target {
    /// Finds the program at `path`. The error is the one that the kernel would give.
    pub fn find_program(&self, notice: &Notice, path: &str) -> nix::Result<Program> {
        let named = if path.starts_with('/') {
            Some(path.to_owned())
        } else if notice.directory == AT_FDCWD && !path.is_empty() {
            self.cwd().map(|cwd| join(cwd, path))
        } else {
            None
        };
        match named.as_deref().and_then(|named| self.find_by_walking(named)) {
            Some(program) => Ok(program),
            None => self.find_by_opening(notice, path, named.as_deref()),
        }
    }

    /// This is the usual case, which is cheap because judging makes the same look-ups.
    fn find_by_walking(&self, named: &str) -> Option<Program> {
        if named.contains("/..") || named.ends_with(['/', '.']) {
            return None;
        }
        let real = Files::new(self).real(named);
        self.has_found_program(&real).then(|| Program { named: lexical(named), real })
    }

    /// This serves for any other path, such as one through a descriptor or to a file that is not there.
    fn find_by_opening(&self, notice: &Notice, path: &str, named: Option<&str>) -> nix::Result<Program> {
        let process = format!("/proc/{}", self.pid);
        let through_proc =
            OF_CALLER.iter().find_map(|(start, to)| Some(format!("{process}/{to}{}", path.strip_prefix(start)?)));
        let file = if let Some(path) = &through_proc {
            open_path(path)?
        } else if let Some(named) = named {
            open_in_root(&format!("{process}/root"), named)?
        } else if notice.directory != AT_FDCWD {
            open_path(format!("{process}/fd/{}/{path}", notice.directory).trim_end_matches('/'))?
        } else if path.is_empty() {
            return Err(Errno::ENOENT);
        } else {
            open_path(&format!("{process}/cwd/{path}"))?
        };
        let real = to_text(fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).map_err(|_| Errno::ENOENT)?);
        if !File::from(file).metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0) {
            return Err(Errno::EACCES);
        }
        let named = match named {
            Some(named) if through_proc.is_none() && !named.starts_with("/proc/") && !named.contains("/../") => {
                lexical(named)
            }
            _ => real.clone(),
        };
        Ok(Program { named, real })
    }
}

fn open_path(path: &str) -> nix::Result<OwnedFd> {
    open(&to_path(path), PATH_ONLY, Mode::empty())
}

fn open_in_root(root: &str, path: &str) -> nix::Result<OwnedFd> {
    let how = OpenHow::new().flags(PATH_ONLY).resolve(ResolveFlag::RESOLVE_IN_ROOT);
    match openat2(open_path(root)?, &to_path(path), how) {
        // The path goes through one of the links of `/proc`, which this kind of look-up does not follow.
        Err(Errno::EXDEV | Errno::ELOOP | Errno::EAGAIN) => open_path(&format!("{root}{path}")),
        file => file,
    }
}
