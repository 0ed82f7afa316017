//! `gatectl console`: the operator's full-screen view.
//!
//! Each tab keeps its own state, and says what it shows as a [`Page`]. `draw` puts any page on the screen.

mod draw;
mod feed;
mod grants;
mod page;
mod requests;
mod screen;
mod undo;

use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use shimgate_control::requests::Watcher;
use shimgate_gate::{Caller, ThisProcess};

use self::feed::Feed;
use self::grants::Grants;
use self::page::{Page, Size};
use self::requests::Requests;
use self::screen::Screen;
use self::undo::Undo;
use crate::commands::approval::{self, BackendArgs};
use crate::ui::alert::Alerts;
use crate::ui::exit;

/// Callers take an operator for gone after two seconds of silence.
const TICK: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    backends: BackendArgs,
}

#[derive(Clone, Copy, PartialEq)]
enum Tab {
    Requests,
    Feed,
    Grants,
    Undo,
}

const TABS: [Tab; 4] = [Tab::Requests, Tab::Feed, Tab::Grants, Tab::Undo];

struct Console {
    watcher: Watcher,
    alerts: Alerts,
    tab: Tab,
    requests: Requests,
    feed: Feed,
    grants: Grants,
    undo: Undo,
    /// What became of the last key.
    status: String,
}

pub fn run(args: Args) -> Result<u8> {
    approval::terminal()?;
    let mut console = Console {
        watcher: Watcher::start(args.backends.open()?)?,
        alerts: Alerts::default(),
        tab: Tab::Requests,
        requests: Requests::default(),
        feed: Feed::new(),
        grants: Grants::default(),
        undo: Undo::default(),
        status: String::new(),
    };
    // This holds back the signals that would end the process, and lets them through once the screen has been dropped.
    let signals = ThisProcess::default();
    signals.interruption();
    let mut screen = Screen::enter()?;
    let mut next_look = Instant::now();
    let mut shown = None;
    while signals.interruption().is_none() {
        if next_look <= Instant::now() {
            console.look(&mut screen)?;
            next_look = Instant::now() + TICK;
        }
        let size = screen.size()?;
        let view = (console.titles(), console.page(size), console.status.clone(), size);
        if shown.as_ref() != Some(&view) {
            let (titles, page, status, _) = &view;
            screen.draw(|frame| draw::all(frame, titles, page, status))?;
            shown = Some(view);
        }
        if !event::poll(next_look.saturating_duration_since(Instant::now()))? {
            continue;
        }
        // Pasted text is no key, and a change of size only needs the next drawing.
        let Event::Key(key @ KeyEvent { kind: KeyEventKind::Press, .. }) = event::read()? else { continue };
        match (key.code, key.modifiers.difference(KeyModifiers::SHIFT)) {
            (KeyCode::Char('c' | 'd'), KeyModifiers::CONTROL) => break,
            (KeyCode::Char(letter @ ('z' | 'l')), KeyModifiers::CONTROL) => {
                screen.start_afresh(letter == 'z')?;
                console.requests.show_anew();
                shown = None;
            }
            (KeyCode::Char('q'), KeyModifiers::NONE) if !console.is_asking() => break,
            (code, KeyModifiers::NONE) if size.is_usable() => {
                console.press(code, size);
                next_look = Instant::now();
            }
            _ => {}
        }
    }
    Ok(exit::OK)
}

impl Console {
    fn look(&mut self, screen: &mut Screen) -> Result<()> {
        let (grants, waiting): (Vec<_>, Vec<_>) =
            self.watcher.look_at_all().into_iter().partition(|held| held.summary.grant.is_some());
        if let Some(alert) = self.alerts.of(&waiting) {
            screen.send(&alert)?;
        }
        if let Some(gone) = self.requests.update(waiting, &self.watcher) {
            self.status = format!("request {gone} is no longer waiting");
        }
        self.grants.update(grants);
        self.feed.update(self.watcher.take_news());
        Ok(())
    }

    /// Each tab's title, and whether it is the one that is shown.
    fn titles(&self) -> Vec<(String, bool)> {
        let title = |tab| match tab {
            Tab::Requests => format!("1 Requests ({})", self.requests.count()),
            Tab::Feed => "2 Feed".into(),
            Tab::Grants => format!("3 Grants ({})", self.grants.count()),
            Tab::Undo => "4 Undo".into(),
        };
        TABS.map(|tab| (title(tab), tab == self.tab)).into()
    }

    fn page(&mut self, size: Size) -> Page {
        match self.tab {
            Tab::Requests => self.requests.page(size),
            Tab::Feed => self.feed.page(size),
            Tab::Grants => self.grants.page(size),
            Tab::Undo => self.undo.page(size),
        }
    }

    /// Whether keys are going to a question, and so are no commands.
    fn is_asking(&self) -> bool {
        self.requests.is_asking() || self.undo.is_asking()
    }

    fn press(&mut self, key: KeyCode, size: Size) {
        let at = TABS.iter().position(|tab| *tab == self.tab).unwrap_or(0);
        let next = match key {
            _ if self.is_asking() => None,
            KeyCode::Char(digit @ '1'..='4') => Some(digit as usize - '1' as usize),
            KeyCode::Tab | KeyCode::Right => Some((at + 1) % TABS.len()),
            KeyCode::BackTab | KeyCode::Left => Some((at + TABS.len() - 1) % TABS.len()),
            _ => None,
        };
        let outcome = match (next.map(|next| TABS[next]), self.tab) {
            (Some(tab), _) => self.open(tab),
            (None, Tab::Requests) => self.requests.press(key, size, &self.watcher),
            (None, Tab::Feed) => self.feed.press(key, size),
            (None, Tab::Grants) => self.grants.press(key, &self.watcher),
            (None, Tab::Undo) => self.undo.press(key, size),
        };
        self.status = outcome.unwrap_or_else(|error| format!("{error:#}"));
    }

    fn open(&mut self, tab: Tab) -> Result<String> {
        self.tab = tab;
        self.requests.show_anew();
        if tab == Tab::Undo { self.undo.load() } else { Ok(String::new()) }
    }
}
