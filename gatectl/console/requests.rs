//! The requests that wait, newest first, and the one that is being answered.
//!
//! That one stays where it is whatever arrives, and no key answers it before it has been on the screen for a moment.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossterm::event::KeyCode;
use jiff::Timestamp;
use shimgate_control::requests::general::{self, General};
use shimgate_control::requests::{self, Waiting, Watcher, always};
use shimgate_control::spec::GateSpec;
use shimgate_engine::text::{clip, printable};
use shimgate_gate::approval::prompt::{challenge, describe_within};
use shimgate_gate::approval::{Answer, GRANT_SECONDS, Request};

use super::page::{Details, Page, Row, Size, Tone, moved};
use crate::ui::times;

/// A key that comes sooner than this after a request has appeared was meant for something else.
const SETTLE: Duration = Duration::from_millis(600);
/// No agent waits this long.
const STALE: Duration = Duration::from_secs(10 * 60);
const STALE_NOTE: &str = "this request went unanswered and was cleared; ask again if it is still needed";

#[derive(Default)]
pub struct Requests {
    waiting: Vec<Waiting>,
    /// What is at stake in each, by its id.
    stakes: BTreeMap<String, String>,
    open: Option<Open>,
    /// It stays if its request goes, so that the rest of what is being typed is not taken for commands.
    question: Option<Question>,
}

/// The request whose details are shown.
struct Open {
    held: Waiting,
    request: Request,
    /// The gate whose policy can be widened, if it is the operator's own.
    spec: Option<GateSpec>,
    general: Option<General>,
    /// When it was first drawn.
    shown: Option<Instant>,
    is_whole: bool,
    details: Details,
}

struct Question {
    about: Waiting,
    /// Without it, what is typed is the note of a rejection.
    challenge: Option<String>,
    typed: String,
}

fn since(held: &Waiting) -> Timestamp {
    Timestamp::from_millisecond(held.summary.since).unwrap_or_default()
}

