//! What a confined run may do to files. It is derived from policy here, and a sandbox only applies it.

use serde::Serialize;

use super::{Place, Places, Supervision};
use crate::path::{Files, is_within};
use crate::syntax::git::{Repository, is_ignored};
use crate::table::Damaged;
use crate::{Access, Action, Call, Entrance, Entry, Level, Rulebook, World, is_tracked, judge, pattern};

/// Every path is absolute. What is not named here can be read, and cannot be written.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Capabilities {
    /// These trees and files can be written as a whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writable: Vec<String>,
    /// These trees can be written, except in the `holes`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub temp: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holes: Vec<String>,
    /// These devices can be written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<String>,
    /// The files under these paths cannot be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<String>,
    /// These lie under one of those, and can be read all the same.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub readable: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<Mask>,
    /// Each line names a part of the policy that a list of paths cannot express.
    #[serde(skip)]
    pub caveats: Vec<String>,
}

/// The stores of secrets that a run hides.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Their paths as tools name them.
    pub named: Vec<String>,
    /// Where their files are, with links resolved.
    pub hidden: Vec<String>,
    /// What they hold that is no secret, such as `known_hosts`.
    pub public: Vec<String>,
}

/// A blocked path inside a writable tree, which has to be covered.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mask {
    pub path: String,
    /// git would take files that are hidden from it for deleted, and commit that. So these only become read-only.
    #[serde(rename = "tracked")]
    pub is_tracked: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unconfinable {
    #[error("--confine cannot keep {guarded} out of reach inside the workspace {workspace}; move it")]
    GuardedInWorkspace { guarded: String, workspace: String },
    #[error(transparent)]
    Damaged(#[from] Damaged),
}

impl Capabilities {
    /// `agent_state` names what the agent writes to by itself, which stays open.
    pub fn derive(
        book: &Rulebook,
        world: &dyn World,
        supervision: &Supervision,
        agent_state: &[String],
        secrets: &Secrets,
    ) -> Result<Capabilities, Unconfinable> {
        let places = &book.policy.places;
        let mut capabilities = Capabilities::default();
        for pattern in supervision.devices.split_whitespace() {
            capabilities.devices.extend(Files::new(world).glob("/", pattern));
        }
        capabilities.holes.extend(guarded(places).cloned());
        capabilities.holes.push(places.home.clone());
        for workspace in roots(places, Place::Workspace) {
            capabilities.add_workspace(book, world, workspace)?;
        }
        capabilities.writable.extend_from_slice(agent_state);
        capabilities.temp.extend(roots(places, Place::Temp).cloned());
        let blocked = capabilities.find_blocked(places, world);
        let is_shown = |path: &&String| is_within_any(path, &secrets.hidden) && !is_within_any(path, &blocked);
        capabilities.readable = secrets.public.iter().filter(is_shown).cloned().collect();
        capabilities.hide(world, [&blocked[..], &secrets.hidden].concat());
        capabilities.unreadable.extend_from_slice(&places.keys);
        // Hiding a path has its price, and where nothing else is hidden a backup holds nothing that could not be read.
        if !places.backups.is_empty() && !capabilities.unreadable.is_empty() {
            capabilities.unreadable.push(places.backups.clone());
        } else if !places.backups.is_empty() && !capabilities.masked.is_empty() {
            capabilities.masked.push(Mask { path: places.backups.clone(), is_tracked: false });
        }
        capabilities.holes.sort();
        capabilities.holes.dedup();
        Ok(capabilities)
    }

    fn add_workspace(&mut self, book: &Rulebook, world: &dyn World, workspace: &str) -> Result<(), Unconfinable> {
        let new_file = Call::new(Action::File("a-new-file", Access::Write), Some(workspace), Entrance::Link);
        if judge(book, world, new_file)?.level == Level::Deny {
            self.holes.push(workspace.into());
            return Ok(());
        }
        if let Some(inside) = guarded(&book.policy.places).find(|path| is_within(path, workspace)) {
            return Err(Unconfinable::GuardedInWorkspace { guarded: inside.clone(), workspace: workspace.into() });
        }
        self.writable.push(workspace.into());
        Ok(())
    }

    /// The blocked paths that exist now. It adds a caveat for each pattern that they do not do justice to.
    fn find_blocked(&mut self, places: &Places, world: &dyn World) -> Vec<String> {
        let mut blocked = Vec::new();
        for (pattern, _) in &places.blocked {
            let mut found = Files::new(world).glob("/", pattern);
            if !pattern::is_literal(pattern) {
                places.workspaces().for_each(|root| found.extend(Files::new(world).search(root, pattern)));
                found = outermost(found);
            }
            self.caveats.extend(caveat(pattern, found.len()));
            blocked.extend(found.iter().filter_map(|path| existing(world, path)));
        }
        blocked
    }

    /// Takes `paths` out of all that has been granted.
    fn hide(&mut self, world: &dyn World, paths: Vec<String>) {
        let files = Files::new(world);
        for path in outermost(paths) {
            if is_within_any(&path, &self.writable) || is_within_any(&path, &self.devices) {
                self.add_mask(&files, path);
            } else {
                self.unreadable.push(path);
            }
        }
        for granted in [&mut self.writable, &mut self.devices, &mut self.temp] {
            granted.retain(|root| !is_within_any(root, &self.unreadable));
        }
        self.holes.extend_from_slice(&self.unreadable);
    }

    fn add_mask(&mut self, files: &Files, path: String) {
        let is_tracked = is_tracked(files, &path);
        let is_new_file =
            !is_tracked && files.entry(&path) == Entry::File && Repository::around(files, &path).is_some();
        if is_new_file && !is_ignored(files, &path) {
            self.caveats.push(format!("`git add -A` will fail on the blocked {path}; list it in .gitignore"));
        }
        self.masked.push(Mask { path, is_tracked });
    }
}

/// The gate's own files.
fn guarded(places: &Places) -> impl Iterator<Item = &String> {
    places.protected.iter().chain(&places.keys).chain([&places.log])
}

fn roots(places: &Places, kind: Place) -> impl Iterator<Item = &String> {
    places.roots.iter().filter(move |(_, place)| *place == kind).map(|(root, _)| root)
}

fn is_within_any(path: &str, roots: &[String]) -> bool {
    roots.iter().any(|root| is_within(path, root))
}

/// Gives `path` with its links resolved, if they lead to something.
fn existing(world: &dyn World, path: &str) -> Option<String> {
    let real = Files::new(world).real(path);
    matches!(world.entry(&real), Entry::File | Entry::Directory).then_some(real)
}

/// Sorts `paths`, and leaves out each that lies inside another.
fn outermost(mut paths: Vec<String>) -> Vec<String> {
    paths.sort_by(|left, right| left.split('/').cmp(right.split('/')));
    paths.dedup_by(|inner, outer| is_within(inner, outer));
    paths
}

/// Says what is lost of a blocked `pattern` that matches `count` paths now.
fn caveat(pattern: &str, count: usize) -> Option<String> {
    if !pattern::is_literal(pattern) {
        Some(format!(
            "the kernel knows no wildcards, so of the blocked {pattern} it keeps allowed code only from the {count} \
             path(s) found for it now"
        ))
    } else if count == 0 {
        Some(format!("the blocked {pattern} does not exist, so the kernel cannot keep allowed code from it"))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_inside_another_is_left_out() {
        for (paths, expected) in
            [("/a/b /a", "/a"), ("/a /a", "/a"), ("/a/b /a.txt /a", "/a /a.txt"), ("/ab /a", "/a /ab"), ("/a /", "/")]
        {
            assert_eq!(outermost(paths.split(' ').map(String::from).collect()).join(" "), expected, "{paths}");
        }
    }
}
