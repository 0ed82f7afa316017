//! Where a repository keeps its files.

use crate::path::{self, Files};
use crate::world::Entry;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Repository {
    /// The top of the working tree.
    pub root: String,
    pub git_dir: String,
    /// What all of its worktrees share.
    pub common_dir: String,
}

impl Repository {
    /// The repository whose working tree `directory` lies in.
    pub fn around(files: &Files, directory: &str) -> Option<Repository> {
        path::ancestors(directory).find_map(|root| Repository::rooted_at(files, root))
    }

    /// The repository that git finds from `directory`. It takes a bare one too, and passes over a `.git` with no HEAD.
    pub(crate) fn discover(files: &Files, directory: &str) -> Option<Repository> {
        let has = |dir: &str, name: &str| files.exists(&path::join(dir, name));
        let is_usable = |found: &Repository| has(&found.git_dir, "HEAD") || files.try_list(&found.git_dir).is_none();
        path::ancestors(directory).find_map(|dir| {
            let is_bare = || ["HEAD", "objects", "refs"].iter().all(|name| has(dir, name));
            let bare = || is_bare().then(|| Repository::at(files, dir, dir.to_owned()));
            Repository::rooted_at(files, dir).filter(is_usable).or_else(bare)
        })
    }

    pub fn rooted_at(files: &Files, root: &str) -> Option<Repository> {
        Repository::named(files, root, &path::join(root, ".git"))
    }

    /// `dot_git` is the git directory, or a file that points to it.
    pub(crate) fn named(files: &Files, root: &str, dot_git: &str) -> Option<Repository> {
        let (beside, name) = dot_git.rsplit_once('/')?;
        let dot_git = files.resolve(beside, name, true);
        if dot_git.entry == Entry::Missing {
            return None;
        }
        // A file that points nowhere stands for the directory itself, of which nothing can then be read.
        let pointer = if dot_git.entry == Entry::File { files.read_text(&dot_git.path) } else { None };
        let git_dir = match pointer.as_deref().and_then(|pointer| pointer.strip_prefix("gitdir:")) {
            Some(target) => files.resolve(beside, target.trim(), true).path,
            None => dot_git.path,
        };
        Some(Repository::at(files, root, git_dir))
    }

    pub(crate) fn at(files: &Files, root: &str, git_dir: String) -> Repository {
        let common_dir = match files.read_text(&path::join(&git_dir, "commondir")) {
            Some(common) => files.resolve(&git_dir, common.trim(), true).path,
            None => git_dir.clone(),
        };
        Repository { root: root.to_owned(), git_dir, common_dir }
    }

    /// The length of its object ids, unless its configuration cannot be read.
    pub fn hash_bytes(&self, files: &Files) -> Option<usize> {
        let config = files.read(&path::join(&self.common_dir, "config")).unwrap_or_default();
        let settings = super::config_syntax::parse_file(&config)?;
        let is_sha256 =
            settings.iter().any(|own| own.key == "extensions.objectformat" && own.value.as_deref() == Some("sha256"));
        Some(if is_sha256 { 32 } else { 20 })
    }

    /// The top of each of its working trees that points back at it.
    pub fn worktrees(&self, files: &Files) -> Vec<String> {
        let linked = path::join(&self.common_dir, "worktrees");
        let pointers =
            files.list(&linked).into_iter().filter_map(|name| files.read_text(&format!("{linked}/{name}/gitdir")));
        let roots = pointers
            .chain([self.common_dir.clone()])
            .filter_map(|dot_git| Some(files.real(dot_git.trim().strip_suffix("/.git")?)));
        let is_ours =
            |root: &String| Repository::rooted_at(files, root).is_some_and(|other| other.common_dir == self.common_dir);
        roots.filter(is_ours).collect()
    }
}
