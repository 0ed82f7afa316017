//! What an exec that passed no link is: a command to judge, a piece of a tool that is running already, or ungated.

use std::collections::BTreeMap;

use super::Place;
use super::supervision::{Suite, Supervision, directory_of};
use crate::catalog::{ParentKind, Role, Side};
use crate::path::{join, name};
use crate::{Rulebook, rules};

/// The file that an exec starts.
pub struct Program {
    /// This is the path as the caller named it, made absolute.
    pub named: String,
    /// This is the same path with its links resolved.
    pub real: String,
}

/// The process that makes an exec. It is only asked when a rule needs the answer.
pub trait Parent {
    /// The real path of the program that it runs.
    fn program(&self) -> Option<String>;
    /// Its first argument, which for an interpreter is the script that it runs.
    fn first_argument(&self) -> Option<String>;
}

/// All that is needed to tell what the execs of one run are.
#[derive(Default)]
pub struct ExecRules {
    pub supervision: Supervision,
    /// If this is given, every other tool is ungated.
    pub only: Option<Vec<String>>,
    /// The operator has left these tools ungated.
    pub except: Vec<String>,
    /// The real path of the agent's program.
    pub agent_file: String,
    /// The agent runs its file under each of these names, and is then that tool.
    pub agent_tools: BTreeMap<String, String>,
}

/// What an exec is, with the name of the rule that says so.
#[derive(Debug, PartialEq)]
pub enum Identity {
    /// It is judged as `argv`, and logged as a call.
    Command { rule: &'static str, argv: Vec<String> },
    /// It is a part of `parent`, which was judged as a whole. It is logged, and not judged.
    Helper { rule: &'static str, parent: String },
    /// The operator has left it out of the gate. It is neither judged nor logged.
    Ungated { rule: &'static str },
}

/// The words that stand for a program in the command that is judged.
struct Naming {
    rule: &'static str,
    words: Vec<String>,
}

/// Whether `program` is in the catalog, and is no agent, shell or interpreter: those do whatever they are told.
pub fn is_plain_tool(book: &Rulebook, program: &str) -> bool {
    let Some(tool) = book.tool(Side::Host, program) else { return false };
    tool.parent_kind != Some(ParentKind::Agent) && !tool.operands.iter().flatten().any(|slot| slot.role == Role::Script)
}

impl ExecRules {
    /// `parent` is absent once the exec has happened. The program is then nobody's helper.
    pub fn identify(
        &self,
        book: &Rulebook,
        program: &Program,
        argv: &[String],
        parent: Option<&dyn Parent>,
    ) -> Identity {
        let Naming { rule, mut words } = self.naming(book, program, argv);
        if let Some(rule) = self.ungated_by(&words[0], program) {
            return Identity::Ungated { rule };
        }
        if let Some(parent) = parent
            && let Some(rule) = self.helper_by(book, program, parent)
        {
            return Identity::Helper { rule, parent: parent.program().unwrap_or_default() };
        }
        words.extend(argv.iter().skip(1).cloned());
        Identity::Command { rule, argv: words }
    }

    /// The index of the text of `sh -c TEXT`, if that is what this exec is and the parent is no shell itself.
    pub fn shell_text(
        &self,
        book: &Rulebook,
        program: &Program,
        argv: &[String],
        parent: &dyn Parent,
    ) -> Option<usize> {
        let at = self.supervision.shell.text_at(argv)?;
        let programs = book.programs();
        (programs.is_shell(&program.real) && !programs.is_shell(&parent.program()?)).then_some(at)
    }

    /// A program is what its file is, unless it goes by the name that it is called under.
    fn naming(&self, book: &Rulebook, program: &Program, argv: &[String]) -> Naming {
        let called = argv.first().map_or("", |first| name(first).trim_start_matches('-'));
        if program.real == self.agent_file
            && let Some(tool) = self.agent_tools.get(called)
        {
            return Naming { rule: "agent-built-in", words: vec![tool.clone()] };
        }
        let names = [called, name(&program.named), name(&program.real)];
        if let Some(suite) = self.suite_of(program)
            && let Some(subcommand) = names.into_iter().find_map(|name| suite.subcommand(name))
        {
            let tool = join(directory_of(&program.real), &suite.tool);
            return Naming { rule: "suite-subcommand", words: vec![tool, subcommand.into()] };
        }
        if book.programs().is_multicall(&program.real) && !called.is_empty() {
            return Naming { rule: "multicall", words: vec![join(directory_of(&program.named), called)] };
        }
        Naming { rule: "file", words: vec![program.named.clone()] }
    }

    fn suite_of(&self, program: &Program) -> Option<&Suite> {
        self.supervision.suites.iter().find(|suite| suite.includes(&program.real))
    }

    fn ungated_by(&self, command: &str, program: &Program) -> Option<&'static str> {
        let is_this = |tool: &String| tool == name(command) || tool == name(&program.real);
        if self.except.iter().any(is_this) {
            return Some("excepted");
        }
        let only = self.only.as_ref()?;
        (!only.iter().any(is_this)).then_some("not-listed")
    }

    /// The rule by which a tool is starting a program that was installed as a part of it, as gcc starts `cc1`.
    fn helper_by(&self, book: &Rulebook, program: &Program, parent: &dyn Parent) -> Option<&'static str> {
        if let Some(suite) = self.suite_of(program)
            && suite.is_in_directory(&program.named)
            && is_installed(book, &program.real)
        {
            return suite_helper_by(book, suite, parent);
        }
        if !self.is_private(book, &program.real) || rules::names_tool(book, name(&program.real)) {
            return None;
        }
        let parent = parent.program()?;
        // The directory has to be named after the tool, or `make` would vouch for whatever it starts.
        if let Some(tool) = book.tool(Side::Host, &parent)
            && self.supervision.private.is_named_after(&program.real, &tool.name)
            && is_plain_tool(book, &parent)
        {
            return Some("private-program");
        }
        let is_sibling = self.is_private(book, &parent) && directory_of(&parent) == directory_of(&program.real);
        is_sibling.then_some("private-sibling")
    }

    fn is_private(&self, book: &Rulebook, file: &str) -> bool {
        self.supervision.private.hold(file)
            && is_installed(book, file)
            && book.command(Side::Host, name(file)).is_none()
    }
}

fn suite_helper_by(book: &Rulebook, suite: &Suite, parent: &dyn Parent) -> Option<&'static str> {
    let is_of_suite = |file: &str| is_installed(book, file) && suite.includes(file);
    if parent.program().is_some_and(|program| is_of_suite(&program)) {
        return Some("suite-program");
    }
    // Some of git's commands are scripts. A hook is not one of them, so its calls are judged.
    let script = parent.first_argument()?;
    (script.starts_with('/') && is_of_suite(&script)).then_some("suite-script")
}

/// Whether `file` lies where the agent does not routinely write.
fn is_installed(book: &Rulebook, file: &str) -> bool {
    !matches!(book.policy.places.of(file), Place::Workspace | Place::Temp)
}
