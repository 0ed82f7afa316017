//! Puts a ref back. git does that itself, so that its logs, its locks and its index stay right.

use std::io;
use std::process::{Command, Stdio};

use gix_object::Exists;
use shimgate_engine::text::to_path;

use super::Source;
use crate::git::refs::{self, BRANCHES, HEAD, STASH};
use crate::git::{history, open_database};
use crate::{Content, SavedRef};

fn git(saved: &SavedRef, arguments: &[&str]) -> io::Result<()> {
    let mut command = Command::new("git");
    command.arg("--git-dir").arg(to_path(&saved.repository.git_dir)).args(arguments.iter().map(|word| to_path(word)));
    command.current_dir(to_path(&saved.repository.root)).stdin(Stdio::null());
    for variable in ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
        command.env_remove(variable);
    }
    let output = command.output().map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(format!("git {} failed: {}", arguments[0], String::from_utf8_lossy(&output.stderr).trim())))
}

pub(super) fn put_back(source: &Source, saved: &SavedRef, notes: &mut Vec<String>) -> io::Result<()> {
    put_back_commits(source, saved)?;
    let message = format!("gatectl undo restore {}", source.id);
    if let Some(command) = saved.push_command() {
        notes.push(format!("only a push can put back {}: {command}", saved.title()));
        return Ok(());
    } else if saved.name == STASH {
        return git(saved, &["stash", "store", "-m", &saved.message, &saved.id]);
    } else if saved.name == HEAD {
        let branch = format!("restored-{}", source.id);
        notes.push(format!("the commits of the detached HEAD are on the new branch {branch}"));
        return git(saved, &["update-ref", "-m", &message, &format!("{BRANCHES}{branch}"), &saved.id]);
    }
    let checked_out = refs::checked_out(source.host.world, &saved.repository);
    if let Some(current) = checked_out.filter(|head| head.name == saved.name) {
        // This only changes files that are as the current commit has them. Where others are in the way, it leaves all.
        let _ = git(saved, &["update-index", "-q", "--refresh"]);
        let followed = git(saved, &["read-tree", "-m", "-u", &current.id, &saved.id])
            .or_else(|_| git(saved, &["read-tree", "-m", "-i", &current.id, &saved.id]));
        notes.extend(followed.err().map(|_| "the index was left as it is, since it has changes of its own".to_owned()));
    }
    git(saved, &["update-ref", "-m", &message, &saved.name, &saved.id])
}

fn put_back_commits(source: &Source, saved: &SavedRef) -> io::Result<()> {
    let id = refs::object_id(&saved.id).ok_or_else(|| io::Error::other("its backup is damaged"))?;
    let database = open_database(source.host.world, &saved.repository)
        .ok_or_else(|| io::Error::other("its repository is gone; restore the command that deleted it first"))?;
    if let Some(object) = &saved.copy {
        let mut copy = Vec::new();
        source.copy_out(&Content::Object(object.clone()), u64::MAX, &mut copy)?;
        history::put_back(&database, id.kind(), &copy)?;
    }
    if database.exists(&id) { Ok(()) } else { Err(io::Error::other(format!("git has collected its commit {id}"))) }
}
