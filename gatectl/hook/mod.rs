//! `gatectl hook`: an agent's pre-tool hook. It sees each command line before any shell does, and each use of a file tool.

mod config;
mod decide;
mod reply;
mod surroundings;
mod transcript;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::stat::{SFlag, fstat};
use shimgate_compile::{Adapter, Agent};
use shimgate_control::BUILTIN;
use shimgate_control::disk::input;
use shimgate_control::hooks::MOST_BYTES;
use shimgate_control::spec::{GateSpec, PolicyOptions};

use self::decide::{Hook, Verdict};
use self::reply::Reply;
use self::transcript::Transcript;
use crate::commands::options::PolicyArgs;
use crate::ui::exit;

/// What agents give a hook unless their settings say otherwise.
const USUAL_TIME: Duration = Duration::from_secs(60);
/// What the adapters give the hook of a run.
const ATTACHED_TIME: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    /// claude, codex, gemini, copilot, qwen, opencode, pi, cline, crush, droid, cursor, vscode, goose, kiro or windsurf
    #[arg(value_name = "AGENT")]
    name: String,
    /// Print the config to add. It is also printed when standard input is a terminal or /dev/null
    #[arg(long)]
    print_config: bool,
    /// Merge that config into the agent's own file
    #[arg(long, conflicts_with = "print_config")]
    install: bool,
    /// Take back what --install added
    #[arg(long, conflicts_with_all = ["print_config", "install"])]
    uninstall: bool,
    #[command(flatten)]
    options: PolicyArgs,
}

/// What a hook judges by, unless it has a supervisor.
pub enum Authority {
    /// A run has attached it, for the gate in this directory.
    Gate(PathBuf),
    /// It is in the agent's settings, with these options.
    Options(PolicyOptions),
}

pub fn run(mut args: Args) -> Result<u8> {
    // A name that is spelled as its adapter's spares a look at every profile.
    let (agent, adapter) = match Adapter::of(BUILTIN, &args.name) {
        Some(adapter) => (args.name, adapter),
        None => {
            let agent = Agent::named(BUILTIN, &args.name).map_err(exit::usage)?.name;
            let missing = || exit::usage(format!("{agent} has no such hook; use `gatectl run`"));
            (agent.clone(), Adapter::of(BUILTIN, &agent).ok_or_else(missing)?)
        }
    };
    if args.install {
        return config::install(&agent, &args.options);
    } else if args.uninstall {
        return config::uninstall(&agent, &args.options);
    } else if args.print_config || is_input_a_device() {
        return config::print(&agent, &args.options);
    }
    args.options.agent = Some(agent.clone());
    serve(&agent, &adapter, Authority::Options(args.options.into()), USUAL_TIME)
}

/// Acts as the hook of the gate that holds the link `program`. The default `agent` is the gate's own.
pub fn run_attached(program: &Path, agent: Option<String>) -> ! {
    let gate = program.parent().unwrap_or(program).to_owned();
    let found = agent.map_or_else(|| agent_of(&gate), Ok).and_then(|agent| {
        let adapter = Adapter::of(BUILTIN, &agent).with_context(|| format!("{agent} has no hook"))?;
        Ok((agent, adapter))
    });
    match found {
        Ok((agent, adapter)) => serve(&agent, &adapter, Authority::Gate(gate), ATTACHED_TIME),
        Err(error) => Reply::begin(Default::default(), USUAL_TIME).fail(format!("{error:#}")),
    }
}

fn agent_of(gate: &Path) -> Result<String> {
    GateSpec::read(gate)?.policy_spec.agent.context("this gate has no agent")
}

fn is_input_a_device() -> bool {
    fstat(io::stdin()).is_ok_and(|input| SFlag::from_bits_truncate(input.st_mode) & SFlag::S_IFMT == SFlag::S_IFCHR)
}

/// The agent gives the hook `time`, unless its adapter says otherwise.
fn serve(agent: &str, adapter: &Adapter, authority: Authority, time: Duration) -> ! {
    let time = adapter.seconds.map_or(time, |seconds| Duration::from_secs(seconds.into()));
    let reply = Reply::begin(adapter.reply.clone(), time);
    // All that can take time happens in here, under the deadline.
    let answer = || {
        let transcript: &'static Transcript = Box::leak(Box::new(Transcript::new()?));
        reply.keep_deadline(transcript).context("cannot start the hook's timer")?;
        let payload = input::whole("-".as_ref(), MOST_BYTES)?;
        Hook { agent, adapter, authority, reply, transcript }.decide(&payload)
    };
    match answer() {
        Ok(Verdict::Allow) => reply.allow(),
        Ok(Verdict::Refer(reason)) => reply.ask(&reason),
        Ok(Verdict::Deny(reason)) => reply.deny(&reason),
        Err(error) => reply.fail(format!("{error:#}")),
    }
}
