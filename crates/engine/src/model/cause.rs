//! Why an action has an effect. Rules compare causes, and people are shown the words.

use std::borrow::Cow;
use std::fmt::Display;

use super::named;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    /// The effect needs no more reason than its own meaning.
    #[default]
    Plain,
    /// The catalog's entry of this name always has the effect.
    Entry(String),
    /// The rule at this index of an entry's `when` holds.
    Condition {
        entry: String,
        index: usize,
    },
    Circumstance(Circumstance),
}

named! {
    /// Something that analysis finds out by itself, with the words for it.
    Circumstance {
        DeletesWorkspace = "deletes the whole workspace",
        DeletesHistory = "deletes the repository's history",
        DeletesTrackedDirectory = "deletes a whole directory that holds tracked files",
        RestoresDirectory = "overwrites every uncommitted change in a whole directory",
        CannotBeSaved = "destroys work that cannot be backed up",
        DeletesOutsideTree = "deletes a whole tree outside the workspace",
        ChangesSystemFiles = "changes the operating system's own files",
        RunsForEachFile = "runs a command for each file that it finds",

        ChangesAgentSettings = "changes an agent's settings or hooks, which decide what it may do and what runs beside it",
        PrintsSecretVariable = "prints a variable whose name marks it as a secret",
        SearchesSecrets = "searches files that hold credentials",
        DestructiveVerb = "is a tool that the catalog lacks, and its subcommand says that it destroys something",
        DeletesInContainer = "deletes files in a container, where nothing is backed up",

        RunsScript = "runs a script that the gate cannot read",
        RunsProjectProgram = "runs a program of the project's, or of its dependencies",
        NamesProgram = "names a program to run",
        UnreadableProgram = "has a program that the gate cannot read",
        DynamicProgram = "has a program that runs commands or writes files named at run time",
        LoadsCode = "loads other code into the programs that it starts",
        UnfinishedText = "cannot be read to its end: ",

        McpTool = "is a tool of an MCP server, so what it does is unassessed",
        UnknownTool = "is a tool of the agent's that its adapter lacks, so what it does is unassessed",
        UnknownOption = "has an option that the catalog lacks, so what it does is unassessed",
        UnknownSubcommand = "has a subcommand that the catalog lacks, so what it does is unassessed",
        UnknownRemoteSubcommand = "is a subcommand that the catalog lacks, of a tool that acts on remote systems",
        ExtraOperands = "has more operands than the catalog knows of, so what it does is unassessed",

        DangerousPort = "talks directly to ",
        ConnectsToPower = "connects to ",
        CopiesToHost = "copies files to another host",
        RemoteShell = "runs a shell or a command on another host",
        RawPush = "pushes the refs that its input names, which may force or delete",
        ChangesDatabase = "changes the database",
        DropsData = "deletes rows, tables or databases, or overwrites every row",

        ShellAlias = "is an alias for a shell command",
        RemoteHelper = "reaches the remote through a helper program",
        ConfiguredToOverwrite = "pushes to a remote that is configured to be overwritten",
        ConfiguredToDelete = "pushes to a remote that is configured to have a ref deleted",
        UnreadableAlias = "may be an alias for anything, since part of git's configuration cannot be read",
        UnreadablePush = "may overwrite the remote's history, since part of git's configuration cannot be read",
        UnreadableRemote = "may contact any host, since part of git's configuration cannot be read",

        DeletesDeviceFiles = "deletes files on the device",
        MovesDeviceFiles = "moves a user's files or an app's data away",
        OverwritesAppData = "overwrites an app's data",
        OverwritesSharedFile = "overwrites a user's file on the device, if it is there",
        ReadsMessages = "reads the device's messages, contacts or call log",
        DeviceProgram = "runs a program or script on the device that the gate cannot read",
        UnreadName = "runs a command whose name is only known on the device",
        UnreadSubcommand = "has a subcommand that is only known on the device",
        UnreadArguments = "has arguments that are only known on the device, and they could run anything",
        UnreadPath = "writes to a path that is only known on the device",
        UnreadText = "runs shell text that is only known on the device",
        UnreadVariables = "sets variables that are only known on the device",
        UnreadableText = "has shell text that cannot be read: ",
        EvaluatesArithmetic = "evaluates variables as arithmetic, which mksh lets run commands",
        EvaluatesIndex = "gives the device's shell an array index, which it evaluates",
        ChangesDevicePrograms = "changes which programs the device's shell runs",
        RawService = "opens a service of the device's daemon directly",
        InteractiveShell = "opens a shell on the device that reads its commands from standard input",
        ShellOption = "starts with what the device's shell takes for an option",
    }
}

impl Circumstance {
    /// The explanation, for words that go on to name a `detail`.
    pub(crate) fn with(self, detail: impl Display) -> Explanation {
        Explanation { reason: format!("{self}{detail}").into(), ..self.into() }
    }
}

impl Cause {
    /// Whether it lies in a tool's own configuration, which no command and so no rule can spell.
    pub(crate) fn is_configuration(&self) -> bool {
        use Circumstance::{
            ConfiguredToDelete, ConfiguredToOverwrite, UnreadableAlias, UnreadablePush, UnreadableRemote,
        };
        matches!(
            self,
            Cause::Circumstance(
                ConfiguredToOverwrite | ConfiguredToDelete | UnreadableAlias | UnreadablePush | UnreadableRemote
            )
        )
    }
}

/// A part of a command that makes one of the catalog's conditions hold.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Trigger {
    /// An option, by all of its spellings.
    Option(String),
    /// A value or an operand that fits this list of the catalog's patterns.
    Value(Vec<String>),
}

/// A cause, with what a person is told of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Explanation {
    pub cause: Cause,
    pub triggers: Vec<Trigger>,
    /// It is empty if the effect's own meaning says it all.
    pub reason: Cow<'static, str>,
    /// What a stopped agent can do. It may be empty.
    pub instead: String,
}

impl From<Circumstance> for Explanation {
    fn from(circumstance: Circumstance) -> Explanation {
        Explanation {
            cause: Cause::Circumstance(circumstance),
            reason: circumstance.name().into(),
            ..Explanation::default()
        }
    }
}
