//! How a path is touched.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Sees names and metadata, or uses a key without showing it.
    Look,
    Read,
    ReadTree,
    /// Makes a hard link to it, through which it can be read and changed.
    Link,
    Write,
    /// A shell opens it for a command's output.
    Redirect,
    /// Deletes chosen files under it.
    Prune,
    /// Deletes the files under it that git neither tracks nor ignores.
    Clean,
    /// Overwrites it from version control.
    Restore,
    /// Throws away uncommitted work in it.
    Discard,
    /// Throws away uncommitted work in the whole working tree that holds it.
    DiscardTree,
    Move,
    Remove,
    RemoveTree,
}

impl Access {
    pub fn changes(self) -> bool {
        self != Access::Look && !self.reads()
    }

    pub fn reads(self) -> bool {
        matches!(self, Access::Read | Access::ReadTree | Access::Link)
    }

    /// Whether it deletes some of the files under the path.
    pub fn prunes(self) -> bool {
        matches!(self, Access::Prune | Access::Clean)
    }

    pub fn discards(self) -> bool {
        matches!(self, Access::Discard | Access::DiscardTree)
    }

    /// Whether it acts on a link itself, not on the link's target.
    pub fn unlinks(self) -> bool {
        matches!(self, Access::Move | Access::Remove | Access::RemoveTree)
    }

    /// Whether it reaches everything under the path.
    pub fn takes_tree(self) -> bool {
        matches!(self, Access::ReadTree | Access::Move | Access::RemoveTree)
    }

    /// Whether `-` in place of the path stands for standard input or output.
    pub(crate) fn can_be_a_stream(self) -> bool {
        !self.changes() || self == Access::Write
    }
}
