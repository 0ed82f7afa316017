//! `gatectl watch`: a live feed of all of the user's gates, and a prompt for each request.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use shimgate_control::requests::general::{self, General};
use shimgate_control::requests::{self, News, Waiting, Watcher, always};
use shimgate_control::spec::GateSpec;
use shimgate_engine::Layer;
use shimgate_gate::approval::prompt::{Offer, Terminal};
use shimgate_gate::approval::{Answer, Request};
use shimgate_gate::backend::Backend;
use shimgate_gate::explain::shown;

use super::approval::{self, BackendArgs};
use super::policy::edit;
use crate::ui::alert::Alerts;
use crate::ui::output::warn;
use crate::ui::{exit, printer};

const TICK: Duration = Duration::from_millis(100);
/// After a prompt vanishes, keys that were meant for it must not answer the next.
const SETTLE: Duration = Duration::from_millis(700);
/// How many lines of the feed are held back while a prompt is open.
const MOST_HELD: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    backends: BackendArgs,
}

struct Watch {
    watcher: Watcher,
    held: Vec<String>,
    /// The requests that the operator has passed over.
    skipped: BTreeSet<String>,
    zone: TimeZone,
    alerts: Alerts,
}

impl Watch {
    fn look(&mut self) -> Vec<Waiting> {
        let waiting = self.watcher.look();
        if let Some(alert) = self.alerts.of(&waiting).filter(|_| io::stdout().is_terminal()) {
            let _ = io::stdout().write_all(alert.as_bytes()).and_then(|()| io::stdout().flush());
        }
        self.held.extend(self.watcher.take_news().into_iter().map(|news| match news {
            News::Record(record) => printer::line(&record, &self.zone),
            News::Trouble(trouble) => shown(&trouble),
            News::Recovered => "reached it again".into(),
        }));
        if self.held.len() > MOST_HELD {
            self.held.splice(..self.held.len() - MOST_HELD, ["(earlier lines are only in the log)".into()]);
        }
        waiting
    }

    fn prompt(&mut self, terminal: &mut Terminal, waiting: &Waiting, request: &Request) -> Result<()> {
        let spec = always::editable_spec(request);
        let general = spec.as_ref().and_then(|spec| general::rule(spec, request));
        let words = general.as_ref().map(|general| general.words.clone());
        let offer = if spec.is_some() { Offer::GrantsAndRules(words) } else { Offer::Grants };
        let mut is_open = true;
        let answer = terminal.decide(request, offer, &mut || {
            is_open = self.look().iter().any(|waiting| waiting.id == request.id);
            is_open
        })?;
        match answer {
            Some(answer) => {
                if let Err(error) = give(self.watcher.backend_of(waiting), request, answer, spec, general) {
                    warn(format!("{error:#}"));
                }
            }
            None if is_open => drop(self.skipped.insert(request.id.clone())),
            None => {
                terminal.say(&format!("request {} is no longer waiting\n", request.id))?;
                std::thread::sleep(SETTLE);
            }
        }
        Ok(())
    }
}

/// Gives the answer. For "always", the rules are made before it and written after it.
fn give(
    backend: &Backend,
    request: &Request,
    answer: Answer,
    spec: Option<GateSpec>,
    general: Option<General>,
) -> Result<()> {
    let (rules, spec) = match (&answer, spec, general) {
        (Answer::Always, Some(spec), _) => (always::rules(&spec, request).context("no rule fits this request")?, spec),
        (Answer::AlwaysAlike, Some(spec), Some(general)) => (vec![general.rule], spec),
        _ => return approval::give(backend, &request.id, answer),
    };
    approval::give(backend, &request.id, Answer::Always)?;
    edit::add(&spec.policy_spec, Layer::User, &rules).map(drop)
}

fn is_end_of_input(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::UnexpectedEof)
}

pub fn run(args: Args) -> Result<u8> {
    let mut terminal = approval::terminal()?;
    let watcher = Watcher::start(args.backends.open()?)?;
    let mut watch = Watch {
        watcher,
        held: Vec::new(),
        skipped: BTreeSet::new(),
        zone: TimeZone::system(),
        alerts: Alerts::default(),
    };
    watch.look();
    terminal.say("Watching your gates. A call that needs approval now waits for you here. Ctrl-C leaves.\n")?;
    loop {
        let next = watch.look().into_iter().find(|waiting| !watch.skipped.contains(&waiting.id));
        watch.held.drain(..).try_for_each(|line| writeln!(anstream::stdout(), "{line}"))?;
        if let Some(waiting) = next
            && let Ok(request) = requests::show(watch.watcher.backend_of(&waiting), &waiting.id)
        {
            match watch.prompt(&mut terminal, &waiting, &request) {
                Err(error) if is_end_of_input(&error) => return Ok(exit::OK),
                prompted => prompted?,
            }
        } else {
            std::thread::sleep(TICK);
        }
    }
}
