//! One catalog entry as it is written, and the checks that it has to pass. See `docs/catalog.md`.

use schemars::JsonSchema;
use serde::Deserialize;
use shimgate_engine::catalog::{
    Command, DeclaredEffect, Language, Opt, Placed, Role, RoutineChange, Style, Syntax, When, Why,
};
use shimgate_engine::{Effect, Mark};

use crate::catalog::grammar;
use crate::source::unknown;

/// A tool, or one of its subcommands.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EntrySource {
    /// Other names of this same command.
    pub aliases: String,
    /// Other commands beside this one that have the same grammar and effects.
    pub also: String,
    /// Makes this another spelling of the command with that full name.
    pub same_as: Option<String>,
    /// For a device's tool: use the host's entry of the same name.
    pub from_host: bool,
    /// Shared `@` tables whose options, rules and variables this entry has too.
    pub include: String,

    /// `gnu`, `exact`, `words` or `none`.
    pub style: Option<String>,
    pub negation: Option<bool>,
    pub help: Option<bool>,
    pub options_first: bool,
    pub bundle: bool,
    pub any_option: bool,
    pub language: Option<String>,
    pub remote: bool,
    pub script: bool,
    pub extension: bool,
    /// Its task, or else its own name, may be a script of `package.json`.
    pub package_scripts: bool,
    /// What it is to the calls that it makes: `restoring` or `agent`.
    pub parent: Option<String>,
    /// `proposal`, `comment` or `plain-fetch`.
    pub routine: Option<String>,
    /// What its lines of output are: `found`, `some`, `names`, `input`, `matches` or `variables`.
    pub lists: Option<String>,
    /// The functions of its inline code whose first argument has a role, as `NAME=ROLE`.
    pub calls: String,
    /// The variables that name its database, in the environment or in `.env`.
    pub database: String,

    /// Effects that it always has.
    pub does: String,
    /// What it destroys, where the roles of its words do not say so.
    pub destroys: String,
    pub why: String,
    pub instead: String,
    pub options: String,
    /// Options that its subcommands take too.
    pub global: String,
    pub operands: Option<String>,
    pub runs: String,
    pub variables: String,
    pub when: Vec<WhenSource>,
    /// Lines of `EFFECTS: COMMAND`.
    pub examples: String,
}

/// An effect that depends on options or operands.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WhenSource {
    option: String,
    value: String,
    with: String,
    without: String,
    operand: String,
    at: Option<i16>,
    count: Option<String>,

    adds: String,
    becomes: String,
    destroys: String,
    operands: Option<String>,
    input: Option<String>,
    dry_run: bool,
    recursive: bool,
    mark: String,
    routine: Option<String>,
    lists: Option<String>,
    why: String,
    instead: String,
}

fn needs_reason(deeds: &[DeclaredEffect]) -> bool {
    use Effect::*;
    deeds.iter().any(|deed| match deed {
        DeclaredEffect::Plain(effect) => {
            !matches!(effect, Read | Write | Code | NetListed | Unknown | DeviceRead | DeviceUse)
        }
        DeclaredEffect::Placed(placed) => !matches!(placed, Placed::WriteHere | Placed::WriteState),
    })
}

fn spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl WhenSource {
    fn compile(&self, options: &[&Opt]) -> Result<When, String> {
        for name in [&self.option, &self.with, &self.without].into_iter().flat_map(|names| names.split_whitespace()) {
            if name != "--" && !options.iter().any(|opt| opt.is_named(name)) {
                return Err(format!("a `when` rule names `{name}`, which is not among its options"));
            }
        }
        let mark = |name| Mark::from_name(name).ok_or_else(|| unknown("mark", name, Mark::NAMES));
        let rule = When {
            option: spaced(&self.option),
            value: grammar::patterns(&self.value)?,
            with: spaced(&self.with),
            without: spaced(&self.without),
            operand: grammar::patterns(&self.operand)?,
            at: self.at,
            count: self.count.as_deref().map(grammar::count).transpose()?,
            adds: grammar::deeds(&self.adds)?,
            becomes: grammar::deeds(&self.becomes)?,
            destroys: grammar::destroyed(&self.destroys)?,
            operands: self.operands.as_deref().map(grammar::operands).transpose()?,
            input: self.input.as_deref().map(grammar::role).transpose()?,
            dry_run: self.dry_run,
            recursive: self.recursive,
            marks: self.mark.split_whitespace().map(mark).collect::<Result<_, _>>()?,
            routine: match self.routine.as_deref() {
                None => RoutineChange::Stays,
                Some(name) => grammar::routine(name)?.map_or(RoutineChange::Ends, RoutineChange::Becomes),
            },
            lists: self.lists.as_deref().map(grammar::lists).transpose()?,
            why: Why { reason: self.why.clone(), instead: self.instead.clone() },
        };
        let captures = rule.value.iter().chain(&rule.operand).any(|pattern| pattern.capture.is_some());
        if rule.why.reason.is_empty()
            && (needs_reason(&rule.adds) || needs_reason(&rule.becomes) || !self.mark.is_empty())
        {
            Err(format!("the `when` rule that gives `{}{}` needs a `why`", self.adds, self.becomes))
        } else if !rule.value.is_empty() && rule.option.is_empty() {
            Err("a `when` rule has a `value` but no `option`".into())
        } else if rule.adds.is_empty()
            && rule.becomes.is_empty()
            && rule.operands.is_none()
            && rule.destroys.is_empty()
            && rule.input.is_none()
            && matches!(rule.routine, RoutineChange::Stays)
            && rule.lists.is_none()
            && !rule.dry_run
            && !rule.recursive
            && !captures
        {
            Err("a `when` rule does nothing".into())
        } else {
            Ok(rule)
        }
    }
}

