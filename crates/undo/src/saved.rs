//! One version of one path: what it was, and where its bytes are kept.

use std::collections::HashMap;
use std::os::fd::AsFd;

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::sys::stat::{FileStat, SFlag, fstatat};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use shimgate_engine::text;

use crate::SECOND;

/// What the file system says of a path. Any change to a file changes this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// The type and the permissions.
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub links: u64,
    pub uid: u32,
    pub gid: u32,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    pub fn of(path: &str) -> nix::Result<Stamp> {
        Stamp::at(AT_FDCWD, path)
    }

    pub(crate) fn at(directory: impl AsFd, name: &str) -> nix::Result<Stamp> {
        fstatat(directory, &*text::to_bytes(name), AtFlags::AT_SYMLINK_NOFOLLOW).map(Stamp::from)
    }

    fn is(&self, kind: SFlag) -> bool {
        SFlag::from_bits_truncate(self.mode as _) & SFlag::S_IFMT == kind
    }

    pub fn is_file(&self) -> bool {
        self.is(SFlag::S_IFREG)
    }

    pub fn is_directory(&self) -> bool {
        self.is(SFlag::S_IFDIR)
    }

    pub fn is_link(&self) -> bool {
        self.is(SFlag::S_IFLNK)
    }

    /// Whether this was one of a file's several names, and is `now` a file of its own.
    pub(crate) fn was_unshared(&self, now: &Stamp) -> bool {
        self.is_file() && self.links > 1 && now.links == 1 && now.inode != self.inode
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }
}

impl From<FileStat> for Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the widths differ between systems")]
    fn from(stat: FileStat) -> Stamp {
        let time = |seconds: i64, nanoseconds: i64| seconds.saturating_mul(SECOND).saturating_add(nanoseconds);
        Stamp {
            mode: stat.st_mode as u32,
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            links: stat.st_nlink as u64,
            uid: stat.st_uid,
            gid: stat.st_gid,
            modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }
}

/// Looks at paths that had no link in them, and takes one that has now for missing.
#[derive(Default)]
pub struct Unfollowed(HashMap<String, bool>);

impl Unfollowed {
    pub fn stamp(&mut self, path: &str) -> Option<Stamp> {
        let (parent, _) = path.rsplit_once('/')?;
        if self.is_directory(parent) { Stamp::of(path).ok() } else { None }
    }

    fn is_directory(&mut self, path: &str) -> bool {
        if let Some(known) = self.0.get(path) {
            return *known;
        }
        let is_directory = path.is_empty() || self.stamp(path).is_some_and(|stamp| stamp.is_directory());
        self.0.insert(path.to_owned(), is_directory);
        is_directory
    }
}

/// A SHA-256, or the id of a git object. JSON has it in hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub Box<[u8]>);

impl Id {
    pub fn hex(&self) -> String {
        hex::encode(&self.0)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&self.hex())
        } else {
            serializer.serialize_bytes(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Id, D::Error> {
        if !deserializer.is_human_readable() {
            return Ok(Id(<&[u8]>::deserialize(deserializer)?.into()));
        }
        let bytes = hex::decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
        Ok(Id(bytes.into()))
    }
}

/// Where a file's bytes are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// They are the object of this name.
    Object(Id),
    /// They lie in an object that holds many small files.
    Packed {
        sha256: Id,
        object: Id,
        offset: u64,
    },
    /// They are this blob of a repository's last commit.
    Committed(Id),
    Unsaved(Unsaved),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unsaved {
    /// It has been found, and not copied yet.
    Pending,
    TooLarge,
    NoRoom,
    Unreadable,
    /// It is the workspace's own `.git`.
    History,
}

impl Unsaved {
    pub fn reason(self) -> &'static str {
        match self {
            Unsaved::Pending => "it was not copied in time",
            Unsaved::TooLarge => "it is larger than `undo.max_file`",
            Unsaved::NoRoom => "there was no room under `undo.max_size`",
            Unsaved::Unreadable => "it could not be read",
            Unsaved::History => "a checkpoint does not copy the repository itself",
        }
    }
}

impl Content {
    pub(crate) const PENDING: Content = Content::Unsaved(Unsaved::Pending);

    /// The object of the store that it needs.
    pub(crate) fn object(&self) -> Option<&Id> {
        match self {
            Content::Object(object) | Content::Packed { object, .. } => Some(object),
            Content::Committed(_) | Content::Unsaved(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File(Content),
    /// A symbolic link, with its target.
    Link(String),
    Directory,
}

/// A path as it was before a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub path: String,
    pub kind: Kind,
    pub stamp: Stamp,
    /// What the command left in its place, if that was something and the gate saw the command end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left: Option<Stamp>,
    /// The command left nothing in its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted: bool,
    /// It was only saved in case the command would touch it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_precaution: bool,
}

impl Saved {
    pub(crate) fn new(path: String, kind: Kind, stamp: Stamp) -> Saved {
        Saved { path, kind, stamp, left: None, is_deleted: false, is_precaution: false }
    }

    pub fn unsaved(&self) -> Option<Unsaved> {
        if let Kind::File(Content::Unsaved(why)) = self.kind { Some(why) } else { None }
    }

    /// Whether it is one of git's own files.
    pub fn is_of_git(&self) -> bool {
        self.path.split('/').any(|name| name == ".git")
    }

    /// Whether the path, whose stamp is `now`, is still as it was.
    pub(crate) fn is_in_place(&self, now: &Stamp) -> bool {
        !self.stamp.was_unshared(now) && self.has_content(now)
    }

    /// Whether it still has this type, mode and content.
    pub(crate) fn has_content(&self, now: &Stamp) -> bool {
        if now.mode != self.stamp.mode {
            return false;
        }
        match &self.kind {
            Kind::Directory => true,
            Kind::Link(target) => crate::tree::target_of(&self.path).as_ref() == Some(target),
            Kind::File(content) => crate::objects::is_unchanged(&self.path, content, &self.stamp, now),
        }
    }
}
