//! Most of a look at a large tree is spent on finding that files have not changed, so that part is done on every core.

use std::collections::HashSet;
use std::sync::OnceLock;

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use shimgate_engine::path::join;
use shimgate_engine::text::to_path;

use crate::saved::Stamp;
use crate::tree::{Body, Node};

/// Fewer directories than this are not worth a thread.
const LEAST_FOR_A_THREAD: usize = 16;
const MOST_THREADS: usize = 8;

/// It is reached through this alone, so that the shim, which never sets it, links no threads.
static FINDER: OnceLock<fn(&Node) -> HashSet<String>> = OnceLock::new();

/// Lets this process look at large trees with several threads.
pub fn use_all_cores() {
    FINDER.get_or_init(|| on_all_cores);
}

/// The paths of directories under `top` whose files are all as they were seen. In a small tree it finds none.
pub(crate) fn directories(top: &Node) -> HashSet<String> {
    FINDER.get().map(|find| find(top)).unwrap_or_default()
}

fn on_all_cores(top: &Node) -> HashSet<String> {
    let mut all = Vec::new();
    gather(top, "", &mut all);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = (all.len() / LEAST_FOR_A_THREAD).min(cores).min(MOST_THREADS);
    if threads < 2 {
        return HashSet::new();
    }
    let all = &all;
    let share = move |first| {
        Vec::from_iter(all.iter().skip(first).step_by(threads).filter(|(path, node)| is_untouched(path, node)))
    };
    std::thread::scope(|scope| {
        // The share of a thread that cannot be had is left to the look itself.
        let spawn = |first| std::thread::Builder::new().spawn_scoped(scope, move || share(first)).ok();
        let others = Vec::from_iter((1..threads).filter_map(spawn));
        let found = share(0).into_iter().chain(others.into_iter().flat_map(|other| other.join().unwrap_or_default()));
        found.map(|(path, _)| path.clone()).collect()
    })
}

fn gather<'n>(node: &'n Node, parent: &str, all: &mut Vec<(String, &'n Node)>) {
    if let Body::Directory(children) = &node.body {
        let path = join(parent, &node.name);
        children.iter().for_each(|child| gather(child, &path, all));
        all.push((path, node));
    }
}

fn is_untouched(path: &str, node: &Node) -> bool {
    let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let Ok(directory) = open(&to_path(path), flags, Mode::empty()) else { return false };
    let mut files = node.children().iter().filter(|child| matches!(child.body, Body::File(_)));
    files.all(|file| !file.is_fresh && Stamp::at(&directory, &file.name) == Ok(file.stamp))
}