impl EntrySource {
    /// Whether it has only the keys that [`EntrySource::including`] takes over.
    pub fn is_shareable(&self) -> bool {
        self.does.is_empty()
            && self.destroys.is_empty()
            && self.operands.is_none()
            && self.style.is_none()
            && !self.any_option
    }

    /// Its own options come first, so they win over an included option of the same name.
    pub fn including(mut self, shared: &EntrySource) -> EntrySource {
        self.options.extend([" ", &shared.options]);
        self.global.extend([" ", &shared.global]);
        self.variables.extend([" ", &shared.variables]);
        self.when.splice(..0, shared.when.iter().cloned());
        self
    }

    /// `above` holds the entries of the tool and of each subcommand on the way to this one.
    pub fn compile(
        &self,
        name: &str,
        above: &[Command],
        default: Syntax,
        has_subcommands: bool,
    ) -> Result<Command, String> {
        let inherited = above.last().map_or(default, |parent| parent.syntax);
        let style = |name: &String| Style::from_name(name).ok_or_else(|| unknown("style", name, Style::NAMES));
        let language =
            |name: &String| Language::from_name(name).ok_or_else(|| unknown("language", name, Language::NAMES));
        let variable = |spec: &str| {
            let (name, role) = spec.split_once('=').ok_or_else(|| format!("the variable `{spec}` needs a role"))?;
            Ok::<_, String>((name.to_owned(), grammar::role(role)?))
        };
        let options = [grammar::options(&self.options, false)?, grammar::options(&self.global, true)?].concat();
        let globals = above.iter().flat_map(|command| &command.options).filter(|opt| opt.global);
        let visible: Vec<&Opt> = options.iter().chain(globals).collect();
        let command = Command {
            name: name.to_owned(),
            syntax: Syntax {
                style: self.style.as_ref().map(style).transpose()?.unwrap_or(inherited.style),
                negation: self.negation.unwrap_or(inherited.negation),
                help: self.help.unwrap_or(inherited.help),
                options_first: self.options_first,
                bundle: self.bundle,
                any_option: self.any_option,
            },
            language: self.language.as_ref().map(language).transpose()?,
            does: grammar::deeds(&self.does)?,
            destroys: grammar::destroyed(&self.destroys)?,
            why: Why { reason: self.why.clone(), instead: self.instead.clone() },
            operands: self
                .operands
                .as_deref()
                .or((!has_subcommands).then_some("text..."))
                .map(grammar::operands)
                .transpose()?,
            runs: self.runs.clone(),
            when: self.when.iter().map(|rule| rule.compile(&visible)).collect::<Result<_, _>>()?,
            variables: self.variables.split_whitespace().map(variable).collect::<Result<_, _>>()?,
            has_subcommands,
            patterns: Vec::new(),
            remote: self.remote,
            script: self.script,
            extension: self.extension,
            package_scripts: self.package_scripts,
            parent_kind: self.parent.as_deref().map(grammar::parent_kind).transpose()?,
            routine: self.routine.as_deref().map(grammar::routine).transpose()?.flatten(),
            lists: self.lists.as_deref().map(grammar::lists).transpose()?,
            calls: grammar::calls(&self.calls)?,
            database: spaced(&self.database),
            options,
        };
        let is_harmless = |opt: &Opt| opt.values.iter().all(|role| matches!(role, Role::Text | Role::Look));
        if command.why.reason.is_empty() && needs_reason(&command.does) {
            Err(format!("`does = \"{}\"` needs a `why`", self.does))
        } else if self.any_option
            && (!command.options.iter().all(is_harmless)
                || command.when.iter().any(|rule| !rule.option.is_empty() && rule.lists.is_none()))
        {
            Err("`any_option` is only for commands on which no option changes the effects".into())
        } else {
            Ok(command)
        }
    }
}
