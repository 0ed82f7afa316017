//! The operator's side of approval: `pending`, `approve`, `reject`, `grants` and `revoke`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;
use shimgate_control::requests::{self, Held, Listing};
use shimgate_engine::text::{printable, quote_all};
use shimgate_gate::approval::prompt::{Offer, Terminal};
use shimgate_gate::approval::{Answer, GRANT_SECONDS, Summary, Uses};
use shimgate_gate::backend::Backend;

use crate::ui::exit::{self, Status};
use crate::ui::output::{print_json, say, warn};
use crate::ui::times;

#[derive(clap::Args)]
pub struct BackendArgs {
    /// Only the `gatectl serve` on this socket [default: your own gates, the daemons that they use, and the machine's]
    #[arg(long, value_name = "SOCKET")]
    server: Option<PathBuf>,
}

impl BackendArgs {
    pub fn open(&self) -> Result<Vec<Backend>> {
        requests::backends(self.server.as_deref())
    }
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Print one JSON object for each
    #[arg(long)]
    json: bool,
    /// Show each request with the shell text that its agent wrapped around it
    #[arg(long, conflicts_with = "json")]
    wrapper: bool,
    #[command(flatten)]
    backends: BackendArgs,
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// The request, as the stopped command or `gatectl pending` named it
    id: String,
    /// Allow any number of uses for this long, such as 30m or 2h [default: one use, within 15 minutes]
    #[arg(long = "for", value_name = "TIME", value_parser = times::seconds)]
    seconds: Option<u32>,
    #[command(flatten)]
    backends: BackendArgs,
}

#[derive(clap::Args)]
pub struct RejectArgs {
    /// The request
    #[arg(required_unless_present = "all")]
    id: Option<String>,
    /// Reject every request that is waiting
    #[arg(long)]
    all: bool,
    /// What the agent is told
    #[arg(long, value_name = "TEXT", conflicts_with = "words")]
    note: Option<String>,
    /// The note, as further words
    #[arg(value_name = "NOTE")]
    words: Vec<String>,
    #[command(flatten)]
    backends: BackendArgs,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).args(["id", "all"]))]
pub struct RevokeArgs {
    /// The grant, as `gatectl grants` names it
    id: Option<String>,
    /// Revoke every grant
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    backends: BackendArgs,
}

fn listing(backends: &[Backend]) -> Result<Listing<'_>> {
    let listing = Listing::of(backends)?;
    listing.warnings.iter().for_each(warn);
    Ok(listing)
}

/// Gives the answer, and says so.
pub fn give(backend: &Backend, id: &str, answer: Answer) -> Result<()> {
    let done = match &answer {
        Answer::Once(_) if requests::show(backend, id)?.connection.is_some() => {
            format!("approved {id}, until the run that next makes this connection ends")
        }
        Answer::Once(_) | Answer::Always | Answer::AlwaysAlike => format!("approved {id} for one use"),
        Answer::While(seconds) => format!("approved {id} for {seconds} seconds; `gatectl revoke {id}` ends that"),
        Answer::Reject(_) => format!("rejected {id}"),
    };
    requests::answer(backend, id, answer)?;
    Ok(writeln!(io::stdout(), "{done}")?)
}

pub fn terminal() -> Result<Terminal> {
    let message = "approving needs a person at a terminal, and standard input is not one";
    Ok(Terminal::of_input().ok_or_else(|| Status(exit::DENIED, message.into()))?)
}

pub fn pending(args: ListArgs) -> Result<u8> {
    list(&args, false)
}

pub fn grants(args: ListArgs) -> Result<u8> {
    list(&args, true)
}

