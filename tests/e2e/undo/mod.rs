//! Backups and undo. Every command here really runs, in a scratch project.

mod entrances;
mod exactness;
mod faults;
mod git;
mod stakes;
mod store;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Ran, Run, Sandbox};

/// A project with an edit, untracked files, an ignored database and build output.
pub fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(".git/info/exclude", ".env\n*.db\nbuild/\n");
    for name in ["src/main.rs", "draft.txt", "new/a.py", "new/b.py", "dev.db", ".env"] {
        sandbox.write(name, format!("work in {name}\n"));
    }
    sandbox
}

/// An agent that gives each of `commands` to a shell, and goes on whatever becomes of it.
pub fn agent(sandbox: &Sandbox, options: &str, commands: &[&str]) -> Command {
    let mut command = sandbox
        .gatectl(&format!("run -q {options} -- sh -c 'for each; do sh -c \"$each\"; status=$?; done; exit $status' -"));
    command.args(commands);
    command
}

pub fn supervised(sandbox: &Sandbox, command: &str) -> Ran {
    agent(sandbox, "--supervise", &[command]).run()
}

pub fn restore(sandbox: &Sandbox, arguments: &str) -> Ran {
    sandbox.gatectl(&format!("undo restore {arguments} --yes")).run()
}

pub fn commands(sandbox: &Sandbox) -> Vec<String> {
    let text = |backup: &Value| backup["command"].as_str().unwrap_or("between").to_owned();
    sandbox.listed("undo").iter().map(text).collect()
}

pub fn store(sandbox: &Sandbox) -> PathBuf {
    sandbox.home.join(".local/state/shimgate/undo")
}

/// Each path under `root` but git's, with its mode, its bytes or its target, and the first name of its inode.
pub fn picture(root: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>, PathBuf)> {
    let mut picture = BTreeMap::new();
    let mut first_names = BTreeMap::new();
    for path in paths_under(root).into_iter().filter(|path| !path.strip_prefix(root).unwrap().starts_with(".git")) {
        let metadata = path.symlink_metadata().unwrap();
        let content = match path.read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
            Err(_) => Vec::new(),
        };
        let first_name = first_names.entry(metadata.ino()).or_insert(path.clone()).clone();
        picture.insert(path, (metadata.mode(), content, first_name));
    }
    picture
}

pub fn paths_under(root: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        paths.push(entry.path());
        if entry.file_type().unwrap().is_dir() {
            paths.extend(paths_under(&entry.path()));
        }
    }
    paths.sort();
    paths
}

pub fn bytes_under(root: &Path) -> u64 {
    paths_under(root).iter().filter(|path| path.is_file()).map(|path| path.metadata().unwrap().len()).sum()
}

/// Bytes that no other call gives, and that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).unwrap();
    bytes
}
