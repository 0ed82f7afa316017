//! Judges a connection, asks about it if that is needed, and records it once for each command.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use shimgate_engine::{
    Action, Call, Connection, Decision, Destination, Endpoint, Entrance, Ground, Level, judge, path,
};
use shimgate_gate::approval::RequestState;
use shimgate_gate::event::{Event, Outcome};
use shimgate_gate::{Attempt, Machine, Stop, admit, ask_ahead};

use super::waiter::Waiter;
use super::{Asker, Context};
use crate::linux::supervisor::locked;

/// What the operator has said about a destination.
#[derive(Default)]
enum Answer {
    #[default]
    None,
    /// This holds the request's id.
    Yes(String),
    No {
        request: String,
        message: String,
    },
}

/// The answers of one run. Only one connection at a time asks about a destination, so that one answer serves all.
#[derive(Default)]
pub(super) struct Answers(Mutex<HashMap<String, Arc<Mutex<Answer>>>>);

impl Answers {
    fn about(&self, subject: String) -> Arc<Mutex<Answer>> {
        locked(&self.0).entry(subject).or_default().clone()
    }

    fn is_yes(&self, subject: &str) -> bool {
        let answer = locked(&self.0).get(subject).cloned();
        answer.is_some_and(|answer| answer.try_lock().is_ok_and(|answer| matches!(*answer, Answer::Yes(_))))
    }
}

/// A connection that has been judged.
pub(super) struct Judged {
    connection: Connection,
    decision: Decision,
}

impl Judged {
    pub fn level(&self) -> Level {
        self.decision.level
    }

    /// What an answer about it holds for: a host at all its ordinary ports, or else one tool's use of it.
    fn subject(&self, asker: &Asker) -> String {
        let tool = asker.rights().argv.first().map_or("", |tool| path::name(tool));
        let host = self.connection.whole_host(&self.decision);
        host.map_or_else(|| format!("{} {tool}", self.connection.destination), |host| host.to_string())
    }

    /// Tests use thousands of ports on loopback, so those count as one.
    fn target(&self) -> String {
        match &self.connection.destination {
            Destination::Host { endpoint, .. } if endpoint.is_loopback() => "localhost".into(),
            destination => destination.to_string(),
        }
    }

    fn is_lookup(&self) -> bool {
        matches!(&self.connection.destination, Destination::Host { endpoint, .. } if endpoint.port.is_none())
    }
}

fn call<'c>(asker: &'c Asker, connection: &'c Connection) -> Call<'c> {
    let call = Call::new(Action::Connect(connection), asker.rights().cwd(), Entrance::Network);
    Call { origin: asker.origin, is_origin_known: true, ..call }
}

