//! Showing a request to a person, and taking their answer from a terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{FlushArg, tcflush};
use nix::unistd::{getpgrp, tcgetpgrp};
use shimgate_engine::text::{printable, quote, shorten};

use super::{Answer, Effect, GRANT_SECONDS, Request};
use crate::explain::MOST_TEXT;

const TICK_MILLISECONDS: u8 = 200;
/// Values are folded to fit a terminal of 80 columns, so that no text of the caller's can start a line.
const COLUMNS: usize = 78;
const LABEL_COLUMNS: usize = 12;
/// What starts a line that is the rest of the one before it, and one that is the command's next.
const FOLDED: &str = "\n          |";
const CONTINUED: &str = "\n          > ";
const WORD_CHARACTERS: usize = 200;
const VALUE_CHARACTERS: usize = 600;
const MOST_ROWS: usize = 8;
/// No two of these letters look alike.
const CHALLENGE_LETTERS: &[u8; 16] = b"abcdefhkmnprstwx";

fn show_words<'w>(words: impl Iterator<Item = Option<&'w str>>, most: usize) -> String {
    let show = |word: Option<&str>| match word {
        Some(word) => shorten(&quote(word), most).into_owned(),
        None => "…".into(),
    };
    words.map(show).collect::<Vec<_>>().join(" ")
}

/// `alike` are effects with one reason and one target.
fn show_effects(alike: &[Effect]) -> String {
    let effect = &alike[0];
    let target = effect.target.as_ref().map_or(String::new(), |target| format!(": {}", quote(target)));
    let more = effect.more.map_or(String::new(), |more| format!(" and {more} more"));
    let names = Vec::from_iter(alike.iter().map(|effect| effect.effect.name()));
    format!("{}{target}{more} [{}]", &*effect.why, names.join(", "))
}

/// The request as lines. Unless `is_whole`, long values are shortened, and the agent's wrapper is left out.
pub fn describe(request: &Request, is_whole: bool) -> String {
    describe_within(request, is_whole, COLUMNS)
}

/// The same, for a screen that is this wide.
pub fn describe_within(request: &Request, is_whole: bool, columns: usize) -> String {
    let fold = |value: &str| fold(value, columns.saturating_sub(LABEL_COLUMNS).max(2));
    let most = |count: usize| if is_whole { usize::MAX } else { count };
    let whole = show_words(request.argv.iter().map(|word| Some(word.as_ref())), most(WORD_CHARACTERS));
    let inner =
        request.commands.iter().map(|inner| show_words(inner.argv.iter().map(Option::as_deref), most(WORD_CHARACTERS)));
    let written = request.text.as_deref().map(|text| shorten(text, most(MOST_TEXT)));
    let is_shown = |inner: &String| *inner == whole || Some(&**inner) == written.as_deref();
    // A hook's request has no wrapper, only the `sh -c` that makes an argv of it.
    let is_wrapped =
        request.text.is_some() && !matches!(&request.argv[..], [_, _, text] if Some(text) == request.text.as_ref());
    let own_words = match &written {
        None if request.tool.is_some() => ("tool", vec![whole.clone()]),
        None => ("command", vec![whole.clone()]),
        Some(_) => ("wrapper", Vec::from_iter((is_whole && is_wrapped).then(|| whole.clone()))),
    };
    let are_alike =
        |one: &Effect, next: &Effect| (&one.why, &one.target, one.more) == (&next.why, &next.target, next.more);
    let effects = request.effects.chunk_by(are_alike).map(show_effects);
    let user = request.user.clone().unwrap_or_else(|| format!("uid {}", request.uid));
    let caveat = if request.understood { "" } else { "; part of it is unknown or unread" };
    let scope = |destination| format!("for {destination}, until the run ends");
    let sections: [(&str, Vec<String>); 11] = [
        own_words,
        ("runs", inner.filter(|inner| !inner.is_empty() && !is_shown(inner)).collect()),
        ("in", vec![format!("{} as {user}", quote(&request.cwd))]),
        ("device", request.serial.iter().map(|serial| quote(serial)).collect()),
        ("its shell", request.device_string.iter().map(|string| string.to_string()).collect()),
        ("after", request.after.iter().map(|earlier| earlier.to_string()).collect()),
        ("effects", effects.collect()),
        ("at stake", request.at_stake.iter().map(|words| words.to_string()).collect()),
        ("answer", request.connection.as_deref().map(scope).into_iter().collect()),
        ("risk", vec![format!("{} of 100{caveat}", request.risk)]),
        ("rule", vec![format!("{} ({}): {}", request.rule, request.layer, &*request.message)]),
    ];
    let mut text = format!("Request {} needs {}approval\n", request.id, if request.is_typed() { "typed " } else { "" });
    if let Some(written) = &written {
        let lines = Vec::from_iter(written.split('\n').map(|line| fold(&printable(line))));
        text += &format!("  {:10}{}\n", "command", lines.join(CONTINUED));
    }
    for (label, values) in sections {
        let left_out = values.len().saturating_sub(most(MOST_ROWS));
        let shown =
            values.iter().take(most(MOST_ROWS)).map(|value| shorten(&printable(value), most(VALUE_CHARACTERS)).into());
        for (row, value) in shown.chain((left_out > 0).then(|| format!("[… {left_out} more …]"))).enumerate() {
            text += &format!("  {:10}{}\n", if row == 0 { label } else { "" }, fold(&value));
        }
    }
    text
}