impl Requests {
    pub fn count(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_asking(&self) -> bool {
        self.question.is_some()
    }

    /// The screen has shown something else, so the request has to be seen again.
    pub fn show_anew(&mut self) {
        if let Some(open) = &mut self.open {
            open.shown = None;
        }
    }

    /// `waiting` has the oldest first. Gives the id of the open request, if that has gone.
    pub fn update(&mut self, mut waiting: Vec<Waiting>, watcher: &Watcher) -> Option<String> {
        waiting.reverse();
        self.stakes.retain(|id, _| waiting.iter().any(|held| held.id == *id));
        for held in &waiting {
            self.stakes.entry(held.id.clone()).or_insert_with(|| {
                let stake = |request: Request| printable(request.at_stake.as_deref().unwrap_or(&request.message));
                requests::show(watcher.backend_of(held), &held.id).map(stake).unwrap_or_default()
            });
        }
        self.waiting = waiting;
        let gone = self.open.take_if(|open| !self.waiting.iter().any(|held| held.id == open.held.id));
        if self.open.is_none() && self.question.is_none() {
            self.select(0, watcher);
        }
        gone.map(|open| open.held.id)
    }

    fn select(&mut self, index: usize, watcher: &Watcher) {
        self.open = self.waiting.get(index).and_then(|held| {
            let request = requests::show(watcher.backend_of(held), &held.id).ok()?;
            let spec = always::editable_spec(&request).filter(|_| !request.is_typed() && request.after.is_none());
            let general = spec.as_ref().and_then(|spec| general::rule(spec, &request));
            Some(Open {
                held: held.clone(),
                request,
                spec,
                general,
                shown: None,
                is_whole: false,
                details: Details::default(),
            })
        });
    }

    fn selected(&self) -> Option<usize> {
        self.waiting.iter().position(|held| self.open.as_ref().is_some_and(|open| open.held.id == held.id))
    }

    pub fn page(&mut self, size: Size) -> Page {
        let row = |held: &Waiting| {
            let is_typed = held.summary.confirm == "typed";
            let command = clip(&held.summary.command, size.columns / 2);
            let stake = self.stakes.get(&held.id).map_or("", String::as_str);
            let text = format!(
                "{:>7}  {}  {command}  # {stake}",
                times::distance(since(held)),
                if is_typed { "typed" } else { "ask  " }
            );
            Row::new(printable(&text), if is_typed { Tone::Bad } else { Tone::Warning })
        };
        let mut page =
            Page { list: self.waiting.iter().map(row).collect(), selected: self.selected(), ..Page::default() };
        if page.list.is_empty() {
            page.list.push(Row::new(
                "No request is waiting. A call that needs approval now waits for you here.",
                Tone::Quiet,
            ));
        }
        if let Some(open) = &mut self.open {
            open.lay_out(size);
            page.details = Some(open.details.clone());
            page.keys = open.keys();
        }
        if let Some(Question { about, challenge, typed }) = &self.question {
            page.question = Some(match challenge {
                Some(challenge) => format!("Type {challenge} to allow {} once: {typed}", about.id),
                None => format!("Reject {}, with this note for the agent: {typed}", about.id),
            });
            page.keys = "enter sends it  esc goes back".into();
        }
        page
    }

    pub fn press(&mut self, key: KeyCode, size: Size, watcher: &Watcher) -> Result<String> {
        if let Some(question) = self.question.take() {
            return self.type_in(question, key, watcher);
        } else if let Some(index) = moved(key, self.selected().unwrap_or(0), self.waiting.len()) {
            if Some(index) != self.selected() {
                self.select(index, watcher);
            }
            return Ok(String::new());
        } else if key == KeyCode::Char('c') {
            return self.clear_stale(watcher);
        }
        let Some(open) = &mut self.open else { return Ok(String::new()) };
        let letter = match key {
            _ if open.details.scroll(key, size) => return Ok(String::new()),
            KeyCode::Char('v') => {
                open.is_whole = !open.is_whole;
                return Ok(String::new());
            }
            KeyCode::Char(letter @ ('y' | 'w' | 'a' | 'g' | 'n' | 'r')) => letter,
            _ => return Ok(String::new()),
        };
        if open.shown.is_none_or(|shown| shown.elapsed() < SETTLE) {
            // A key that is held down goes on being dropped.
            open.shown = None;
            return Ok("that key was dropped, since this request had only just appeared".into());
        }
        let about = open.held.clone();
        let answer = match letter {
            'n' => Answer::Reject(String::new()),
            'r' => return self.ask(about, None),
            _ if open.details.rows_below(size) > 0 => {
                open.details.scroll(KeyCode::PageDown, size);
                open.shown = None;
                return Ok("there was more to it; read on before you approve".into());
            }
            'y' if open.request.is_typed() => return self.ask(about, Some(challenge()?)),
            _ if open.request.is_typed() => {
                return Ok("a typed approval is for one use, and needs its challenge: press y".into());
            }
            'y' => Answer::Once(GRANT_SECONDS),
            'w' => Answer::While(GRANT_SECONDS),
            _ => {
                let widened = open.widen(letter == 'g', watcher)?;
                self.open = None;
                return Ok(widened);
            }
        };
        self.give(&about, answer, watcher)
    }

    fn ask(&mut self, about: Waiting, challenge: Option<String>) -> Result<String> {
        self.question = Some(Question { about, challenge, typed: String::new() });
        Ok(String::new())
    }

    fn type_in(&mut self, mut question: Question, key: KeyCode, watcher: &Watcher) -> Result<String> {
        match (key, &question.challenge) {
            (KeyCode::Esc, _) => return Ok(String::new()),
            (KeyCode::Enter, None) => {
                return self.give(&question.about, Answer::Reject(question.typed.trim().into()), watcher);
            }
            (KeyCode::Enter, Some(challenge)) if question.typed.trim() == challenge => {
                return self.give(&question.about, Answer::Once(GRANT_SECONDS), watcher);
            }
            (KeyCode::Enter, Some(_)) => return Ok("that is not the challenge, so nothing was approved".into()),
            (KeyCode::Backspace, _) => drop(question.typed.pop()),
            (KeyCode::Char(character), _) => question.typed.push(character),
            _ => {}
        }
        self.question = Some(question);
        Ok(String::new())
    }

    fn give(&mut self, held: &Waiting, answer: Answer, watcher: &Watcher) -> Result<String> {
        let done = match &answer {
            Answer::Reject(_) => format!("rejected {}", held.id),
            Answer::While(seconds) => {
                format!("approved {} for {} minutes; tab 3 takes that back", held.id, seconds / 60)
            }
            _ => format!("approved {} for one use", held.id),
        };
        requests::answer(watcher.backend_of(held), &held.id, answer)?;
        self.open.take_if(|open| open.held.id == held.id);
        Ok(done)
    }

    fn clear_stale(&mut self, watcher: &Watcher) -> Result<String> {
        let is_stale = |held: &&Waiting| Timestamp::now().duration_since(since(held)).unsigned_abs() > STALE;
        let stale = Vec::from_iter(self.waiting.iter().filter(is_stale).cloned());
        for held in &stale {
            self.give(held, Answer::Reject(STALE_NOTE.into()), watcher)?;
        }
        Ok(format!(
            "cleared {} of more than {} minutes",
            shimgate_undo::count(stale.len(), "request"),
            STALE.as_secs() / 60
        ))
    }
}

impl Open {
    fn lay_out(&mut self, size: Size) {
        let text = describe_within(&self.request, self.is_whole, size.columns);
        let mut rows = Vec::from_iter(text.lines().map(|line| Row::new(line, Tone::Plain)));
        rows[0].tone = Tone::Strong;
        if let Some(general) = &self.general {
            rows.push(Row::new(format!("  {:10}allows {}", "key g", printable(&general.words)), Tone::Quiet));
        }
        self.details.first = self.details.first.min(rows.len().saturating_sub(size.detail_rows()));
        self.details.rows = rows;
        if size.is_usable() {
            self.shown.get_or_insert_with(Instant::now);
        } else {
            self.shown = None;
        }
    }

    fn keys(&self) -> String {
        let approving = match (&self.spec, &self.general) {
            _ if self.request.is_typed() => "y challenge",
            (Some(_), Some(_)) => "y once  w 15 min  a always  g its kind",
            (Some(_), None) => "y once  w 15 min  a always",
            (None, _) => "y once  w 15 min",
        };
        format!("{approving}  n no  r note  v all  c clear stale")
    }

    /// Approves it once, and adds a rule for it or for all of its kind.
    fn widen(&self, is_general: bool, watcher: &Watcher) -> Result<String> {
        let spec = self.spec.as_ref().context("only the policy of your own gates can be widened from here")?;
        let rules = match &self.general {
            Some(general) if is_general => vec![general.rule.clone()],
            None if is_general => return Ok("no rule covers all calls of this kind; `a` allows this one".into()),
            _ => always::rules(spec, &self.request).context("no rule fits this request")?,
        };
        requests::answer(watcher.backend_of(&self.held), &self.held.id, Answer::Always)?;
        let path = always::add(&spec.policy_spec, &rules)?;
        Ok(format!("approved {}, and added a rule to {path}", self.held.id))
    }
}
