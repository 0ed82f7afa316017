//! `gatectl check`: the decision that a call would get. It runs, contacts and logs nothing.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use shimgate_compile::Builtin;
use shimgate_control::disk::input::Lines;
use shimgate_control::gates::registry;
use shimgate_control::spec::untrusted_warning;
use shimgate_control::{BUILD, BUILTIN, BadInput, runs};
use shimgate_engine::table::Table;
use shimgate_engine::{Action, Call, Decision, Entrance, Origin, Rulebook, ToolUse, Verb, text};
use shimgate_gate::explain::{self, shown};
use shimgate_gate::undo::foresee;
use shimgate_gate::{Gate, Machine, to_text};

use crate::commands::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::{warn, write_json};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true).args(["argv", "line", "batch", "connect"]))]
pub struct Args {
    /// Print the decision as one JSON object
    #[arg(long)]
    json: bool,
    /// Judge shell text, with its pipes and redirections
    #[arg(long, value_name = "SHELL TEXT", allow_hyphen_values = true)]
    line: Option<OsString>,
    /// Judge JSON Lines of {"argv":[…]}, {"line":"…"} or {"file":"…","access":"read"}, and print one object for each; `-` is standard input
    #[arg(long, value_name = "FILE")]
    batch: Option<PathBuf>,
    /// Judge a connection that allowed code makes under --confine-network: to HOST, HOST:PORT or a socket's path
    #[arg(long, value_name = "WHERE")]
    connect: Option<String>,
    /// With --connect: a name or an address that the host resolves to; may repeat, with the address last
    #[arg(long, value_name = "HOST", requires = "connect")]
    resolves_to: Vec<String>,
    /// Judge by the snapshot of this gate [default: the gate that this runs in, if no gate option is given]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["catalog", "PolicyArgs"])]
    gate: Option<PathBuf>,
    /// Use this `policies` directory in place of the built-in one, to try catalog entries
    #[arg(long, value_name = "DIR")]
    catalog: Option<PathBuf>,
    /// Who issues the call: the agent itself, or a program that it has started
    #[arg(long, value_parser = ["agent", "program"], default_value = "agent")]
    origin: String,
    /// The command and its arguments
    #[arg(trailing_var_arg = true)]
    argv: Vec<OsString>,
    #[command(flatten)]
    options: PolicyArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let is_bare = args.options == PolicyArgs::default() && args.catalog.is_none();
    let enclosing = if is_bare { registry::enclosing() } else { None };
    if let Some(dir) = args.gate.clone().or(enclosing) {
        return check(&Gate::open(&dir, BUILD)?.rulebook()?, &args);
    }
    let trial = args.catalog.as_deref().map(Builtin::compile).transpose()?;
    let catalog = trial.as_ref().map_or(BUILTIN, |trial| Table(&trial.table));
    let compiled = args.options.policy_spec()?.compile(catalog, None)?;
    let status = check(&compiled.open(catalog)?, &args)?;
    if status != exit::OK && !args.json {
        untrusted_warning(&compiled).iter().for_each(warn);
    }
    Ok(status)
}

fn check(book: &Rulebook, args: &Args) -> Result<u8> {
    let cwd = Machine.cwd();
    let origin = if args.origin == "program" { Origin::Program } else { Origin::Agent };
    if let Some(path) = &args.batch {
        return batch(book, cwd.as_deref(), origin, path);
    }
    let line = args.line.as_ref().map(to_text);
    let connection = args.connect.as_deref().map(|to| runs::connection(book, to, &args.resolves_to)).transpose()?;
    let argv = connection.as_ref().map_or_else(|| args.argv.iter().map(to_text).collect(), |own| own.words.clone());
    let action = match (&line, &connection) {
        (Some(line), _) => Action::Shell(line),
        (_, Some(connection)) => Action::Connect(connection),
        (None, None) => Action::Exec(&argv),
    };
    let decision = foresee(book, &Machine, Call { origin, ..Call::new(action, cwd.as_deref(), Entrance::Link) })?;
    let mut out = io::stdout().lock();
    if args.json {
        write_json(&mut out, &decision)?;
    } else {
        describe(&mut out, &line.map_or_else(|| explain::command(&argv), |line| shown(&line)), &decision)?;
    }
    Ok(exit::of(decision.level))
}

