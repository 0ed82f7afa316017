//! One command, from its words to its catalog entry.

use std::rc::Rc;

use super::{Analysis, Invoked, Scope, device, git, paths, step, tool_use};
use crate::catalog::{Command, Language, Side};
use crate::limits;
use crate::model::{Circumstance, Effect, Fact, Finding, Hazard, MCP_PREFIX, ProgramUse, Target, WindowsCall, Word};
use crate::path::is_listed;
use crate::policy::Place;
use crate::syntax::argv::{self, Dashes};

/// How many words of an unknown tool's are taken for subcommands, as in `tool server volume delete`.
const MOST_SUBCOMMANDS: usize = 3;

pub(super) fn analyse(analysis: &mut Analysis, words: &[Word], outer: &Scope) {
    let Some((program, arguments)) = words.split_first() else { return };
    if outer.depth >= limits::NESTING {
        return analysis.over_limit(format!("its commands are nested more than {} deep", limits::NESTING));
    } else if analysis.invocations().len() > limits::COMMANDS {
        return analysis.over_limit(format!("it holds more than {} commands", limits::COMMANDS));
    } else if !program.is_literal() {
        return unnamed_program(analysis, program, outer);
    } else if is_mcp_tool(&program.text) {
        return tool_use::unknown(analysis, words, outer);
    }
    if arguments.iter().any(Word::is_unread) {
        analysis.note_unread();
    }
    let scope = &analysis.begin_command(words, outer);
    let found = locate(analysis, &program.text, scope);
    let is_unknowable = found.is_local && scope.side == Side::Device;
    let tool = if is_unknowable { None } else { analysis.book().tool(scope.side, &found.name) };
    if scope.side == Side::Host {
        observe_program(analysis, words, tool.as_deref(), found.is_local, scope);
    }
    if let Some(tool) = tool {
        known_tool(analysis, tool, words, scope);
    } else if let Some(subcommand) = git::dashed_subcommand(analysis.book(), &found.name, scope.side) {
        analyse(analysis, &[&["git", subcommand].map(Word::literal), arguments].concat(), scope);
    } else {
        analysis.describe_unparsed(arguments, scope);
        if !found.is_local {
            analysis.add(Finding::new(Effect::Unknown).on(Target::Program(program.text.clone())), scope);
            destructive_verb(analysis, program, arguments, scope);
        }
        arguments.iter().for_each(|word| paths::suspect(analysis, word, scope));
    }
}

/// Rules and `gatectl check` spell an MCP tool as a command.
fn is_mcp_tool(program: &str) -> bool {
    program.starts_with(MCP_PREFIX) && !program.contains('/')
}

/// Inside a project's code, a name that the catalog lacks is likely one of the project's own tools.
fn destructive_verb(analysis: &mut Analysis, program: &Word, arguments: &[Word], scope: &Scope) {
    let only_looks = arguments.iter().any(|word| matches!(&*word.text, "--help" | "-h" | "help" | "--dry-run"));
    if scope.side == Side::Device || analysis.is_inside_code() || only_looks {
        return;
    }
    let is_subcommand = |word: &&Word| word.text.chars().all(|c| c.is_ascii_lowercase() || "-:_".contains(c));
    let subcommands = arguments.iter().filter(|word| !word.text.starts_with('-')).take_while(is_subcommand);
    let verbs = &analysis.book().programs().destructive_verbs;
    if let Some(verb) = subcommands.take(MOST_SUBCOMMANDS).find(|word| is_listed(verbs, &word.text)) {
        let finding = Finding::new(Effect::Discard).on(Target::Program(program.text.clone()));
        let argument = Some(verb.text.clone());
        analysis.add(Finding { argument, ..finding.because(Circumstance::DestructiveVerb) }, scope);
    }
}

fn known_tool(analysis: &mut Analysis, tool: Rc<Command>, words: &[Word], scope: &Scope) {
    let language = tool.language;
    let respelled = (language == Some(Language::Hdc)).then(|| device::hdc::respell(analysis, &words[1..]));
    let arguments = respelled.as_deref().unwrap_or(&words[1..]);
    let parsed = Rc::new(argv::parse(analysis.book(), scope.side, tool, arguments, Dashes::EndOptions));
    if scope.side == Side::Host {
        analysis.observe(Fact::Tool { parsed: parsed.clone(), invocation: scope.invocation });
    }
    analysis.describe_parsed(&parsed, scope);
    let effects_before = analysis.effect_count(scope);
    let invoked = Invoked { parsed: &parsed, words, scope };
    let is_only_an_alias = language == Some(Language::Git) && git::run_alias(analysis, invoked);
    if !is_only_an_alias {
        step::analyse(analysis, invoked);
    }
    if analysis.effect_count(scope) == effects_before {
        analysis.add(Finding::new(scope.side.reading()), scope);
    }
}

fn observe_program(analysis: &mut Analysis, words: &[Word], tool: Option<&Command>, is_local: bool, scope: &Scope) {
    let text = &words[0].text;
    let entry = tool.map(|tool| tool.name.clone());
    analysis.observe(Fact::Program(ProgramUse { text: text.clone(), entry, is_local, is_outermost: scope.depth == 1 }));
    if text.as_bytes().last_chunk::<4>().is_some_and(|ending| ending.eq_ignore_ascii_case(b".exe")) {
        let call = WindowsCall { words: words.to_vec(), dir: scope.dir.clone(), variables: scope.variables.clone() };
        analysis.observe(Fact::WindowsProgram(call));
    }
}

struct Located {
    /// The name or the path to look the program up by.
    name: String,
    /// It is a file of the user's, which may hold anything.
    is_local: bool,
}

fn locate(analysis: &mut Analysis, program: &str, scope: &Scope) -> Located {
    let book = analysis.book();
    if !program.contains('/') {
        return Located { name: program.to_owned(), is_local: false };
    } else if scope.side == Side::Device {
        let is_local = !book.device_paths().is_system_program(program);
        if is_local {
            analysis.unreadable(program, Circumstance::DeviceProgram, scope);
        }
        return Located { name: program.to_owned(), is_local };
    }
    let dir = scope.dir.as_deref().unwrap_or(&book.policy.places.workspace);
    let file = analysis.files().resolve(dir, program, false).path;
    let is_local = matches!(analysis.place(&file), Place::Workspace | Place::Temp);
    if is_local {
        analysis.add(Finding::new(Effect::Code).on(Target::Program(program.to_owned())), scope);
    }
    let is_known = |program: &str| book.tool(Side::Host, program).is_some();
    if is_known(program) && !is_local {
        return Located { name: file, is_local };
    }
    // A link of the user's is what it leads to, whatever it is called.
    let real = analysis.files().real(&file);
    let goes_by_its_name = is_known(program) && (!is_known(&real) || book.programs().is_multicall(&real));
    Located { name: if goes_by_its_name { file } else { real }, is_local }
}

fn unnamed_program(analysis: &mut Analysis, program: &Word, scope: &Scope) {
    if scope.side == Side::Device && !program.is_unread() {
        let message = "a pattern stands where the command's name belongs";
        analysis.hazard(Hazard::GlobAsCommand, message, &program.text, "name the command");
    }
    analysis.unreadable(&program.text, Circumstance::UnreadName, scope);
    analysis.note_unread_code();
}
