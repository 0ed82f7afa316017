//! What a call will destroy on this machine, and whether that can be saved first.

use crate::syntax::git::Repository;

#[derive(Clone, Debug, PartialEq)]
pub struct Victim {
    pub loss: Loss,
    /// The index of the invocation that destroys it.
    pub invocation: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Loss {
    /// A file, or files in a tree. The path exists, and its links are resolved.
    Files {
        path: String,
        which: WhichFiles,
        threat: Threat,
    },
    Refs {
        repository: Repository,
        which: WhichRefs,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum WhichFiles {
    All,
    /// Those that git tracks.
    Tracked,
    /// Those that git neither tracks nor ignores.
    Untracked,
    UntrackedOrIgnored,
    /// Those with a name that fits one of these patterns, and all that is under such a directory.
    Named(Vec<String>),
}

/// How sure the loss is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threat {
    /// The content will be gone.
    Sure,
    /// The content is moved or amended, or only some of it is replaced. It is saved if that is cheap, and never asked about.
    Possible,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WhichRefs {
    /// The branch that is checked out.
    Head,
    /// The branches and tags with these names, short or in full.
    Named(Vec<String>),
    Stashes,
    /// What is known of a remote's branches that fit these patterns.
    Remote {
        remote: String,
        branches: Vec<String>,
    },
}

/// What becomes of a call's victims. The gate finds that out, since it takes more than judging may do.
#[derive(Clone, Debug, Default)]
pub struct Outlook {
    /// The invocations that destroy work which cannot be saved.
    pub unsaved: Vec<usize>,
    /// Every victim can be brought back, and none is a whole repository.
    pub is_whole: bool,
}
