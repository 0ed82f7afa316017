//! `gatectl hook`: an agent's pre-tool hook. It sees the whole command line, before any shell does.

mod config;
mod decide;
mod merge;
mod reply;
mod transcript;

use std::io;

use anyhow::{Context, Result};
use nix::sys::stat::{SFlag, fstat};
use shimgate_compile::{Agent, Hook};
use shimgate_control::BUILTIN;
use shimgate_control::disk::input;

use self::reply::Reply;
use self::transcript::Transcript;
use crate::commands::options::PolicyArgs;
use crate::ui::exit;

const MOST_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// claude, codex or gemini
    #[arg(value_name = "AGENT")]
    name: String,
    /// Print the config to add. It is also printed when standard input is a terminal or /dev/null
    #[arg(long)]
    print_config: bool,
    /// Merge that config into the agent's own file
    #[arg(long, conflicts_with = "print_config")]
    install: bool,
    #[command(flatten)]
    options: PolicyArgs,
}

pub fn run(mut args: Args) -> Result<u8> {
    let agent = Agent::named(BUILTIN, &args.name).map_err(exit::usage)?;
    let Some(hook) = &agent.hook else {
        return Err(exit::usage(format!("{} has no such hook; use `gatectl run`", agent.name)));
    };
    if args.install {
        return config::install(&agent.name, hook, &args.options);
    }
    if args.print_config || is_input_a_device() {
        return config::print(&agent.name, hook, &args.options);
    }
    args.options.agent = Some(agent.name.clone());
    let reply = Reply::begin(&hook.deny);
    match answer(hook, args.options, reply) {
        Ok(None) => reply.allow(),
        Ok(Some(reason)) => reply.deny(&reason),
        Err(error) => reply.fail(format!("{error:#}")),
    }
}

fn is_input_a_device() -> bool {
    fstat(io::stdin()).is_ok_and(|input| SFlag::from_bits_truncate(input.st_mode) & SFlag::S_IFMT == SFlag::S_IFCHR)
}

/// All that can take time happens in here, under the deadline.
fn answer(hook: &Hook, options: PolicyArgs, reply: &'static Reply) -> Result<Option<String>> {
    let transcript: &'static Transcript = Box::leak(Box::new(Transcript::new()?));
    reply.keep_deadline(transcript).context("cannot start the hook's timer")?;
    let payload = input::whole("-".as_ref(), MOST_BYTES)?;
    decide::decide(hook, &payload, options.into(), reply, transcript)
}
