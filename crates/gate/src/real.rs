//! Finds the real tool, and keeps other shims from sending a call round in a circle.
//!
//! pyenv, mise and ccache stand on PATH under a tool's name and search PATH for that name again. Children keep the
//! gate's PATH, so the search ends at the gate. A call that comes back like that goes on to the next tool of the name,
//! as it would have with no gate.

use std::os::unix::fs::MetadataExt;

use nix::unistd::{AccessFlags, access};
use shimgate_engine::World;
use shimgate_engine::path::join;
use shimgate_engine::table::checksum;

use crate::{Machine, Settings, layout, to_path};

/// Tools here are taken not to be shims, so their environment stays exactly as it was.
const SYSTEM_DIRECTORIES: [&str; 4] = ["/usr/bin", "/bin", "/usr/sbin", "/sbin"];
/// How often a call may come back unchanged to the last tool of its name.
const MOST_RETURNS: usize = 8;
/// How many calls of one name may stand inside one another.
const MOST_NESTED: usize = 100;

#[derive(Clone, Debug)]
pub struct Real {
    /// The path is absolute, with no link resolved: gcc, venvs, rustup and busybox go by the name that they were run under.
    pub path: String,
    /// A new value for [`layout::TRAIL_VARIABLE`].
    pub trail: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no such tool on the gate's real PATH")]
    Missing,
    #[error("shim loop: {0} keeps calling this tool through PATH, and the gate's real PATH has no other to give it")]
    Loop(String),
}

fn hash<'t>(texts: impl IntoIterator<Item = &'t str>) -> u32 {
    texts.into_iter().fold(0u64, |sum, text| sum.rotate_left(7) ^ checksum(text.as_bytes())) as u32
}

/// One call on the trail, as three numbers in hex.
struct Step<'t> {
    tool: &'t str,
    process: &'t str,
    call: &'t str,
}

impl Step<'_> {
    fn parse(text: &str) -> Option<Step<'_>> {
        let [tool, process, call] = text.split('.').collect::<Vec<_>>()[..] else { return None };
        Some(Step { tool, process, call })
    }
}

/// Whether `path` is a program whose device and inode are not in `seen`. If so, they are added.
fn is_new_program(path: &str, seen: &mut Vec<(u64, u64)>) -> bool {
    let path = to_path(path);
    let Ok(metadata) = path.metadata() else { return false };
    let file = (metadata.dev(), metadata.ino());
    let is_new = metadata.is_file() && !seen.contains(&file) && access(&path, AccessFlags::X_OK).is_ok();
    if is_new {
        seen.push(file);
    }
    is_new
}

/// `argv[0]` is the tool's name.
pub fn find_real(settings: &Settings, argv: &[String], cwd: Option<&str>) -> Result<Real, Error> {
    let trail = Machine.variable(layout::TRAIL_VARIABLE).unwrap_or_default();
    let tool = format!("{:x}", hash([argv[0].as_str()]));
    let process = format!("{:x}", std::process::id());
    let call = format!("{:x}", hash(argv.iter().map(String::as_str).chain(cwd)));
    let earlier: Vec<Step> = trail.split(' ').filter_map(Step::parse).filter(|step| step.tool == tool).collect();
    // A shim keeps the process if it execs, and the call if it forks.
    let returns = earlier.iter().filter(|step| step.process == process || step.call == call).count();

    let pinned = settings.pinned.iter().filter(|(name, _)| *name == argv[0]).map(|(_, path)| path.clone());
    let mut seen = Vec::new();
    let candidates = pinned.chain(settings.real_path.iter().map(|directory| join(directory, &argv[0])));
    let (index, path) = candidates
        .filter(|path| is_new_program(path, &mut seen))
        .take(returns + 1)
        .enumerate()
        .last()
        .ok_or(Error::Missing)?;
    if returns - index >= MOST_RETURNS || earlier.len() >= MOST_NESTED {
        return Err(Error::Loop(path));
    }
    let may_be_shim = path.rsplit_once('/').is_some_and(|(directory, _)| !SYSTEM_DIRECTORIES.contains(&directory));
    Ok(Real { path, trail: may_be_shim.then(|| format!("{trail} {tool}.{process}.{call}").trim_start().to_owned()) })
}
