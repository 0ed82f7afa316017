//! Blocked paths inside a writable tree. Landlock can only grant whole trees, so a mount covers each of them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, getegid, geteuid};
use shimgate_engine::policy::Mask;
use shimgate_gate::{sys, to_path};

const NONE: Option<&str> = None;

/// Finds out, with a child that is thrown away, whether this machine lets [`apply`] work.
pub fn are_possible(masks: &[Mask]) -> Result<bool> {
    let ForkResult::Parent { child } = sys::fork()? else { std::process::exit(apply(masks).is_err().into()) };
    Ok(matches!(waitpid(child, None), Ok(WaitStatus::Exited(_, 0))))
}

/// Gives this process mounts of its own, with the masks among them.
pub fn apply(masks: &[Mask]) -> Result<()> {
    if masks.is_empty() {
        return Ok(());
    }
    if unshare(CloneFlags::CLONE_NEWNS).is_err() {
        enter_user_namespace().context("cannot make a user namespace")?;
    }
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    masks
        .iter()
        .try_for_each(|mask| cover(mask).with_context(|| format!("cannot cover {}", to_path(&mask.path).display())))
}

fn enter_user_namespace() -> Result<()> {
    let uid = geteuid();
    let gid = getegid();
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    Ok(fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?)
}

fn cover(Mask { path, is_tracked }: &Mask) -> nix::Result<()> {
    let path = &to_path(path);
    if path.is_dir() && !is_tracked {
        return mount(Some("blocked"), path, Some("tmpfs"), MsFlags::MS_RDONLY, Some("mode=555"));
    }
    // A device cannot be opened on a mount with `nodev`.
    let source = if *is_tracked { path } else { Path::new("/dev/null") };
    mount(Some(source), path, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
    let mut flags =
        MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | MsFlags::MS_NODEV | MsFlags::MS_NOSUID;
    // In a user namespace, a remount may not drop this.
    flags.set(MsFlags::MS_NOEXEC, statvfs(path)?.flags().contains(FsFlags::ST_NOEXEC));
    mount(NONE, path, NONE, flags, NONE)
}
