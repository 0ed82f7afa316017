//! `gatectl summary` and `gatectl runs`: what an agent did, without the calls that its commands started.

use std::io::{self, Write};
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;
use shimgate_control::logs::{Chain, chains};
use shimgate_control::summary::{self, Command, Kind, RunSummary, Runs};
use shimgate_control::undo::in_words;
use shimgate_engine::text::{clip, printable, quote};
use shimgate_gate::{Text, explain};
use shimgate_undo::count;

use crate::ui::output::{print_json, say, warn};
use crate::ui::{exit, times};

/// A list is cut after this many. `--json` has all.
const MOST_LISTED: usize = 20;
const BRIEF_CHARACTERS: usize = 70;

#[derive(clap::Args)]
pub struct Source {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The log [default: your own]
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Args {
    /// The start of its id, as `gatectl runs` lists it [default: the latest]
    run: Option<String>,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
pub struct RunsArgs {
    /// How many, from the latest back
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    last: usize,
    #[command(flatten)]
    source: Source,
}

impl Source {
    fn chain(&self) -> Result<Chain> {
        let found = chains::find_one(self.audit_log.clone(), false);
        Ok(found.context("no run was found; `gatectl run` starts one")?.1)
    }
}

pub fn run(args: Args) -> Result<u8> {
    let chain = args.source.chain()?;
    let summary = summary::of_run(chain, args.run.as_deref().filter(|run| *run != "last"), &warn)?;
    if args.source.json {
        print_json(&summary)?;
    } else {
        write(&mut anstream::AutoStream::auto(io::stdout().lock()), &summary)?;
    }
    Ok(exit::OK)
}

pub fn runs(args: RunsArgs) -> Result<u8> {
    let chain = args.source.chain()?;
    let runs = Runs::last(chain, args.last, &warn)?;
    for run in &runs {
        if args.source.json {
            print_json(&json!({
                "run": run.run, "argv": run.argv, "agent": run.agent, "level": run.level, "preset": run.preset,
                "workspace": run.workspace, "started": run.started, "last_seen": run.last_seen,
                "commands": run.commands.len(), "stopped": stopped(run), "approved": run.approvals.len(),
            }))?;
        } else {
            let program = brief(&explain::command(&run.argv));
            say(format!(
                "{}  {}  {program}  # {}{}",
                short_id(run),
                local(run.started, "%F %R"),
                tally(run),
                place(run)
            ))?;
        }
    }
    if runs.is_empty() && args.last > 0 && !args.source.json {
        say("the log holds no run")?;
    }
    Ok(exit::OK)
}

/// The last words of `gatectl run`. A program that gave no commands gets none.
pub fn say_briefly(log: PathBuf, run: &str) -> Result<()> {
    let (_, chain) = chains::find_one(Some(log), false)?;
    let summary = summary::of_run(chain, Some(run), &drop)?;
    let is_itself = |command: &Command| command.calls == 0 && *command.text == explain::command(&summary.argv);
    if summary.agent.is_none() && summary.undo.is_empty() && summary.commands.iter().all(is_itself) {
        return Ok(());
    }
    warn(format!("{}; `gatectl summary {}` shows them", tally(&summary), short_id(&summary)));
    if !summary.files.is_empty() || !summary.undo.is_empty() {
        let undoable = if summary.undo.is_empty() {
            String::new()
        } else {
            format!("; `gatectl undo` has {}", count(summary.undo.len(), "backup"))
        };
        warn(format!("{} changed{undoable}", count(summary.files.len(), "file")));
    }
    if let [first, others @ ..] = &summary.published[..] {
        let more = if others.is_empty() { String::new() } else { format!(", and {} more", others.len()) };
        warn(format!("published: {}{more}", brief(&first.text)));
    }
    Ok(())
}

fn brief(text: &str) -> String {
    clip(&printable(text), BRIEF_CHARACTERS).into_owned()
}

/// A run's own id is random, and a hook's session has whatever the agent calls it.
fn short_id(run: &RunSummary) -> &str {
    run.run.get(..8).filter(|_| run.level.is_some()).unwrap_or(&run.run)
}

fn local(time: Option<Timestamp>, form: &str) -> String {
    time.map_or(String::new(), |time| time.to_zoned_datetime(TimeZone::system()).strftime(form).to_string())
}

fn place(run: &RunSummary) -> String {
    run.workspace.as_deref().map_or(String::new(), |workspace| format!(", in {}", quote(workspace)))
}

fn stopped(run: &RunSummary) -> usize {
    run.commands.iter().filter(|command| !command.stopped.is_empty()).count()
}

/// `12 commands, 3 edits, 1 stopped`.
pub fn tally(run: &RunSummary) -> String {
    let of_kind = |kind| run.commands.iter().filter(|command| command.kind == kind).count();
    let failed = run.commands.iter().filter(|command| command.has_failed() && command.stopped.is_empty()).count();
    let mut parts = vec![count(of_kind(Kind::Command), "command")];
    parts.extend(
        [(Kind::Edit, "edit"), (Kind::Tool, "tool call")]
            .into_iter()
            .filter(|(kind, _)| of_kind(*kind) > 0)
            .map(|(kind, noun)| count(of_kind(kind), noun)),
    );
    let others = [(failed, "failed"), (stopped(run), "stopped"), (run.approvals.len(), "approved")];
    parts.extend(others.into_iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}")));
    parts.join(", ")
}

/// How it went, in a word or two.
pub fn ending(command: &Command) -> String {
    match (command.status, command.signal) {
        _ if command.outcome != "exec" => printable(&command.outcome),
        (Some(0), _) => "ok".into(),
        (Some(status), _) => format!("exit {status}"),
        (None, Some(signal)) => format!("signal {signal}"),
        (None, None) if command.kind == Kind::Edit => "edit".into(),
        (None, None) => "ran".into(),
    }
}

pub fn duration(command: &Command) -> String {
    match command.duration_ms {
        None => String::new(),
        Some(milliseconds @ ..1000) => format!("{milliseconds} ms"),
        Some(milliseconds @ ..120_000) => format!("{:.1} s", milliseconds as f64 / 1e3),
        Some(milliseconds) => format!("{} min", milliseconds / 60_000),
    }
}

/// The lines that go under a command.
pub fn remarks(command: &Command) -> Vec<String> {
    let remark = |stopped: &summary::Stopped| {
        let request = stopped.request.as_deref().map_or(String::new(), |request| format!(" (request {request})"));
        let call = if stopped.text == command.text {
            String::new()
        } else {
            format!("{}: {}: ", stopped.outcome, brief(&stopped.text))
        };
        explain::shown(&format!("{call}{}{request}", &*stopped.why))
    };
    let mut remarks = Vec::from_iter(command.stopped.iter().map(remark));
    remarks.dedup();
    remarks.truncate(MOST_LISTED);
    if !command.hosts.is_empty() {
        let hosts = Vec::from_iter(command.hosts.iter().map(|host| &**host));
        remarks.push(explain::shown(&format!("connected to {}", hosts.join(", "))));
    }
    remarks
}

/// The lists that follow the commands, each with its heading. They are ready for a terminal.
pub fn sections(run: &RunSummary) -> Vec<(&'static str, Vec<String>)> {
    let inside = format!("{}/", run.workspace.as_deref().unwrap_or_default());
    let file = |path: &Text| quote(path.strip_prefix(&inside).filter(|_| inside.len() > 1).unwrap_or(path));
    let undoable = |undo: &summary::Undoable| {
        format!(
            "{}  {}  ({})",
            brief(&undo.backup),
            brief(undo.command.as_deref().unwrap_or("[between commands]")),
            in_words(&undo.totals)
        )
    };
    let published = |published: &summary::Published| {
        let target = published.target.as_deref().map_or(String::new(), |target| format!(": {target}"));
        explain::shown(&format!("{}  ({}{target})", &*published.text, published.effect))
    };
    let approval = |approval: &summary::Approval| {
        let request = approval.request.as_deref().map_or(String::new(), |request| format!(", request {request}"));
        explain::shown(&format!("{}  (by {}{request})", brief(&approval.text), &*approval.by))
    };
    let mut sections = vec![
        ("Files changed", run.files.iter().map(file).collect()),
        ("Can be undone", run.undo.iter().map(undoable).collect()),
        ("Published", run.published.iter().map(published).collect()),
        ("Hosts", run.hosts.iter().map(|host| quote(host)).collect()),
        ("Devices", run.devices.iter().map(|serial| quote(serial)).collect()),
        ("Approved", Vec::from_iter(run.approvals.iter().map(approval))),
    ];
    sections.retain(|(_, lines)| !lines.is_empty());
    for (_, lines) in sections.iter_mut().filter(|(_, lines)| lines.len() > MOST_LISTED) {
        let more = format!("and {} more", lines.len() - MOST_LISTED);
        lines.splice(MOST_LISTED.., [more]);
    }
    sections
}

fn write(out: &mut impl Write, run: &RunSummary) -> io::Result<()> {
    let bold = Style::new().bold();
    let dim = Style::new().dimmed();
    writeln!(out, "{bold}Run {}: {}{bold:#}", printable(short_id(run)), explain::command(&run.argv))?;
    let gate = run
        .level
        .as_deref()
        .zip(run.preset.as_deref())
        .map_or(String::new(), |(level, preset)| format!(", level {level}, preset {preset}"));
    let age = run.last_seen.map_or(String::new(), |time| format!(", last seen {} ago", times::distance(time)));
    writeln!(out, "{}", printable(&format!("{}{age}{}{gate}", local(run.started, "%F %T"), place(run))))?;
    if !run.commands.is_empty() {
        writeln!(out)?;
    }
    for command in &run.commands {
        let style = match () {
            () if !command.stopped.is_empty() => AnsiColor::Red.on_default(),
            () if command.has_failed() => AnsiColor::Yellow.on_default(),
            () => Style::new(),
        };
        let text = Vec::from_iter(command.text.trim_end().split('\n').map(printable)).join(&format!("\n{:28}> ", ""));
        writeln!(
            out,
            "{}  {style}{:10}{style:#} {:>7}  {text}",
            local(command.time, "%T"),
            ending(command),
            duration(command)
        )?;
        remarks(command).iter().try_for_each(|remark| writeln!(out, "{dim}{:28}# {remark}{dim:#}", ""))?;
    }
    for (heading, lines) in sections(run) {
        writeln!(out, "\n{bold}{heading}{bold:#}")?;
        lines.iter().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    let nested = run.commands.iter().map(|command| command.calls).sum();
    let folded = [(nested, "nested call"), (run.housekeeping, "housekeeping call"), (run.reads, "read")];
    let folded =
        Vec::from_iter(folded.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)));
    let folded = if folded.is_empty() { String::new() } else { format!(" Folded away: {}.", folded.join(", ")) };
    writeln!(out, "\n{}.{folded}", tally(run))
}
