//! Records as they are read back, and what there is to say of each.

use std::ops::Deref;

use jiff::Timestamp;
use serde::Deserialize;
use shimgate_audit::Link;
use shimgate_engine::text::quote_all;
use shimgate_engine::{Effect, path};
use shimgate_gate::Text;
use shimgate_gate::approval::Request;
use shimgate_gate::event::{Answer, Call, CallResult, Event, Kind, Name, Outcome};
use shimgate_gate::explain::{self, shown};

/// An event, and its place in a chain. A line of the operator's feed has no place.
pub struct Record {
    pub seq: u64,
    pub time: Option<Timestamp>,
    /// Whether a key sealed it.
    pub is_keyed: bool,
    mac: String,
    pub event: Event<'static>,
}

/// The keys that the chain puts around an event's fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    seq: u64,
    time: Option<Timestamp>,
    event: Name<Kind>,
    key: Text,
    mac: String,
}

/// What became of a call, or that the record is not one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Ran,
    Approved,
    /// The agent's own user decided, and the gate was not told how.
    Referred,
    Stopped,
    NoCall,
}

/// What filters and tables show of any event. A column that an event lacks is empty.
#[derive(Default)]
pub struct Columns<'r> {
    pub argv: Vec<&'r str>,
    pub cwd: &'r str,
    pub confirm: &'r str,
    pub risk: Option<u8>,
    pub rule: &'r str,
    pub effects: Vec<EffectColumn<'r>>,
    pub serial: &'r str,
    pub device_string: &'r str,
    pub user: &'r str,
    pub run: &'r str,
}

pub struct EffectColumn<'r> {
    pub effect: Name<Effect>,
    pub target: &'r str,
}

fn or_empty(text: &Option<impl Deref<Target = str>>) -> &str {
    text.as_deref().unwrap_or_default()
}

fn words(argv: &[impl Deref<Target = str>]) -> Vec<&str> {
    argv.iter().map(|word| &**word).collect()
}

