//! The operator's binary: sets gates up, manages policy, takes approvals and verifies logs.
#![no_main]

mod commands;
mod console;
mod daemon;
mod help;
mod hook;
mod mcp;
mod ui;

use std::borrow::Cow;
use std::ffi::{CStr, OsStr};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use clap::Parser;
use shimgate_control::gates::registry;
use shimgate_engine::is_operator_verb;
use shimgate_engine::policy::hook::PROGRAM as HOOK_PROGRAM;
use shimgate_engine::text::{deceives, printable};

use crate::commands::{
    adb_gate, approval, catalog, check, doctor, exec, follow, init, keygen, log, manual, plan, policy, quote, run,
    summary, undo, verify, watch,
};
use crate::ui::exit;
use crate::ui::output::warn;

/// Judges each command that an AI agent runs by what it will do, and logs it to a hash chain.
#[derive(Parser)]
#[command(name = "gatectl", version, max_term_width = 120)]
enum Command {
    /// Start an agent, or your shell, inside a gate
    Run(run::Args),
    /// Make a lasting gate, whose `bin` directory goes on PATH
    Init(init::Args),
    /// Recompile the policy of gates, and link newly installed tools
    Sync(init::SyncArgs),
    /// Prove by harmless calls what a gate stops, and check its files
    Doctor(doctor::Args),
    /// Explain the decision that a command would get, without running it
    Check(check::Args),
    /// Write, test and inspect policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Follow all of your gates, and answer their requests as they come
    Watch(watch::Args),
    /// The full-screen view: requests, the feed of all gates, grants and undo
    Console(console::Args),
    /// List the requests that wait for approval
    Pending(approval::ListArgs),
    /// Look at a request, and approve it
    Approve(approval::ApproveArgs),
    /// Turn a request down, with a note for the agent
    Reject(approval::RejectArgs),
    /// List the approvals that can still be used
    Grants(approval::ListArgs),
    /// Take an approval back
    Revoke(approval::RevokeArgs),
    /// List what commands deleted or overwrote, and put it back
    Undo(undo::Args),
    /// Say what an agent did in one run
    Summary(summary::Args),
    /// List the latest runs
    Runs(summary::RunsArgs),
    /// Hold the key, the log and the approvals under a separate account
    Serve(daemon::Args),
    /// Check that an audit log is whole and unchanged
    Verify(verify::Args),
    /// Print, filter or follow an audit log
    Log(log::Args),
    /// Write an audit log's report, as one HTML page
    Report(log::report::Args),
    /// Make a key for sealing the audit log
    Keygen(keygen::Args),
    /// Judge and run one command string, with no shell
    Exec(exec::Args),
    /// Judge a JSON plan as a whole, and then run it
    Plan(plan::Args),
    /// Serve commands and plans over MCP, on standard input and output
    Mcp(mcp::Args),
    /// Act as an agent's pre-tool hook, or print the config for that
    Hook(hook::Args),
    /// Stand in front of an adb server, and judge each request of its clients
    AdbGate(adb_gate::Args),
    /// Quote words so that they reach a device's shell intact
    Quote(quote::Args),
    /// List the catalog's tools, or test catalog entries
    #[command(subcommand)]
    Catalog(catalog::Command),
    /// Print a shell's completion script
    Completions(manual::CompletionArgs),
    /// Write the man pages
    Man(manual::ManArgs),
    #[command(hide = true)]
    FollowPath(follow::Args),
}

fn dispatch(command: Command) -> Result<u8> {
    match command {
        Command::Run(args) => Ok(run::run(args)),
        Command::Init(args) => init::run(args),
        Command::Sync(args) => init::sync(args),
        Command::Check(args) => check::run(args),
        Command::Policy(command) => policy::run(command),
        Command::Doctor(args) => doctor::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Console(args) => console::run(args),
        Command::Summary(args) => summary::run(args),
        Command::Runs(args) => summary::runs(args),
        Command::Pending(args) => approval::pending(args),
        Command::Approve(args) => approval::approve(args),
        Command::Reject(args) => approval::reject(args),
        Command::Grants(args) => approval::grants(args),
        Command::Revoke(args) => approval::revoke(args),
        Command::Undo(args) => undo::run(args),
        Command::Serve(args) => daemon::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Log(args) => log::run(args),
        Command::Report(args) => log::report::run(args),
        Command::Exec(args) => exec::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Mcp(args) => mcp::run(args),
        Command::Hook(args) => hook::run(args),
        Command::Completions(args) => manual::completions(args),
        Command::Man(args) => manual::man(args),
        Command::Keygen(args) => keygen::run(args),
        Command::AdbGate(args) => adb_gate::run(args),
        Command::Quote(args) => quote::run(args),
        Command::Catalog(command) => catalog::run(command),
        Command::FollowPath(args) => follow::run(args),
    }
}

shimgate_gate::c_main!(start);

fn start(arguments: &[&CStr]) -> u8 {
    shimgate_undo::use_all_cores();
    let arguments: Vec<&OsStr> = arguments.iter().map(|argument| OsStr::from_bytes(argument.to_bytes())).collect();
    let words: Vec<_> = arguments.iter().skip(1).map(|word| word.to_string_lossy()).collect();
    if let Some(program) = arguments.first().map(Path::new).filter(|program| program.ends_with(HOOK_PROGRAM)) {
        hook::run_attached(program, words.first().map(Cow::to_string));
    }
    let status = match Command::try_parse_from(&arguments) {
        Err(error) => {
            // Only a call that prints help pays for putting it together.
            let error = help::command().try_get_matches_from(&arguments).err().unwrap_or(error);
            print_usage(&error, &words);
            if error.use_stderr() { exit::USAGE } else { exit::OK }
        }
        // The floor stops these calls at the link. This also stops the ones made by path.
        Ok(_) if is_operator_verb(&words) && registry::is_inside_one() => {
            warn(format!(
                "`gatectl {}` is for the operator, and this is inside a gate; ask the user to run it",
                words[0]
            ));
            exit::DENIED
        }
        Ok(command) => dispatch(command).unwrap_or_else(|error| {
            warn(format!("{error:#}"));
            exit::of_error(&error)
        }),
    };
    if io::stdout().flush().is_ok() { status } else { exit::FAILED }
}

/// clap quotes the words that it turns down.
fn print_usage(error: &clap::Error, words: &[Cow<str>]) {
    if error.use_stderr() && words.iter().any(|word| word.contains(deceives)) {
        let _ = error.render().to_string().lines().try_for_each(|line| writeln!(io::stderr(), "{}", printable(line)));
    } else {
        let _ = error.print();
    }
}