fn describe(out: &mut impl Write, command: &str, decision: &Decision) -> io::Result<()> {
    writeln!(out, "{}: {command}", explain::outcome(decision.level))?;
    if let Some(level) = decision.observed {
        writeln!(out, "  observed: without observe-only mode: {}", explain::outcome(level))?;
    }
    write!(out, "{}", explain::reasons(decision))?;
    for (index, view) in decision.effects().iter().enumerate() {
        let target = view.target.as_deref().map_or(String::new(), |target| format!(" {}", shown(target)));
        let more = view.more.map_or(String::new(), |more| format!(" and {more} more"));
        let why = if view.why == view.effect.meaning() { String::new() } else { format!(" ({})", shown(view.why)) };
        writeln!(out, "  {:9} {}{target}{more}{why}", if index == 0 { "effects:" } else { "" }, view.effect)?;
    }
    if let [first, more @ ..] = &decision.backup[..] {
        let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
        writeln!(out, "  backup:   {}{more}", shown(first))?;
    }
    if let Some(device) = &decision.device {
        writeln!(out, "  device:   {}", shown(&device.string))?;
    }
    if let Some(argv) = &decision.rewritten {
        writeln!(out, "  runs as:  {}", explain::command(argv))?;
    }
    let caveat =
        if decision.understood { "" } else { ", but part of the command is unknown or unread, and so unassessed" };
    writeln!(out, "  risk:     {} of 100{caveat}", decision.risk)
}

/// One line of a batch.
enum Row {
    Argv(Vec<String>),
    Line(String),
    File(ToolUse),
}

/// What a row does to its file.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum FileAccess {
    Read,
    List,
    Search,
    Write,
    Edit,
    Delete,
}

impl FileAccess {
    fn verb(self) -> Verb {
        match self {
            FileAccess::Read => Verb::Read,
            FileAccess::List => Verb::List,
            FileAccess::Search => Verb::Search,
            FileAccess::Write | FileAccess::Edit => Verb::Write,
            FileAccess::Delete => Verb::Delete,
        }
    }
}

impl Row {
    fn read(json: &[u8], home: &str) -> Result<Row, String> {
        #[derive(Deserialize)]
        #[serde(expecting = "struct Row")]
        struct Fields {
            argv: Option<Vec<String>>,
            line: Option<String>,
            /// Beside `argv` or `line`, these two are the caller's own keys, and may hold anything.
            #[serde(default)]
            file: Value,
            #[serde(default)]
            access: Value,
        }
        let lossless = |text: String| text::from_bytes(text.as_bytes());
        match serde_json::from_slice(json).map_err(|error| error.to_string().replace("line 1 ", ""))? {
            Fields { argv: Some(argv), line: None, .. } if !argv.is_empty() => {
                Ok(Row::Argv(argv.into_iter().map(lossless).collect()))
            }
            Fields { argv: None, line: Some(line), .. } => Ok(Row::Line(lossless(line))),
            Fields { argv: None, line: None, file: Value::String(file), access } if !file.is_empty() => {
                let wrong = |_| "\"file\" needs \"access\": read, list, search, write, edit or delete";
                let verb = FileAccess::deserialize(access).map_err(wrong)?.verb();
                let mut tool_use = ToolUse::known(verb.name());
                let in_home = file.strip_prefix("~/").map(|rest| format!("{home}/{rest}"));
                tool_use.add(verb, lossless(in_home.unwrap_or(file)));
                Ok(Row::File(tool_use))
            }
            _ => Err("each line needs either \"argv\", with at least one word, or \"line\", or \"file\"".into()),
        }
    }

    fn action(&self) -> Action<'_> {
        match self {
            Row::Argv(argv) => Action::Exec(argv),
            Row::Line(line) => Action::Shell(line),
            Row::File(tool_use) => Action::Tool(tool_use),
        }
    }
}

fn batch(book: &Rulebook, cwd: Option<&str>, origin: Origin, path: &Path) -> Result<u8> {
    let mut lines = Lines::open(path)?;
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    while let Some(line) = lines.next_line()? {
        if !line.is_empty() {
            let row = Row::read(&line, &book.policy.places.home)
                .map_err(|problem| BadInput::Malformed(format!("{}: {problem}", lines.place())))?;
            write_json(
                &mut out,
                &foresee(book, &Machine, Call { origin, ..Call::new(row.action(), cwd, Entrance::Link) })?,
            )?;
        }
        // A caller may wait for each answer before it sends the next line.
        if lines.is_drained() {
            out.flush()?;
        }
    }
    out.flush()?;
    Ok(exit::OK)
}
