//! Calls the operator back to a terminal that they are not looking at.

use std::collections::BTreeSet;

use shimgate_control::requests::Waiting;
use shimgate_engine::text::clip;

const BODY_CHARACTERS: usize = 120;

/// Tells new requests from those that have been seen.
#[derive(Default)]
pub struct Alerts {
    /// It is absent until the first look, whose requests are no news.
    seen: Option<BTreeSet<String>>,
}

impl Alerts {
    /// What to write to the terminal, if any of `waiting` is new: its own kind of notification, and the bell.
    pub fn of(&mut self, waiting: &[Waiting]) -> Option<String> {
        let seen = self.seen.replace(waiting.iter().map(|request| request.id.clone()).collect())?;
        let new = waiting.iter().rfind(|request| !seen.contains(&request.id))?;
        // The command has no control characters, so it cannot end the sequence.
        let command =
            clip(&new.summary.command, BODY_CHARACTERS).replace(|own: char| own == ';' || own.is_control(), ",");
        let term = std::env::var("TERM").unwrap_or_default();
        let speaks_rxvt =
            std::env::var_os("VTE_VERSION").is_some() || term.starts_with("rxvt") || term.starts_with("foot");
        let start = if speaks_rxvt { "777;notify;shimgate;" } else { "9;shimgate: " };
        Some(format!("\x1b]{start}needs approval: {command}\x1b\\\x07"))
    }
}
