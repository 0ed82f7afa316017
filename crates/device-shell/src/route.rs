//! How each client joins its words into the string that the device's shell evaluates.

use std::ops::Range;

use crate::quote::single_quote;

/// A way from the host's argv to the device's `sh -c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// `adb shell`: words are joined by spaces, and nothing is escaped.
    AdbShell,
    /// `adb exec-out` and `adb exec-in`: the first word is untouched, and adb quotes every later one.
    AdbExec,
    /// `hdc shell`: a word that holds a space is put between `"`, and the daemon trims the result.
    HdcShell,
    /// `hdc shell -b BUNDLE`: as [`Route::HdcShell`], but the server splits the line again and deletes every `"`.
    HdcBundle,
}

/// The string for the device's shell, and where each word of the argv lies in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Joined {
    /// The argument of the device's `sh -c`.
    pub string: Vec<u8>,
    /// One range of `string` for each word given. It is empty for a word that was lost.
    pub spans: Vec<Range<usize>>,
}

impl Route {
    /// The longest string that adb's protocol carries, with `TERM` unset. hdc limits single words instead.
    pub fn string_limit(self) -> Option<usize> {
        match self {
            Route::AdbShell => Some(65_522),
            Route::AdbExec => Some(65_530),
            Route::HdcShell | Route::HdcBundle => None,
        }
    }

    /// The longest word with a space in it that arrives: hdc silently drops a longer one.
    pub fn spaced_word_limit(self) -> Option<usize> {
        self.string_limit().is_none().then_some(61_437)
    }

    /// What the device's shell is given for `words`, which follow the subcommand and its options.
    /// For hdc this is the result on daemons from OpenHarmony 5.0 onward.
    pub fn join(self, words: &[impl AsRef<[u8]>]) -> Joined {
        let joined = self.send(words);
        if matches!(self, Route::AdbShell | Route::AdbExec) {
            return joined;
        }
        let mut kept = joined.without_ends(is_blank);
        if let [b'"', .., b'"'] = joined.string[kept.clone()] {
            kept = kept.start + 1..kept.end - 1;
        }
        joined.keep(kept)
    }

    /// What an hdc daemon up to OpenHarmony 4.1 gives its shell: it strips every `"` from each end.
    /// `None` for the routes that such a daemon does not serve.
    pub fn join_for_old_daemon(self, words: &[impl AsRef<[u8]>]) -> Option<Joined> {
        (self == Route::HdcShell).then(|| {
            let joined = self.send(words);
            let kept = joined.without_ends(|byte| byte == b'"');
            joined.keep(kept)
        })
    }

    /// The string as it leaves the host.
    fn send(self, words: &[impl AsRef<[u8]>]) -> Joined {
        let mut joined = Joined::default();
        for (index, word) in words.iter().map(AsRef::as_ref).enumerate() {
            if index > 0 {
                joined.string.push(b' ');
            }
            let start = joined.string.len();
            match self {
                Route::AdbExec if index > 0 => joined.string.extend(single_quote(word)),
                Route::HdcShell | Route::HdcBundle if word.contains(&b' ') => {
                    joined.string.extend([b"\"", word, b"\""].concat());
                }
                _ => joined.string.extend(word),
            }
            joined.spans.push(start..joined.string.len());
        }
        if self == Route::HdcBundle { joined.split_and_rejoin() } else { joined }
    }
}

fn is_blank(byte: u8) -> bool {
    b" \t\r\n".contains(&byte)
}

impl Joined {
    fn without_ends(&self, strip: impl Fn(u8) -> bool) -> Range<usize> {
        let start = self.string.iter().position(|&byte| !strip(byte)).unwrap_or(0);
        start..self.string.iter().rposition(|&byte| !strip(byte)).map_or(0, |last| last + 1)
    }

    fn keep(self, kept: Range<usize>) -> Joined {
        let moved = |at: usize| at.clamp(kept.start, kept.end) - kept.start;
        let spans = self.spans.iter().map(|span| moved(span.start)..moved(span.end)).collect();
        Joined { string: self.string[kept].to_vec(), spans }
    }

    /// The hdc server's second split: blanks separate words, `"` toggles quoting and is deleted.
    fn split_and_rejoin(self) -> Joined {
        let mut string = Vec::new();
        let mut moved = Vec::with_capacity(self.string.len() + 1);
        let mut quoted = false;
        let mut in_word = false;
        let mut first = true;
        for &byte in &self.string {
            let separates = is_blank(byte) && !quoted;
            if !separates && !in_word && !std::mem::take(&mut first) {
                string.push(b' ');
            }
            in_word = !separates;
            moved.push(string.len());
            match byte {
                b'"' => quoted = !quoted,
                _ if separates => {}
                _ => string.push(byte),
            }
        }
        moved.push(string.len());
        Joined { string, spans: self.spans.iter().map(|span| moved[span.start]..moved[span.end]).collect() }
    }
}
