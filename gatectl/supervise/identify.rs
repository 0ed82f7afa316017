//! What an exec that passed no link is: which command, or only a piece of a tool that is running already.

use std::collections::BTreeMap;

use shimgate_control::spec::GateSpec;
use shimgate_engine::catalog::Side;
use shimgate_engine::path::{join, name};
use shimgate_engine::policy::Place;
use shimgate_engine::{Rulebook, rules};

use super::program::Program;
use super::target::Target;
use crate::launch;

const GIT_HELPERS: &str = "git-core";

/// An agent that runs its own file under other names, to be those tools.
pub struct BuiltIn {
    file: String,
    tools: BTreeMap<String, String>,
}

impl BuiltIn {
    pub fn of(spec: &GateSpec, file: &str) -> BuiltIn {
        BuiltIn {
            file: file.into(),
            tools: spec.policy_spec.agent().ok().flatten().map(|agent| agent.built_in).unwrap_or_default(),
        }
    }
}

fn directory(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

/// The argv to judge. A program is what its file is, unless it goes by the name that it is called under.
pub fn command(book: &Rulebook, program: &Program, argv: &[String], built_in: &BuiltIn) -> Vec<String> {
    let called = argv.first().map_or("", |first| name(first).trim_start_matches('-'));
    let is_git = name(&program.real) == "git" || name(directory(&program.real)) == GIT_HELPERS;
    let subcommand =
        [called, name(&program.named), name(&program.real)].into_iter().find_map(|own| own.strip_prefix("git-"));
    let inside_agent = built_in.tools.get(called).filter(|_| program.real == built_in.file);
    let start = match subcommand {
        _ if inside_agent.is_some() => Vec::from_iter(inside_agent.cloned()),
        Some(subcommand) if is_git => vec![join(directory(&program.real), "git"), subcommand.into()],
        _ if book.programs().is_multicall(&program.real) && !called.is_empty() => {
            vec![join(directory(&program.named), called)]
        }
        _ => vec![program.named.clone()],
    };
    [&start, argv.get(1..).unwrap_or_default()].concat()
}

/// Where the text of `sh -c TEXT` is, if that is what this is and the caller is no shell itself.
pub fn shell_text(book: &Rulebook, program: &Program, argv: &[String], caller: &Target) -> Option<usize> {
    let is_flags = |word: &&String| {
        let is_cluster =
            |letters: &str| !letters.is_empty() && letters.chars().all(|letter| "celuxfi".contains(letter));
        ["--login", "--noprofile", "--norc"].contains(&word.as_str()) || word.strip_prefix('-').is_some_and(is_cluster)
    };
    let flags = Vec::from_iter(argv.iter().skip(1).take_while(is_flags));
    let takes_text = flags.iter().any(|word| !word.starts_with("--") && word.contains('c'));
    let is_text =
        argv.get(flags.len() + 1).is_some_and(|word| !word.starts_with(['-', '+']) && word.len() >= "exit 126".len());
    (book.programs().is_shell(&program.real)
        && takes_text
        && is_text
        && !book.programs().is_shell(&caller.link("exe")?))
    .then_some(flags.len() + 1)
}

/// Whether a tool is starting a program that was installed as a part of it, as gcc starts `cc1`.
pub fn is_helper(book: &Rulebook, program: &Program, caller: &Target) -> bool {
    let is_installed = |path: &str| !matches!(book.policy.places.of(path), Place::Workspace | Place::Temp);
    let is_of_git = |path: &str| is_installed(path) && (name(path) == "git" || name(directory(path)) == GIT_HELPERS);
    let is_private = |path: &str| {
        (path.contains("/lib/") || path.contains("/libexec/"))
            && is_installed(path)
            && book.command(Side::Host, name(path)).is_none()
    };
    let parent = || caller.link("exe").unwrap_or_default();
    if is_of_git(&program.real) && name(directory(&program.named)) == GIT_HELPERS {
        // Some of git's commands are scripts. A hook is not one of them, so its calls are judged.
        return is_of_git(&parent())
            || caller.listed("cmdline").get(1).is_some_and(|script| script.starts_with('/') && is_of_git(script));
    }
    is_private(&program.real) && !rules::names_tool(book, name(&program.real)) && {
        let parent = parent();
        // It has to lie in a directory that is named after the tool, or `make` would vouch for whatever it starts.
        let is_its_own = book.tool(Side::Host, &parent).is_some_and(|tool| {
            let stem = tool.name.trim_start_matches(['*', '-']).split('-').next().unwrap_or_default();
            let stem = if matches!(stem, "cc" | "c++" | "g++") { "gcc" } else { stem };
            directory(&program.real)
                .split('/')
                .any(|own| own.trim_start_matches("open").split('-').next() == Some(stem))
        });
        is_its_own && launch::is_judged(book, &parent)
            || is_private(&parent) && directory(&parent) == directory(&program.real)
    }
}