impl Context<'_> {
    /// Gives nothing if the gate is damaged.
    pub(super) fn judge(self, asker: &Asker, destination: Destination, ground: Ground) -> Option<Judged> {
        let connection = Connection { destination, ground, words: Vec::new() };
        let decision = judge(self.book, &Machine, call(asker, &connection)).ok()?;
        Some(Judged { connection, decision })
    }

    /// The last of `aliases` is the address, if `endpoint` is a name that has been resolved.
    pub(super) fn judge_host(self, asker: &Asker, endpoint: Endpoint, aliases: Vec<Endpoint>) -> Option<Judged> {
        let is_loopback = aliases.last().unwrap_or(&endpoint).is_loopback();
        let ground_of = |rights| self.reach.guard.charter.ground(self.book, rights, &endpoint, is_loopback);
        let mut ground = ground_of(asker.rights());
        if asker.rights().is_agent {
            let uses = locked(&self.reach.tool_uses);
            let of_use = |rights| self.reach.guard.charter.ground(self.book, rights, &endpoint, is_loopback);
            ground = uses.iter().map(of_use).fold(ground, Ground::max);
        }
        self.judge(asker, Destination::Host { endpoint, aliases }, ground)
    }

    /// Whether it would be let through with no new question.
    pub(super) fn is_settled(self, asker: &Asker, judged: &Judged) -> bool {
        let is_approved = || self.reach.answers.is_yes(&judged.subject(asker));
        !judged.level().stops() || judged.level() != Level::Deny && is_approved()
    }

    /// Whether the connection may be made. It is in the log by then, and if it may not its process has been told why.
    pub(super) fn permit(self, asker: &Asker, judged: Judged, may_wait: bool) -> bool {
        let reason = &judged.decision.reasons[0];
        if reason.level == Level::Run {
            return self.record(asker, &judged, true, &reason.rule);
        } else if !matches!(judged.level(), Level::Ask | Level::Typed) {
            let noted = format!("admitted {}", judged.connection.destination);
            if asker.has_noted(&noted) {
                return judged.level() != Level::Deny;
            }
            let is_admitted = self.admit(&Waiter::new(self, asker, false), &judged).is_ok();
            if is_admitted || judged.level() == Level::Deny {
                asker.note(noted);
            }
            return is_admitted;
        }
        let waiter = Waiter::new(self, asker, may_wait);
        let answer = self.reach.answers.about(judged.subject(asker));
        match waiter.take_turn(&answer) {
            Some(mut answer) => self.by_answer(&waiter, &judged, &mut answer),
            None => self.record(asker, &judged, false, "its request waits"),
        }
    }

    /// Files the request, and says whether an operator is there to answer it.
    pub(super) fn is_worth_waiting(self, asker: &Asker, judged: &Judged) -> bool {
        if asker.rights().is_agent || !matches!(judged.level(), Level::Ask | Level::Typed) {
            return false;
        }
        let waiter = Waiter::new(self, asker, false);
        let answer = self.reach.answers.about(judged.subject(asker));
        match waiter.take_turn(&answer).as_deref() {
            Some(Answer::None) => matches!(self.look(&waiter, judged), RequestState::Pending { is_watched: true, .. }),
            Some(_) => false,
            None => true,
        }
    }

    fn by_answer(self, waiter: &Waiter, judged: &Judged, answer: &mut Answer) -> bool {
        let asker = waiter.asker;
        let told = format!("told {}", judged.subject(asker));
        match answer {
            Answer::Yes(request) => return self.record(asker, judged, true, &format!("request {request}")),
            Answer::No { request, message } => {
                if !asker.has_noted(&told) {
                    asker.note(told);
                    asker.tell(self, message);
                }
                return self.record(asker, judged, false, &format!("request {request}"));
            }
            // A client that retries gets one record and one message, until there is an answer.
            Answer::None
                if asker.has_noted(&told) && matches!(self.look(waiter, judged), RequestState::Pending { .. }) =>
            {
                return false;
            }
            Answer::None => asker.note(told),
        }
        match self.admit(waiter, judged) {
            Ok(request) => *answer = Answer::Yes(request),
            Err(Some(rejection)) => *answer = rejection,
            Err(None) => {}
        }
        matches!(answer, Answer::Yes(_))
    }

    fn with_words(self, asker: &Asker, judged: &Judged) -> Connection {
        let mut words = vec!["connect".to_owned(), judged.connection.destination.to_string(), "by".into()];
        words.extend(asker.words(self));
        Connection { words, ..judged.connection.clone() }
    }

    /// The state of its request. Any answer stays to be taken.
    fn look(self, waiter: &Waiter, judged: &Judged) -> RequestState {
        let connection = self.with_words(waiter.asker, judged);
        ask_ahead(self.gate, self.book, waiter, call(waiter.asker, &connection), &judged.decision)
    }

    /// Gives the id of the request that was granted, if there was one. The error holds a rejection.
    fn admit(self, waiter: &Waiter, judged: &Judged) -> Result<String, Option<Answer>> {
        let asker = waiter.asker;
        let connection = self.with_words(asker, judged);
        let attempt = Attempt { call: call(asker, &connection), real: None, dropped: &[] };
        let verdict = admit(self.gate, self.book, self.backend, waiter, &attempt).map_err(|stop| {
            asker.tell(self, &stop.text());
            None
        })?;
        let request = verdict.request.unwrap_or_default();
        let Err(stop) = verdict.result else { return Ok(request) };
        asker.tell(self, &stop.text());
        Err((verdict.outcome == Outcome::Rejected).then(|| Answer::No { request, message: stop.text() }))
    }

    /// Gives `is_allowed`, unless there can be no record. A name that is only looked up gets none.
    pub(super) fn record(self, asker: &Asker, judged: &Judged, is_allowed: bool, rule: &str) -> bool {
        let target = judged.target();
        let noted = format!("{is_allowed} {target}");
        if is_allowed && judged.is_lookup() || asker.has_noted(&noted) {
            return is_allowed;
        }
        let rule = match judged.connection.ground {
            Ground::None => rule,
            Ground::Service if target == "localhost" => "loopback",
            Ground::Service => "own-service",
            Ground::Judged => "admitted-call",
        };
        if let Err(error) = self.backend.record(&Event::Connect(asker.event(self, &target, is_allowed, rule)), false) {
            asker.tell(self, &Stop::failure(error).text());
            return false;
        }
        asker.note(noted);
        is_allowed
    }
}
