//! A catalog entry as compiled: one command's grammar, and what each part of it does.
//!
//! `docs/catalog.md` describes the source form, and every name here.

use serde::{Deserialize, Serialize};

use crate::model::{Effect, Marks, Routine, named};

/// The start of the names of entries that are read for credentials only. No program's name holds its slash.
pub const CREDENTIALS_ONLY: &str = "credentials/";

/// Whose commands a name is looked up among.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    #[default]
    Host,
    Device,
}

impl Side {
    /// The effect of a command that does nothing else.
    pub(crate) fn reading(self) -> Effect {
        match self {
            Side::Host => Effect::Read,
            Side::Device => Effect::DeviceRead,
        }
    }

    /// The table key of the command with these space-separated words.
    pub fn key(self, command: &str) -> String {
        let prefix = if self == Side::Host { "host/" } else { "device/" };
        [prefix, command].concat()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    Command(Box<Command>),
    /// Another spelling of the command with this name.
    SameAs(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    pub name: String,
    pub syntax: Syntax,
    pub language: Option<Language>,
    pub does: Vec<DeclaredEffect>,
    pub destroys: Vec<Destroys>,
    pub why: Why,
    pub options: Vec<Opt>,
    /// Absent where any other word is an unknown subcommand.
    pub operands: Option<Vec<Slot>>,
    /// Words to put before the inner command.
    pub runs: String,
    pub when: Vec<When>,
    pub variables: Vec<(String, Role)>,
    pub has_subcommands: bool,
    /// The subcommands whose names are patterns, most specific first.
    pub patterns: Vec<String>,
    /// A cloud, cluster or database tool, whose unknown subcommands count as `publish`.
    pub remote: bool,
    /// A well-known script, recognised by name when an interpreter is given it.
    pub script: bool,
    /// A subcommand that is not built into git, so that an alias may have its name.
    pub extension: bool,
    /// Its task, or else its own last name, may be a script of the nearest `package.json`.
    pub package_scripts: bool,
    pub parent_kind: Option<ParentKind>,
    pub routine: Option<Routine>,
    pub lists: Option<Lists>,
    /// The functions of its language whose first argument has a role, as space-separated `NAME=ROLE`.
    pub calls: String,
    /// The variables that name its database, in the environment or in `.env`, with spaces between.
    pub database: String,
}

named! {
    /// What a tool is to the calls that it makes.
    ParentKind {
        /// It sets uncommitted work aside and puts it back, and so vouches for its own discards.
        Restoring = "restoring",
        /// It is an agent, so they are no program's.
        Agent = "agent",
    }
}

named! {
    /// What the lines are that a command prints.
    Lists {
        /// Files under its operands: all of them, if the command is recursive.
        Found = "found",
        /// Some of the files under its operands.
        Some = "some",
        /// Its operands, or what the directory in force holds.
        Names = "names",
        /// Some of the lines of its input.
        Input = "input",
        /// The lines of its input that fit its first operand.
        Matches = "matches",
        Variables = "variables",
        /// None of those.
        Other = "other",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Why {
    pub reason: String,
    pub instead: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Syntax {
    pub style: Style,
    /// The first operand ends the options.
    pub options_first: bool,
    /// A first word without a dash is a cluster, as in `tar czf`.
    pub bundle: bool,
    /// `--no-NAME` cancels `--NAME`.
    pub negation: bool,
    /// No option does anything that the entry does not say already.
    pub any_option: bool,
    /// `--help` alone prints and exits.
    pub help: bool,
}

named! {
    /// How a tool spells its options.
    #[derive(Default)]
    Style {
        /// Clusters, attached values and abbreviated long options.
        #[default]
        Gnu = "gnu",
        /// The same without abbreviations.
        Exact = "exact",
        /// Each option is a whole word, with one dash or two.
        Words = "words",
        /// Every word is an operand.
        None = "none",
    }
}

named! {
    /// A tool whose rules need code of their own.
    Language {
        Adb = "adb",
        Hdc = "hdc",
        Fastboot = "fastboot",
        Git = "git",
        Test = "test",
        Sqlite = "sqlite",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opt {
    /// Its spellings, separated by `|`. One that ends in `*` is a prefix, and the rest of the word is the value.
    pub names: String,
    pub values: Vec<Role>,
    /// The value may be left out, and so has to be attached.
    pub optional: bool,
    /// Subcommands take it too.
    pub global: bool,
    /// One of its names ends in `*`.
    pub has_prefix: bool,
}

impl Opt {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.split('|')
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.names.len() >= name.len()
            && self.names.as_bytes().split(|&byte| byte == b'|').any(|own| own == name.as_bytes())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slot {
    pub role: Role,
    pub count: Count,
    /// What the tool uses when no word fills the slot.
    pub default: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Count {
    One,
    Optional,
    Many,
}

named! {
    /// What a tool does with an operand or an option's value.
    Role {
        Text = "text",
        Secret = "secret",
        Setting = "setting",
        Placeholder = "placeholder",
        Variable = "variable",
        FileNames = "file-names",

        Look = "look",
        Read = "read",
        ReadTree = "read-tree",
        Copy = "copy",
        Write = "write",
        Worktree = "worktree",
        Prune = "prune",
        Clean = "clean",
        Stage = "stage",
        Remove = "remove",
        RemoveTree = "remove-tree",
        Move = "move",
        Dest = "dest",
        Replace = "replace",
        Link = "link",
        Chdir = "chdir",
        Into = "into",
        Place = "place",
        Restore = "restore",
        Checkout = "checkout",

        Url = "url",
        Host = "host",
        Proxy = "proxy",
        Resolve = "resolve",
        Remote = "remote",
        Repository = "repository",
        From = "from",
        To = "to",

        Program = "program",
        ScriptFile = "script-file",
        Shell = "shell",
        Sed = "sed",
        Awk = "awk",
        Sql = "sql",
        Inline = "inline",
        PackageScript = "package-script",
        Exec = "exec",

        Package = "package",
        Safe = "safe",
        SafeFile = "safe-file",
        DeviceLook = "device-look",
        DeviceRead = "device-read",
        DeviceWrite = "device-write",

        Rest = "rest",
        Command = "command",
        CommandEach = "command-each",
        ContainerCommand = "container-command",
        Task = "task",
        Script = "script",
        ShellWords = "shell-words",
        RemoteShell = "remote-shell",
        DeviceShell = "device-shell",
        DeviceCommand = "device-command",
    }
}

impl Role {
    /// Whether its words only mean something together.
    pub(crate) fn takes_several(self) -> bool {
        self.takes_rest() || self == Role::Exec
    }
    /// Whether it takes every remaining word, options included.
    pub fn takes_rest(self) -> bool {
        matches!(
            self,
            Role::Rest
                | Role::Command
                | Role::CommandEach
                | Role::ContainerCommand
                | Role::Task
                | Role::Script
                | Role::ShellWords
                | Role::RemoteShell
                | Role::DeviceShell
                | Role::DeviceCommand
        )
    }
}

named! {
    /// An effect whose place is left to the circumstances.
    Placed {
        /// `write`, in the directory in force.
        WriteHere = "write",
        /// `write`, to something that is not a file.
        WriteState = "write.state",
        /// `discard`, in the directory in force.
        DiscardHere = "discard.here",
        /// `discard`, in the whole working tree that holds the directory in force.
        DiscardTree = "discard.tree",
        /// `publish`, or `write` if every target is on this machine.
        Send = "send",
        /// `destroy`, or `write` if every target is on this machine.
        SendDelete = "send.delete",
        /// `write`, or `publish` if the database is on another host.
        DbWrite = "db.write",
        /// `discard`, or `destroy` if the database is on another host.
        DbDrop = "db.drop",
        /// `system`, or `write` if the processes are picked by a path in the workspace or by their parent.
        Signal = "signal",
    }
}

named! {
    /// What a command destroys, where the roles of its words do not say so. It bears on backups alone.
    Destroys {
        /// The files that it writes keep their content, as under `touch`.
        Nothing = "nothing",
        /// The files that it writes keep most of their content, as a database does, and so do the directories.
        Little = "little",
        /// Any file under the directory in force.
        Files = "files",
        /// Some of the untracked files in the working tree, if they are in the way of another commit's.
        Obstacles = "obstacles",
        /// The edits to tracked files there.
        Edits = "edits",
        /// The commits of the branch that is checked out.
        Head = "head",
        /// The branches and tags that its words name.
        Refs = "refs",
        Stashes = "stashes",
        /// The objects of the repository that no ref leads to.
        Objects = "objects",
    }
}

/// What an entry says that a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeclaredEffect {
    Placed(Placed),
    Plain(Effect),
}

impl DeclaredEffect {
    pub fn from_name(name: &str) -> Option<DeclaredEffect> {
        Placed::from_name(name)
            .map(DeclaredEffect::Placed)
            .or_else(|| Effect::from_name(name).map(DeclaredEffect::Plain))
    }

    /// Whether a dry run still does it.
    pub(crate) fn survives_dry_run(self) -> bool {
        use Effect::*;
        matches!(
            self,
            DeclaredEffect::Plain(
                Read | ReadSecret | Code | NetListed | NetOther | NetInference | Unknown | DeviceRead
            )
        )
    }
}

/// A pattern for a value or an operand. In a list, the first one that matches decides.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ValuePattern {
    pub pattern: String,
    /// A match means that the list does not match.
    pub negated: bool,
    /// The offset of a `*` in the pattern, and the role of the text that it takes.
    pub capture: Option<(u16, Role)>,
}

/// An effect that depends on options or operands. Every condition that is present must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct When {
    /// Space-separated options, of which one must be given.
    pub option: String,
    pub value: Vec<ValuePattern>,
    /// Likewise.
    pub with: String,
    /// Options of which none may be given.
    pub without: String,
    pub operand: Vec<ValuePattern>,
    /// Tests only the operand at this index. -1 is the last.
    pub at: Option<i16>,
    /// The least and the most operands.
    pub count: Option<(u16, u16)>,

    pub adds: Vec<DeclaredEffect>,
    pub becomes: Vec<DeclaredEffect>,
    pub destroys: Vec<Destroys>,
    pub operands: Option<Vec<Slot>>,
    /// The role of standard input, where shell text spells that out.
    pub input: Option<Role>,
    pub dry_run: bool,
    pub recursive: bool,
    pub marks: Marks,
    pub routine: RoutineChange,
    pub lists: Option<Lists>,

    pub why: Why,
}

impl When {
    /// Whether it can make a command milder, and so must not apply on a doubtful reading.
    pub(crate) fn lowers(&self) -> bool {
        self.dry_run || !self.becomes.is_empty() || matches!(self.routine, RoutineChange::Becomes(_))
    }
}

/// What a condition does to the routine of its command.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum RoutineChange {
    #[default]
    Stays,
    Ends,
    Becomes(Routine),
}