fn list(args: &ListArgs, are_grants: bool) -> Result<u8> {
    let backends = args.backends.open()?;
    let mut entries = listing(&backends)?.entries;
    entries.retain(|held| held.summary.grant.is_some() == are_grants);
    for Held { backend, summary } in &entries {
        let Summary { id, command, cwd, confirm, uid, since, until, grant } = summary;
        let [since, until] = [since, until].map(|time| Timestamp::from_millisecond(*time).unwrap_or_default());
        match grant {
            None if args.json => {
                // It may have been answered since it was listed.
                let Ok(request) = requests::show(backend, id) else { continue };
                let mut object = serde_json::to_value(request)?;
                object["id"] = json!(id);
                object["since"] = json!(since);
                print_json(&object)?
            }
            Some(grant) if args.json => print_json(&json!({
                "id": id, "command": command, "cwd": cwd, "uid": uid, "by": grant.by, "uses": grant.uses,
                "since": since, "until": until,
            }))?,
            None => {
                let whole = args.wrapper.then(|| requests::show(backend, id).ok()).flatten();
                let command = whole.map_or(command.clone(), |request| quote_all(&request.argv));
                say(format!("{id}  {confirm:6}  {} ago  {command}  # in {cwd}", times::distance(since)))?
            }
            Some(grant) => {
                let uses = uses_in_words(grant.uses);
                let left = times::distance(until);
                say(format!("{id}  {left} left  {command}  # in {cwd}; {uses}; by {}", grant.by))?;
            }
        }
    }
    if entries.is_empty() && !args.json {
        say(if are_grants { "no grants" } else { "no request is waiting" })?;
    }
    Ok(exit::OK)
}

pub fn uses_in_words(uses: Uses) -> &'static str {
    match uses {
        Uses::Once => "one use",
        Uses::Any => "any number of uses",
        Uses::Inner => "the commands inside it, once each",
    }
}

pub fn approve(args: ApproveArgs) -> Result<u8> {
    let mut terminal = terminal()?;
    let backends = args.backends.open()?;
    let backend = listing(&backends)?.holder(&args.id);
    let request = requests::show(backend, &args.id)?;
    if request.is_typed() && args.seconds.is_some() {
        return Err(exit::usage("a typed approval is for one use, so it takes no --for"));
    }
    let offer = Offer::Only(args.seconds.map_or(Answer::Once(GRANT_SECONDS), Answer::While));
    let Some(answer) = terminal.decide(&request, offer, &mut || true).context("no answer was given")? else {
        return Err(Status(exit::NEEDS_CONFIRMATION, format!("request {} is still waiting", request.id)).into());
    };
    let status = if matches!(answer, Answer::Reject(_)) { exit::NEEDS_CONFIRMATION } else { exit::OK };
    give(backend, &args.id, answer)?;
    Ok(status)
}

pub fn reject(args: RejectArgs) -> Result<u8> {
    let backends = args.backends.open()?;
    let listing = listing(&backends)?;
    if let (Some(id), false) = (&args.id, args.all) {
        give(listing.holder(id), id, Answer::Reject(args.note.unwrap_or(args.words.join(" "))))?;
        return Ok(exit::OK);
    }
    // With no request to name, the first word belongs to the note.
    let note = args.note.unwrap_or(Vec::from_iter(args.id.into_iter().chain(args.words)).join(" "));
    let waiting = Vec::from_iter(listing.entries.iter().filter(|held| held.summary.grant.is_none()));
    let mut status = exit::OK;
    for held in &waiting {
        if let Err(error) = give(held.backend, &held.summary.id, Answer::Reject(note.clone())) {
            warn(format!("{error:#}"));
            status = exit::FAILED;
        }
    }
    if waiting.is_empty() {
        say("no request is waiting")?;
    }
    Ok(status)
}

pub fn revoke(args: RevokeArgs) -> Result<u8> {
    let backends = args.backends.open()?;
    let listing = listing(&backends)?;
    match &args.id {
        Some(id) => revoke_one(listing.holder(id), id)?,
        None => listing.grants().iter().try_for_each(|held| revoke_one(held.backend, &held.summary.id))?,
    }
    Ok(exit::OK)
}

fn revoke_one(backend: &Backend, id: &str) -> Result<()> {
    requests::revoke(backend, id)?;
    Ok(writeln!(io::stdout(), "revoked {}", printable(id))?)
}
