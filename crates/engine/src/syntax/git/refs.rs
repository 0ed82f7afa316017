//! A repository's refs, whether it keeps them as files or in reftables.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::Repository;
use super::reftable::{self, Value};
use crate::path::{self, Files};
use crate::world::Entry;

/// As many symbolic refs as git follows.
const MOST_SYMBOLIC: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub enum Head {
    /// The branch's name, without `refs/heads/`.
    Branch(String),
    Detached,
    /// There is no repository yet, or which one is meant is only known once the command runs.
    Unknown,
    Unreadable,
}

impl Head {
    pub fn branch(&self) -> Option<&str> {
        if let Head::Branch(name) = self { Some(name) } else { None }
    }
}

pub struct Refs<'r> {
    files: &'r Files<'r>,
    repository: &'r Repository,
    has_tables: bool,
    /// What the reftables or `packed-refs` hold. It is absent if they cannot be read.
    stored: OnceCell<Option<BTreeMap<String, Value>>>,
}

impl<'r> Refs<'r> {
    pub fn of(files: &'r Files<'r>, repository: &'r Repository) -> Refs<'r> {
        let has_tables = files.entry(&path::join(&repository.common_dir, "reftable")) == Entry::Directory;
        Refs { files, repository, has_tables, stored: OnceCell::new() }
    }

    pub fn head(&self) -> Head {
        let Some(first) = self.target_of("HEAD") else {
            let is_detached = match self.has_tables {
                true => self.stored().is_some_and(|refs| refs.contains_key("HEAD")),
                false => self.loose("HEAD").is_some_and(|head| is_object_id(head.trim())),
            };
            return if is_detached { Head::Detached } else { Head::Unreadable };
        };
        self.resolve(&first).strip_prefix("refs/heads/").map_or(Head::Unreadable, |name| Head::Branch(name.into()))
    }

    pub fn has(&self, name: &str) -> bool {
        let is_loose = !self.has_tables && self.files.entry(&self.path_of(name)) == Entry::File;
        is_loose || self.stored().is_some_and(|refs| refs.contains_key(name))
    }

    /// The ref that `name` comes to, through any symbolic ones.
    pub fn resolve(&self, name: &str) -> String {
        let chain = std::iter::successors(Some(name.to_owned()), |name| self.target_of(name));
        chain.take(MOST_SYMBOLIC).last().unwrap_or_default()
    }

    /// The id, in hex, of the object that `name` comes to.
    pub fn id_of(&self, name: &str) -> Option<String> {
        let name = self.resolve(name);
        if !self.has_tables
            && let Some(loose) = self.loose(&name)
        {
            return is_object_id(loose.trim()).then(|| loose.trim().to_owned());
        }
        if let Value::Object(id) = self.stored()?.get(&name)? { Some(id.clone()) } else { None }
    }

    /// The full name of each ref, unless some cannot be read.
    pub fn all(&self) -> Option<Vec<String>> {
        let mut names = Vec::from_iter(self.stored()?.keys().filter(|name| *name != "HEAD").cloned());
        let mut directories = if self.has_tables { Vec::new() } else { vec!["refs".to_owned()] };
        while let Some(directory) = directories.pop() {
            for entry in self.files.try_list(&self.path_of(&directory))? {
                let name = format!("{directory}/{entry}");
                let is_directory = self.files.entry(&self.path_of(&name)) == Entry::Directory;
                if is_directory { directories.push(name) } else { names.push(name) }
            }
        }
        names.sort();
        names.dedup();
        Some(names)
    }

    fn path_of(&self, name: &str) -> String {
        path::join(if name == "HEAD" { &self.repository.git_dir } else { &self.repository.common_dir }, name)
    }

    fn loose(&self, name: &str) -> Option<String> {
        match self.files.entry(&self.path_of(name)) {
            // The oldest form of a symbolic ref.
            Entry::Link(target) if target.starts_with("refs/") => Some(format!("ref: {target}")),
            _ => self.files.read_text(&self.path_of(name)),
        }
    }

    fn target_of(&self, name: &str) -> Option<String> {
        if !self.has_tables {
            return Some(self.loose(name)?.strip_prefix("ref:")?.trim().to_owned());
        }
        if let Value::Symbolic(target) = self.stored()?.get(name)? { Some(target.clone()) } else { None }
    }

    fn stored(&self) -> Option<&BTreeMap<String, Value>> {
        self.stored.get_or_init(|| if self.has_tables { self.read_tables() } else { self.read_packed() }).as_ref()
    }

    fn read_packed(&self) -> Option<BTreeMap<String, Value>> {
        let file = path::join(&self.repository.common_dir, "packed-refs");
        let packed = if self.files.exists(&file) { self.files.read_text(&file)? } else { String::new() };
        let names = packed.lines().filter_map(|line| line.split_once(' ')).filter(|(id, _)| is_object_id(id));
        Some(names.map(|(id, name)| (name.to_owned(), Value::Object(id.to_owned()))).collect())
    }

    /// A linked worktree has a stack of its own, for its HEAD.
    fn read_tables(&self) -> Option<BTreeMap<String, Value>> {
        let mut refs = BTreeMap::new();
        let mut dirs = vec![&self.repository.common_dir, &self.repository.git_dir];
        dirs.dedup();
        for stack in dirs.into_iter().map(|dir| path::join(dir, "reftable")) {
            refs.remove("HEAD");
            for table in self.files.read_text(&path::join(&stack, "tables.list"))?.lines() {
                refs.extend(reftable::parse(&self.files.read(&path::join(&stack, table))?)?);
            }
        }
        refs.retain(|_, value| *value != Value::Deleted);
        Some(refs)
    }
}

fn is_object_id(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