/// A line is broken before a space where it can be. That space starts the next line, so it can be seen.
fn fold(value: &str, columns: usize) -> String {
    let width = |character: char| if character.is_ascii() { 1 } else { 2 };
    let mut folded = String::new();
    let mut column = 0;
    for (at, character) in value.char_indices() {
        let word = || value[at + 1..].chars().take(columns).take_while(|next| *next != ' ').map(width).sum();
        let to_keep_together = if character == ' ' { Some(word()).filter(|word| *word < columns / 2) } else { None };
        if column + width(character) + to_keep_together.unwrap_or(0) > columns {
            folded += FOLDED;
            column = 0;
        }
        folded.push(character);
        column += width(character);
    }
    folded
}

/// Which answers a prompt offers for an `action`.
#[derive(Clone, PartialEq)]
pub enum Offer {
    /// Yes or no, to this answer.
    Only(Answer),
    Grants,
    /// With the words for a general rule, if one fits.
    GrantsAndRules(Option<String>),
}

pub struct Terminal(File);

impl Terminal {
    /// The terminal that is standard input.
    pub fn of_input() -> Option<Terminal> {
        Some(Terminal(io::stdin().as_fd().try_clone_to_owned().ok().filter(IsTerminal::is_terminal)?.into()))
    }

    /// This process's terminal, if it is in the foreground there.
    pub(super) fn controlling() -> Option<Terminal> {
        let file = File::options().read(true).write(true).open("/dev/tty").ok()?;
        (tcgetpgrp(&file) == Ok(getpgrp())).then_some(Terminal(file))
    }

    pub fn say(&mut self, text: &str) -> io::Result<()> {
        self.0.write_all(text.as_bytes())
    }

    /// Gives nothing if `is_open` turned false first. The end of input is an error.
    fn ask(&mut self, question: &str, is_open: &mut dyn FnMut() -> bool) -> io::Result<Option<String>> {
        self.say(question)?;
        let mut line = Vec::new();
        loop {
            if poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], TICK_MILLISECONDS).unwrap_or(0) == 0 {
                if is_open() {
                    continue;
                }
                return self.say("\n").map(|()| None);
            }
            let mut byte = [0];
            if self.0.read(&mut byte)? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the input ended before an answer"));
            }
            match byte {
                [b'\n' | b'\r'] => return Ok(Some(String::from_utf8_lossy(&line).trim().to_owned())),
                [byte] => line.push(byte),
            }
        }
    }

    /// Shows the request and takes an answer. Gives nothing if the person passes, or `is_open` turns false.
    pub fn decide(
        &mut self,
        request: &Request,
        offer: Offer,
        is_open: &mut dyn FnMut() -> bool,
    ) -> io::Result<Option<Answer>> {
        if !matches!(offer, Offer::Only(_)) {
            // What was typed before the request showed is no answer to it.
            tcflush(&self.0, FlushArg::TCIFLUSH)?;
        }
        let text = describe(request, false);
        let is_shortened = text != describe(request, true);
        self.say(&format!("\n{text}"))?;
        let challenge = if request.is_typed() { Some(challenge()?) } else { None };
        let yes = if let Offer::Only(answer) = &offer { answer.clone() } else { Answer::Once(GRANT_SECONDS) };
        let grants = match (&challenge, &offer) {
            (Some(challenge), _) => format!("type {challenge} to allow it once"),
            (_, Offer::GrantsAndRules(_)) if request.connection.is_some() => "[y]es, for this run, [a]lways".into(),
            _ if request.connection.is_some() => "[y]es, for this run".into(),
            (_, Offer::Only(Answer::While(seconds))) => format!("[y]es, any number of times for {seconds} s"),
            (_, Offer::Only(_)) => "[y]es once".into(),
            (_, Offer::Grants) => format!("[y]es once, for a [w]hile ({} min)", GRANT_SECONDS / 60),
            (_, Offer::GrantsAndRules(general)) => {
                let general = general.as_ref().map(|words| format!(", [g]enerally allow {}", printable(words)));
                format!(
                    "[y]es once, for a [w]hile ({} min), [a]lways{}",
                    GRANT_SECONDS / 60,
                    general.unwrap_or_default()
                )
            }
        };
        let view = if is_shortened { ", [v]iew it all (part is left out above)" } else { "" };
        let question = format!("Approve {}? {grants}, [n]o [NOTE], [s]kip{view}: ", request.id);
        loop {
            let Some(line) = self.ask(&question, is_open)? else { return Ok(None) };
            let (word, note) = line.split_once(' ').unwrap_or((&line, ""));
            return Ok(Some(match (&word.to_lowercase()[..], &offer) {
                _ if Some(&line) == challenge.as_ref() => yes,
                ("n" | "no" | "r" | "reject", _) => Answer::Reject(note.trim().into()),
                ("s" | "skip", _) | ("", Offer::Only(_)) => return Ok(None),
                ("v" | "view", _) => {
                    self.say(&describe(request, true))?;
                    continue;
                }
                (word, _) if challenge.is_some() && !word.is_empty() => {
                    self.say("That is not the challenge, so nothing was approved.\n")?;
                    return if let Offer::Only(_) = offer { Ok(None) } else { self.decide(request, offer, is_open) };
                }
                _ if !note.is_empty() => continue,
                ("y" | "yes" | "o" | "once", _) => yes,
                ("w" | "while", Offer::Grants | Offer::GrantsAndRules(_)) => Answer::While(GRANT_SECONDS),
                ("a" | "always", Offer::GrantsAndRules(_)) => Answer::Always,
                ("g" | "generally", Offer::GrantsAndRules(Some(_))) => Answer::AlwaysAlike,
                _ => continue,
            }));
        }
    }
}

/// It exists only in this process and on the terminal.
pub fn challenge() -> io::Result<String> {
    let mut bytes = [0u8; 6];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes.iter().map(|byte| char::from(CHALLENGE_LETTERS[usize::from(byte & 15)])).collect())
}
