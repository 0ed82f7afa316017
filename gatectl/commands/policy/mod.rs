//! `gatectl policy`: writing, checking and inspecting policy files.

pub mod edit;
mod inspect;
mod suggest;
mod test;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use shimgate_control::gates::registry;
use shimgate_control::policy;
use shimgate_control::spec::{PROJECT_FILE, PolicySpec};
use shimgate_gate::to_path;

use super::init;
use super::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::say;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a commented template to start from
    Init(InitArgs),
    /// Check policy files for errors, and for rules that can have no effect
    Lint(inspect::LintArgs),
    /// Judge a file of commands against the outcomes that it expects
    Test(test::Args),
    /// Print the resolved policy, and where each value comes from
    Show(inspect::ShowArgs),
    /// Let the project's .shimgate.toml, as it is now, loosen the policy too
    Trust(TrustArgs),
    /// Add a rule that allows a command or an effect, and sync the gates
    Allow(edit::Args),
    /// Add a rule that denies a command or an effect, and sync the gates
    Deny(edit::Args),
    /// Print the narrowest rules that would have let a log's stopped calls through
    Suggest(suggest::Args),
    /// Print the JSON Schema of policy files, for editors
    Schema,
}

#[derive(clap::Args)]
pub struct InitArgs {
    /// The file to make, or `-` to print it [default: the user layer's]
    file: Option<PathBuf>,
    /// Make the project's .shimgate.toml
    #[arg(long, conflicts_with = "file")]
    project: bool,
    #[command(flatten)]
    options: PolicyArgs,
}

#[derive(clap::Args)]
pub struct TrustArgs {
    /// The project's file, or its directory [default: the workspace's]
    path: Option<PathBuf>,
    /// Stop trusting it
    #[arg(long)]
    revoke: bool,
    #[command(flatten)]
    options: PolicyArgs,
}

pub fn run(command: Command) -> Result<u8> {
    match command {
        Command::Init(args) => write_template(args),
        Command::Lint(args) => inspect::lint(args),
        Command::Test(args) => test::run(args),
        Command::Show(args) => inspect::show(args),
        Command::Trust(args) => change_trust(args),
        Command::Allow(args) => edit::run("allow", args),
        Command::Deny(args) => edit::run("deny", args),
        Command::Suggest(args) => suggest::run(args),
        Command::Schema => Ok(write!(io::stdout(), "{}", shimgate_compile::json_schema()).map(|()| exit::OK)?),
    }
}

fn write_template(args: InitArgs) -> Result<u8> {
    let policy_spec = args.options.policy_spec()?;
    let path = args.file.unwrap_or_else(|| {
        to_path(&if args.project { policy_spec.project_policy() } else { policy_spec.user_policy() })
    });
    let text = policy::template(args.options.preset.as_deref());
    if path.as_os_str() == "-" {
        write!(io::stdout(), "{text}")?;
        return Ok(exit::OK);
    }
    policy::create(&policy_spec.homes, &path, &text)?;
    say(format!("wrote {}", path.display()))?;
    Ok(exit::OK)
}

fn change_trust(mut args: TrustArgs) -> Result<u8> {
    if let Some(path) = args.path {
        let is_project_file = path.file_name().is_some_and(|name| name == PROJECT_FILE);
        args.options.workspace = vec![if is_project_file { path.with_file_name(".") } else { path }];
    }
    let policy_spec = args.options.policy_spec()?;
    let path = policy_spec.project_policy();
    if args.revoke {
        policy::distrust_project(&policy_spec)?;
        say(format!("{path} is not trusted"))?;
    } else {
        let loosening = policy::trust_project(&policy_spec)?;
        say(format!("trusted {path} as it is now"))?;
        inspect::print_origins(&loosening, "")?;
    }
    sync_users_of(&policy_spec, &path)
}

/// Syncs each gate that has the file at `path` as a layer.
fn sync_users_of(policy_spec: &PolicySpec, path: &str) -> Result<u8> {
    init::sync_each(&registry::users_of(&policy_spec.homes, path))
}
