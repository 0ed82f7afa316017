//! `gatectl watch`: a live feed of all of the user's gates, and a prompt for each request.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use shimgate_gate::approval::prompt::{Offer, Terminal};
use shimgate_gate::approval::{Answer, Order, Reply, Request};
use shimgate_gate::backend::{Backend, Error};

use super::always;
use super::backends::{self, Backends};
use crate::records::Record;
use crate::{exit, warn};

const TICK: Duration = Duration::from_millis(100);
/// After a prompt vanishes, keys that were meant for it must not answer the next.
const SETTLE: Duration = Duration::from_millis(700);
/// Lines of the feed that are held back while a prompt is open.
const MOST_HELD: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    backends: Backends,
}

/// A backend, and how far its feed has been read.
struct Watched {
    backend: Backend,
    after: Option<u64>,
    trouble: Option<String>,
}

struct Watch {
    backends: Vec<Watched>,
    held: Vec<String>,
    zone: TimeZone,
}

impl Watch {
    /// Says that an operator is here, takes in the feeds, and gives each waiting request's backend and id.
    fn look(&mut self) -> Vec<(usize, String)> {
        let mut waiting = Vec::new();
        for (index, watched) in self.backends.iter_mut().enumerate() {
            let seen = watched.backend.send(&Order::Watch { after: watched.after }).and_then(|reply| {
                if let Reply::Feed { lines, next } = reply {
                    let records = lines.iter().filter_map(|line| Record::parse(line.as_bytes()).ok());
                    self.held.extend(records.map(|mut record| {
                        record.time = Some(Timestamp::now());
                        record.line(&self.zone)
                    }));
                    watched.after = Some(next);
                }
                backends::list_one(&watched.backend)
            });
            let trouble = seen.as_ref().err().map(Error::to_string);
            if trouble != watched.trouble {
                self.held.push(shimgate_gate::explain::shown(trouble.as_deref().unwrap_or("reached it again")));
                watched.trouble = trouble;
            }
            let requests = seen.into_iter().flatten().filter(|entry| entry.grant.is_none());
            waiting.extend(requests.map(|entry| (entry.since, index, entry.id)));
        }
        if self.held.len() > MOST_HELD {
            self.held.splice(..self.held.len() - MOST_HELD, ["(earlier lines are only in the log)".into()]);
        }
        waiting.sort();
        waiting.into_iter().map(|(_, index, id)| (index, id)).collect()
    }

    /// False if the operator passed it over.
    fn prompt(&mut self, terminal: &mut Terminal, index: usize, request: &Request) -> Result<bool> {
        let spec = always::own_spec(request);
        let mut is_open = true;
        let offer = if spec.is_some() { Offer::GrantsAndRules } else { Offer::Grants };
        let answer = terminal.decide(request, offer, &mut || {
            is_open = self.look().iter().any(|(_, id)| *id == request.id);
            is_open
        })?;
        let Some(answer) = answer else {
            if !is_open {
                terminal.say(&format!("request {} is no longer waiting\n", request.id))?;
                std::thread::sleep(SETTLE);
            }
            return Ok(!is_open);
        };
        let rules = spec
            .filter(|_| answer == Answer::Always)
            .map(|spec| always::rules(&spec, request).map(|rules| (spec, rules)));
        let given = rules.transpose().map_err(|error| error.context("no rule fits this request")).and_then(|rules| {
            writeln!(io::stdout(), "{}", backends::answer(&self.backends[index].backend, &request.id, answer)?)?;
            rules.map_or(Ok(()), |(spec, rules)| always::write(&spec, &rules))
        });
        given.unwrap_or_else(|error| warn(format!("{error:#}")));
        Ok(true)
    }
}

pub fn run(args: Args) -> Result<u8> {
    let mut terminal = super::terminal()?;
    let backends =
        args.backends.open()?.into_iter().map(|backend| Watched { backend, after: None, trouble: None }).collect();
    let mut watch = Watch { backends, held: Vec::new(), zone: TimeZone::system() };
    let mut skipped = BTreeSet::new();
    watch.look();
    if let Some(trouble) = watch.backends.iter().map(|watched| watched.trouble.clone()).collect::<Option<Vec<_>>>() {
        anyhow::bail!(trouble.join("; "));
    }
    terminal.say("Watching your gates. A call that needs approval now waits for you here. Ctrl-C leaves.\n")?;
    loop {
        let next = watch.look().into_iter().find(|(_, id)| !skipped.contains(id));
        watch.held.drain(..).try_for_each(|line| writeln!(anstream::stdout(), "{line}"))?;
        let Some((index, Ok(request))) =
            next.map(|(index, id)| (index, backends::show(&watch.backends[index].backend, &id)))
        else {
            std::thread::sleep(TICK);
            continue;
        };
        match watch.prompt(&mut terminal, index, &request) {
            Ok(true) => {}
            Ok(false) => drop(skipped.insert(request.id)),
            Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::UnexpectedEof) => {
                return Ok(exit::OK);
            }
            Err(error) => return Err(error),
        }
    }
}