impl<'r> Columns<'r> {
    pub fn tool(&self) -> &'r str {
        self.argv.first().map_or("", |program| path::name(program))
    }

    fn of_call(call: &'r Call) -> Columns<'r> {
        let effects = call.effects.iter();
        Columns {
            argv: words(&call.argv),
            cwd: or_empty(&call.cwd),
            confirm: &call.confirm,
            risk: call.risk,
            rule: &call.rule,
            effects: effects
                .map(|entry| EffectColumn { effect: entry.effect.clone(), target: or_empty(&entry.target) })
                .collect(),
            serial: or_empty(&call.serial),
            device_string: or_empty(&call.device_string),
            user: or_empty(&call.user),
            run: or_empty(&call.run),
        }
    }

    fn of_request(request: &'r Request) -> Columns<'r> {
        let effects = request.effects.iter();
        Columns {
            argv: words(&request.argv),
            cwd: &request.cwd,
            confirm: &request.confirm,
            risk: Some(request.risk),
            rule: &request.rule,
            effects: effects
                .map(|entry| EffectColumn { effect: entry.effect.into(), target: or_empty(&entry.target) })
                .collect(),
            serial: or_empty(&request.serial),
            device_string: or_empty(&request.device_string),
            user: or_empty(&request.user),
            run: or_empty(&request.run),
        }
    }
}

impl Record {
    pub fn parse(line: &[u8]) -> serde_json::Result<Record> {
        let Envelope { seq, time, event, key, mac } = serde_json::from_slice(line)?;
        Ok(Record { seq, time, is_keyed: !key.is_empty(), mac, event: Event::decode(event, line)? })
    }

    pub fn link(&self) -> Option<Link> {
        format!("{}:{}", self.seq, self.mac).parse().ok()
    }

    /// The keys of a call. An unknown event may have some of them.
    pub fn call_keys(&self) -> Option<&Call<'static>> {
        match &self.event {
            Event::Call(call) => Some(call),
            Event::Unknown(unknown) => Some(&unknown.call),
            _ => None,
        }
    }

    pub fn columns(&self) -> Columns<'_> {
        let empty = Columns::default();
        match &self.event {
            Event::Call(call) => Columns::of_call(call),
            Event::Unknown(unknown) => Columns::of_call(&unknown.call),
            Event::Request(request) => Columns::of_request(request),
            Event::Run(start) | Event::Init(start) => {
                Columns { argv: words(&start.argv), user: &start.user, run: or_empty(&start.run), ..empty }
            }
            Event::Helper(helper) => Columns { rule: &helper.rule, run: or_empty(&helper.run), ..empty },
            Event::Connect(reach) | Event::Secret(reach) => Columns { rule: &reach.rule, run: &reach.run, ..empty },
            Event::Backup(backup) => Columns { run: or_empty(&backup.run), ..empty },
            Event::Restore(restore) => Columns { user: &restore.user, run: or_empty(&restore.run), ..empty },
            Event::Plan(plan) => Columns { run: &plan.run, ..empty },
            Event::Answer(answer) => Columns { argv: words(&answer.argv), ..empty },
            Event::Revoke(removal) | Event::Withdraw(removal) => Columns { argv: words(&removal.argv), ..empty },
            Event::Result(result) => Columns { run: or_empty(&result.run), ..empty },
            Event::Retract(_) | Event::Serve(_) => empty,
            Event::Repair(_) | Event::Gap(_) | Event::Prune(_) | Event::Restart(_) => empty,
        }
    }

    pub fn fate(&self) -> Fate {
        match &self.event {
            Event::Call(call) if call.outcome == Outcome::Referred => Fate::Referred,
            Event::Call(call) if call.outcome != Outcome::Exec => Fate::Stopped,
            Event::Call(call) if or_empty(&call.approved_by).is_empty() => Fate::Ran,
            Event::Call(_) => Fate::Approved,
            _ => Fate::NoCall,
        }
    }

    /// Whether it is a call that simply ran, or only adds to such a call.
    pub fn is_routine(&self) -> bool {
        match &self.event {
            Event::Call(call) => self.fate() == Fate::Ran && call.observed.is_none() && !call.is_noted(),
            Event::Connect(reach) | Event::Secret(reach) => reach.allowed,
            Event::Result(_) | Event::Helper(_) | Event::Backup(_) => true,
            _ => false,
        }
    }

    /// What happened, in a word.
    pub fn verb(&self) -> String {
        let Event::Call(call) = &self.event else { return self.event.kind().to_string() };
        match self.fate() {
            Fate::Ran if call.observed.is_some() => "observed".into(),
            Fate::Ran if call.is_noted() => "noted".into(),
            Fate::Ran => "ran".into(),
            Fate::Approved => "approved".into(),
            Fate::Referred | Fate::Stopped | Fate::NoCall => call.outcome.to_string(),
        }
    }

    /// The command as the model wrote it, if the record's `argv` is a shell or a wrapper around that.
    pub fn text(&self) -> Option<&str> {
        match &self.event {
            Event::Call(call) => call.text.as_deref(),
            Event::Request(request) => request.text.as_deref(),
            Event::Answer(answer) => answer.text.as_deref(),
            Event::Revoke(removal) | Event::Withdraw(removal) => removal.text.as_deref(),
            _ => None,
        }
    }

    /// The whole `argv`, if [`Record::subject`] leaves a wrapper out.
    pub fn wrapper(&self) -> Option<String> {
        self.text().map(|_| quote_all(&self.columns().argv))
    }

    /// What it happened to, ready for a terminal.
    pub fn subject(&self) -> String {
        match &self.event {
            Event::Result(result) => shown(&result.real),
            Event::Helper(helper) => shown(&helper.real),
            Event::Connect(reach) | Event::Secret(reach) => shown(&reach.target),
            Event::Backup(backup) => shown(or_empty(&backup.command)),
            Event::Restore(restore) => shown(&restore.backup),
            Event::Plan(plan) => shown(&plan.goal),
            _ => explain::written(self.text(), &self.columns().argv),
        }
    }

    /// Why, or by whom, ready for a terminal. It may be empty.
    pub fn detail(&self) -> String {
        shown(&match &self.event {
            Event::Call(call) if self.fate() == Fate::Approved => match or_empty(&call.request) {
                "" => format!("by {}", or_empty(&call.approved_by)),
                request => format!("by {}, request {request}", or_empty(&call.approved_by)),
            },
            Event::Call(call) => rule_detail(call),
            Event::Request(request) => format!("request {}, {}: {}", request.id, request.rule, &*request.message),
            Event::Answer(answer) => answer_detail(answer),
            Event::Revoke(removal) => format!("by {}, request {}", or_empty(&removal.by), removal.request),
            Event::Withdraw(removal) => format!("request {}", removal.request),
            Event::Run(start) | Event::Init(start) => format!("level {}, preset {}", start.level, start.preset),
            Event::Result(result) => result_detail(result),
            Event::Retract(retract) => {
                format!("call {} did not run: its caller had given up waiting for the daemon", retract.call)
            }
            Event::Helper(helper) => format!("{}: started by {}", helper.rule, &*helper.parent),
            Event::Connect(reach) | Event::Secret(reach) => {
                let call = reach.call.map_or(String::new(), |call| format!(", call {call}"));
                format!("{}: {}{call}", if reach.allowed { "allowed" } else { "refused" }, reach.rule)
            }
            Event::Backup(backup) => format!("{}: {}", backup.backup, crate::undo::in_words(&backup.totals)),
            Event::Restore(restore) => {
                format!("by {}: {} path(s), {} ref(s)", restore.user, restore.files, restore.refs)
            }
            Event::Prune(prune) => format!("through {}", prune.through),
            Event::Restart(restart) => restart.reason.clone(),
            // A later release's request may name an effect or a layer that this one lacks.
            Event::Unknown(unknown) if unknown.kind == Kind::Request => rule_detail(&unknown.call),
            Event::Unknown(unknown) => unknown.reason.to_string(),
            Event::Serve(_) | Event::Plan(_) | Event::Repair(_) | Event::Gap(_) => String::new(),
        })
    }
}

fn rule_detail(call: &Call) -> String {
    let rule = &*call.rule;
    match (or_empty(&call.request), or_empty(&call.message)) {
        (_, "") => String::new(),
        ("", message) => format!("{rule}: {message}"),
        (request, message) => format!("request {request}, {rule}: {message}"),
    }
}

fn answer_detail(answer: &Answer) -> String {
    let given = format!("{} by {}, request {}", answer.answer, answer.by, answer.request);
    match or_empty(&answer.note) {
        "" => given,
        note => format!("{given}: {note}"),
    }
}

fn result_detail(result: &CallResult) -> String {
    let call = result.call;
    match result.status {
        _ if result.timed_out => format!("call {call} timed out"),
        Some(status) => format!("call {call} exited with {status}"),
        None => result
            .signal
            .map_or(format!("call {call} ended"), |signal| format!("call {call} was ended by signal {signal}")),
    }
}
