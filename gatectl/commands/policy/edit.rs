//! `gatectl policy allow` and `deny`: one more rule at the end of a file, with the rest left as it is.

use std::io::{self, Write};

use anyhow::Result;
use shimgate_control::policy::edit::{self, Edit};
use shimgate_control::spec::PolicySpec;
use shimgate_engine::{Effect, Layer, Routine, text};
use toml_edit::{Array, Table, value};

use crate::commands::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::{say, warn};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true).args(["command", "effect", "routine", "backed_up"]))]
pub struct Args {
    /// An effect, such as device.erase, in place of a command
    #[arg(long, value_name = "NAME")]
    effect: Option<String>,
    /// A kind of everyday call, in place of a command
    #[arg(long, value_name = "NAME", value_parser = clap::builder::PossibleValuesParser::new(Routine::NAMES))]
    routine: Option<String>,
    /// Discards in the workspace that are backed up in full, in place of a command
    #[arg(long)]
    backed_up: bool,
    /// Only on devices whose serial matches
    #[arg(long, value_name = "PATTERN")]
    device: Option<String>,
    /// Only for apps whose package matches
    #[arg(long, value_name = "PATTERN")]
    package: Option<String>,
    /// The rule's name in messages and in the log
    #[arg(long)]
    name: Option<String>,
    /// Why the rule exists
    #[arg(long, value_name = "TEXT")]
    because: Option<String>,
    /// Edit the project's .shimgate.toml, not the user layer
    #[arg(long)]
    project: bool,
    /// The command, as one quoted string or after `--`; `*` and `?` are wildcards
    command: Vec<String>,
    #[command(flatten)]
    options: PolicyArgs,
}

pub fn run(verb: &str, args: Args) -> Result<u8> {
    let command = match &args.command[..] {
        [] => None,
        [line] => Some(line.clone()),
        words => Some(text::quote_all(words)),
    };
    let effect_key = format!("{verb}_effect");
    let fields = [
        ("name", args.name),
        (verb, command),
        (&effect_key, args.effect.or(args.backed_up.then(|| Effect::Discard.name().to_owned()))),
        ("device", args.device),
        ("package", args.package),
        ("because", args.because),
    ];
    let mut rule = edit::rule(fields);
    if args.backed_up {
        rule["backed_up"] = value(true);
    }
    if let Some(routine) = args.routine.as_deref().and_then(Routine::from_name) {
        rule[&effect_key] = value(Array::from_iter(routine.effects().iter().map(|effect| effect.name())));
        rule["routine"] = value(routine.name());
    }
    add(&args.options.policy_spec()?, if args.project { Layer::Project } else { Layer::User }, &[rule])
}

/// Adds `rules` to the file of `layer`, if the policy then compiles, and syncs the gates that use it.
pub fn add(policy_spec: &PolicySpec, layer: Layer, rules: &[Table]) -> Result<u8> {
    let Edit { path, is_changed, warnings } = edit::add(policy_spec, layer, rules)?;
    if !is_changed {
        say(format!("{path} has this rule already"))?;
        return Ok(exit::OK);
    }
    warnings.iter().for_each(warn);
    say(format!("added to {path}:"))?;
    writeln!(io::stdout(), "{}", rules.iter().map(edit::render).collect::<Vec<_>>().join("\n"))?;
    super::sync_users_of(policy_spec, &path)
}
