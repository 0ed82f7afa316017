//! What analysis finds out about a call. None of it says whether the call may run.

use std::rc::Rc;

use shimgate_device_shell::Route;

use super::{Access, DeviceView, Effect, Finding, Marks, Routine, Target, Victim, Word};
use crate::analysis::Push;
use crate::catalog::{ParentKind, Side};
use crate::syntax::argv::Parsed;
use crate::syntax::url::Endpoint;
use crate::world::Entry;

#[derive(Default)]
pub(crate) struct Facts {
    /// The first stands for the call as a whole.
    pub invocations: Vec<Invocation>,
    pub findings: Vec<Finding>,
    /// What the floor and the bounds of policy are held against, in the order in which it was seen.
    pub observed: Vec<Fact>,
    /// Some part can only be known by running it.
    pub is_unread: bool,
    /// It runs code that only arrives as it runs, from a pipe or a substitution.
    pub runs_unread_code: bool,
    pub victims: Vec<Victim>,
    pub device: Option<DeviceView>,
    pub device_command: Option<DeviceCommand>,
    pub rewrite: Option<Rewrite>,
    /// The values of variables that the catalog marks as credentials.
    pub secrets: Vec<String>,
}

impl Facts {
    pub fn has_effect(&self, effect: Effect) -> bool {
        self.findings.iter().any(|finding| finding.effect == effect)
    }

    /// The routine that the finding is a part of, if it is.
    pub fn routine_of(&self, finding: &Finding) -> Option<Routine> {
        let routine = self.invocations[finding.invocation].routine?;
        let is_public = matches!(&finding.target, Some(Target::Host(endpoint)) if endpoint.is_public());
        let holds = routine != Routine::PlainFetch || is_public && !self.runs_unread_code;
        (holds && routine.effects().contains(&finding.effect)).then_some(routine)
    }

    /// The first device that the call names.
    pub fn named_serial(&self) -> Option<String> {
        let mut serials = self.invocations.iter().filter_map(|invocation| invocation.serial.as_ref());
        serials.find(|serial| serial.is_literal()).map(|serial| serial.text.clone())
    }

    /// The nearest command on the host that the invocation at `index` is, or stands in.
    pub fn on_host(&self, index: usize) -> Option<usize> {
        self.ancestry(index).find(|&index| self.invocations[index].side == Side::Host)
    }
    /// The invocation at `index`, the one that it stands in, and so on up.
    pub fn ancestry(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&index| self.invocations[index].parent)
    }
}

/// Where, in the argv of adb or hdc, the command for the device starts, and how it gets there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeviceCommand {
    pub route: Route,
    pub start: usize,
}

/// The words that `quote` mode puts in place of the last `count` words of the call.
pub(crate) struct Rewrite {
    pub count: usize,
    pub words: Vec<String>,
}

impl Rewrite {
    /// Nothing if that changes no word.
    pub fn applied_to(&self, argv: &[String]) -> Option<Vec<String>> {
        let (kept, replaced) = argv.split_at(argv.len() - self.count);
        (replaced != self.words).then(|| [kept, &self.words].concat())
    }
}

/// One command in a call, in the form that rules are matched against.
#[derive(Clone, Default)]
pub(crate) struct Invocation {
    pub side: Side,
    pub parent: Option<usize>,
    /// The directory that it starts in.
    pub start: Option<String>,
    /// The directory in force after its own options.
    pub dir: Option<String>,
    pub serial: Option<Word>,
    /// Its words as they were given, program first.
    pub words: Vec<Word>,
    /// The tool's name, and each subcommand's.
    pub path: Vec<String>,
    pub options: Vec<GivenOption>,
    /// Its operands, without those that are an inner command.
    pub operands: Vec<Word>,
    /// It is there because its parent's operands spell it, rather than shell text or a `-exec`.
    pub is_wrapped: bool,
    /// What it updates, if it is a `git push`.
    pub push: Option<Push>,
    pub routine: Option<Routine>,
    pub parent_kind: Option<ParentKind>,
    /// It stands in a file of code, and so is a program's call whoever issued the whole.
    pub is_of_program: bool,
}

#[derive(Clone)]
pub(crate) struct GivenOption {
    /// All of its spellings, with `|` between them.
    pub names: String,
    pub values: Vec<Word>,
}

impl GivenOption {
    pub fn is_one_of(&self, wanted: &[&str]) -> bool {
        self.names.split('|').any(|name| wanted.contains(&name))
    }
}

pub(crate) enum Fact {
    Program(ProgramUse),
    WindowsProgram(WindowsCall),
    /// A catalogued tool of the host is called, as the invocation at this index.
    Tool {
        parsed: Rc<Parsed>,
        invocation: usize,
    },
    Path(TouchedPath),
    /// Files under this directory are worked on, and only running the command would tell which.
    Sweep {
        tree: String,
        sweep: Sweep,
    },
    Host(Endpoint),
    /// A word may or may not be this address.
    PossibleHost(Endpoint),
    /// A word would not reach a device as it is written. `argument` and `instead` may be empty.
    Hazard {
        kind: Hazard,
        message: String,
        argument: String,
        instead: String,
    },
    /// A device's shell gets more than one simple command of literal words.
    CompoundDeviceCommand,
    /// The message names the limit that kept the call from being read in full.
    OverLimit(String),
}

/// A program of the host is started.
pub(crate) struct ProgramUse {
    /// The program as it is written.
    pub text: String,
    /// The name of its catalog entry.
    pub entry: Option<String>,
    /// It is a file in the workspace or in temp.
    pub is_local: bool,
    /// No other command of the call starts it.
    pub is_outermost: bool,
}

/// A program whose name ends in `.exe` is started.
pub(crate) struct WindowsCall {
    pub words: Vec<Word>,
    pub dir: Option<String>,
    /// The assignments in the text.
    pub variables: Vec<(String, Word)>,
}

pub(crate) struct TouchedPath {
    /// The path with its links resolved.
    pub path: String,
    pub entry: Entry,
    /// The path as it was written, made absolute.
    pub named: String,
    pub access: Access,
    pub marks: Marks,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hazard {
    UnguardedWord,
    ShellSyntax,
    UnquotableWord,
    UnsafeWord,
    UnsafeVariable,
    GlobAsCommand,
    NumericTest,
    AmbiguousHdcArgv,
}

/// What is done to the files of a [`Fact::Sweep`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sweep {
    Reads,
    Changes,
    /// git takes in those that it does not track yet.
    Stages {
        even_ignored: bool,
    },
}
