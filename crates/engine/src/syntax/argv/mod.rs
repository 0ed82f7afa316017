//! Parses an argv by its catalog entry into subcommands, options and operands.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::catalog::{Command, Count, Language, Opt, Role, Side, Slot, Style};
use crate::model::Word;
use crate::rulebook::Rulebook;
use crate::{limits, pattern};

/// An option found in an argv.
#[derive(Clone)]
pub(crate) struct Given {
    owner: Rc<Command>,
    index: usize,
    /// Which of [`Parsed::entries`] declares it.
    pub depth: usize,
    pub values: Vec<Word>,
    /// False when it may really be the value of an unknown option before it.
    pub sure: bool,
}

impl Given {
    pub fn opt(&self) -> &Opt {
        &self.owner.options[self.index]
    }

    /// Its longest spelling.
    pub fn name(&self) -> &str {
        self.opt().names().max_by_key(|name| name.len()).unwrap_or_default()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Parsed {
    /// The tool's entry, then each subcommand's.
    pub entries: Vec<Rc<Command>>,
    /// The command's one name, however it was spelled: `["docker", "rm"]` for `docker container remove`.
    pub path: Vec<String>,
    pub options: Vec<Given>,
    pub operands: Vec<Word>,
    pub unknown_options: Vec<Word>,
    /// Those of a command on which any option is harmless.
    pub unlisted_options: Vec<Word>,
    /// The subcommand that the catalog lacks, and all that follows it.
    pub unknown_subcommand: Vec<Word>,
    /// Which of the arguments is the first subcommand, known or not.
    pub subcommand_at: Option<usize>,
    /// How many operands stand before `--`.
    pub dashes: Option<usize>,
    /// The command only prints its help or version.
    pub help: bool,
}

impl Parsed {
    pub fn leaf(&self) -> &Command {
        &self.entries[self.entries.len() - 1]
    }

    pub fn tool(&self) -> &str {
        &self.path[0]
    }

    /// The options with one of the space-separated `names` that the entry at `depth` knows.
    pub fn given<'p>(&'p self, depth: usize, names: &'p str) -> impl Iterator<Item = &'p Given> {
        self.options.iter().filter(move |given| {
            (given.depth == depth || given.depth < depth && given.opt().global)
                && names.split_ascii_whitespace().any(|name| given.opt().is_named(name))
        })
    }

    pub fn has(&self, depth: usize, names: &str) -> bool {
        self.given(depth, names).next().is_some()
    }

    /// The value of the last of the tool's own options with one of `names`.
    pub fn last_value<'p>(&'p self, names: &'p str) -> Option<&'p Word> {
        self.given(0, names).last()?.values.first()
    }
}

/// Whether `--` ends the options. The floor also reads a command as if it did not.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dashes {
    EndOptions,
    Ignored,
}

/// The entries that a parser may come to.
pub(crate) trait Catalog {
    /// The entry with exactly this name, such as `git stash drop`.
    fn entry(&self, side: Side, name: &str) -> Option<Rc<Command>>;
    fn knows_tool(&self, side: Side, program: &str) -> bool;
}

impl Catalog for Rulebook<'_> {
    fn entry(&self, side: Side, name: &str) -> Option<Rc<Command>> {
        self.command(side, name)
    }

    fn knows_tool(&self, side: Side, program: &str) -> bool {
        self.tool(side, program).is_some()
    }
}

pub(crate) fn parse(catalog: &dyn Catalog, side: Side, tool: Rc<Command>, words: &[Word], dashes: Dashes) -> Parsed {
    let parsed = Parsed { path: name_of(&tool), entries: vec![tool], ..Parsed::default() };
    Parser { catalog, side, words, parsed, doubt: false, in_group: false, cancelled: BTreeMap::new() }.run(dashes)
}

fn name_of(command: &Command) -> Vec<String> {
    command.name.split(' ').map(str::to_owned).collect()
}

struct Parser<'a> {
    catalog: &'a dyn Catalog,
    side: Side,
    /// The words not yet read.
    words: &'a [Word],
    parsed: Parsed,
    /// The last word was an unknown option, which may take the next as its value.
    doubt: bool,
    /// The last subcommand only named a group of commands.
    in_group: bool,
    /// For each option that was switched off, how many options had been given by then.
    cancelled: BTreeMap<Found, usize>,
}

/// Where an option is declared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    depth: usize,
    index: usize,
}

impl<'a> Parser<'a> {
    fn run(mut self, dashes: Dashes) -> Parsed {
        let mut options_open = true;
        let total = self.words.len();
        // The index of an operand that came right after an unknown option.
        let mut doubted = None;
        self.bundle();
        while let Some(word) = self.next() {
            let doubt = std::mem::take(&mut self.doubt);
            if options_open && self.parsed.leaf().syntax.style != Style::None {
                if self.ends_options(word) {
                    options_open = dashes == Dashes::Ignored;
                    self.parsed.dashes = Some(self.parsed.operands.len());
                    continue;
                } else if self.option(word, !doubt) {
                    continue;
                }
            }
            if self.parsed.leaf().has_subcommands && self.parsed.operands.is_empty() {
                if self.parsed.entries.len() == 1 {
                    self.parsed.subcommand_at = Some(total - self.words.len() - 1);
                }
                if self.descend(word) {
                    options_open = true;
                    continue;
                } else if self.needs_subcommand(word) {
                    self.unknown_subcommand(word, doubt);
                    continue;
                }
            }
            self.operand(word, doubt, &mut doubted);
        }
        self.finish()
    }

    fn ends_options(&self, word: &Word) -> bool {
        let is_git = self.parsed.entries[0].language == Some(Language::Git);
        word.is_literal() && (word.text == "--" || is_git && word.text == "--end-of-options")
    }

    /// On a device, a word that is not known yet may be any subcommand.
    fn needs_subcommand(&self, word: &Word) -> bool {
        self.parsed.leaf().operands.is_none() || !word.is_literal() && self.side == Side::Device
    }

    fn unknown_subcommand(&mut self, word: &Word, may_be_a_value: bool) {
        if may_be_a_value {
            self.parsed.unknown_options.push(word.clone());
        } else {
            self.parsed.unknown_subcommand = std::iter::once(word).chain(self.rest()).cloned().collect();
        }
    }

    fn operand(&mut self, word: &Word, may_be_a_value: bool, doubted: &mut Option<usize>) {
        let leaf = self.parsed.leaf();
        let index = self.parsed.operands.len();
        let slots = leaf.operands.as_deref().unwrap_or_default();
        let takes_rest = slots.get(index).is_some_and(|slot| slot.role.takes_rest());
        let ends_options = takes_rest || leaf.syntax.options_first && !may_be_a_value;
        self.parsed.operands.push(word.clone());
        if may_be_a_value {
            *doubted = Some(index);
        }
        if let Some(value) = *doubted
            && takes_rest
            && !self.words.is_empty()
            && !self.catalog.knows_tool(self.side, &word.text)
        {
            // More likely that operand was the unknown option's value, and the inner command is still to come.
            self.parsed.unknown_options.push(self.parsed.operands.remove(value));
            *doubted = None;
        } else if ends_options {
            let rest = self.rest();
            self.parsed.operands.extend_from_slice(rest);
        }
    }

    fn finish(self) -> Parsed {
        let mut parsed = self.parsed;
        let mut position = 0;
        parsed.options.retain(|given| {
            position += 1;
            self.cancelled.get(&Found { depth: given.depth, index: given.index }).is_none_or(|&count| position > count)
        });
        parsed.help &= parsed.operands.is_empty() && parsed.options.is_empty() && parsed.unknown_options.is_empty();
        if self.in_group && parsed.unknown_subcommand.is_empty() && !parsed.help {
            parsed.unknown_subcommand.extend(parsed.path.pop().map(Word::literal));
        }
        parsed
    }

    fn next(&mut self) -> Option<&'a Word> {
        self.words.split_off_first()
    }

    fn rest(&mut self) -> &'a [Word] {
        std::mem::take(&mut self.words)
    }

    fn descend(&mut self, word: &Word) -> bool {
        if !word.is_literal() || word.text.contains(' ') || self.parsed.path.len() > limits::NESTING {
            return false;
        }
        let parent = self.parsed.leaf();
        let child = |name: &str| self.catalog.entry(self.side, &format!("{} {name}", parent.name));
        let named = pattern::is_literal(&word.text).then(|| child(&word.text)).flatten();
        let by_pattern = || child(parent.patterns.iter().find(|name| pattern::matches(name, &word.text))?);
        let is_named = named.is_some();
        let Some(child) = named.or_else(by_pattern) else { return false };
        self.in_group = !is_named && child.name == parent.name;
        match child.name.strip_prefix(&parent.name).and_then(|own| own.strip_prefix(' ')) {
            _ if !is_named => self.parsed.path.push(word.text.clone()),
            Some(own) => self.parsed.path.extend(own.split(' ').map(str::to_owned)),
            None => self.parsed.path = name_of(&child),
        }
        if !self.in_group {
            self.parsed.entries.push(child);
        }
        true
    }

    /// The options in reach: the current entry's own, then the global ones above it.
    fn visible(&self) -> impl Iterator<Item = (Found, &Opt)> {
        let leaf = self.parsed.entries.len() - 1;
        self.parsed.entries.iter().enumerate().rev().flat_map(move |(depth, command)| {
            let options = command.options.iter().enumerate();
            options
                .filter(move |(_, opt)| depth == leaf || opt.global)
                .map(move |(index, opt)| (Found { depth, index }, opt))
        })
    }

    fn opt(&self, Found { depth, index }: Found) -> &Opt {
        &self.parsed.entries[depth].options[index]
    }

    fn named(&self, name: &str) -> Option<Found> {
        if name.ends_with('*') {
            return None;
        }
        self.visible().find(|(_, opt)| opt.is_named(name)).map(|(found, _)| found)
    }

    /// Where options are whole words, `-name` and `--name` are the same one.
    fn with_other_dashes(&self, name: &str) -> Option<Found> {
        if self.parsed.leaf().syntax.style != Style::Words || name.len() <= 2 {
            return None;
        }
        let rest = name.strip_prefix('-')?;
        if rest.starts_with('-') { self.named(rest) } else { self.named(&format!("-{name}")) }
    }

    /// The option that is a number, as in `head -20`.
    fn number(&self, digits: &str) -> Option<Found> {
        let is_number =
            digits.starts_with(|c: char| c.is_ascii_digit()) && digits.chars().all(|c| c.is_ascii_digit() || c == '.');
        if is_number { self.named("-NUM") } else { None }
    }

    fn abbreviated(&self, start: &str) -> Option<Found> {
        if self.parsed.leaf().syntax.style != Style::Gnu || !start.starts_with("--") || start.len() < 3 {
            return None;
        }
        let fits = |name: &str| name.starts_with(start) && !name.ends_with('*');
        let mut fitting = self.visible().filter(|(_, opt)| opt.names().any(fits));
        let (found, first) = fitting.next()?;
        fitting.all(|(_, other)| other.names == first.names).then_some(found)
    }

    /// The option with the longest prefix of `word` among its names, and that prefix's length.
    fn by_prefix(&self, word: &str) -> Option<(Found, usize)> {
        let prefixes = self
            .visible()
            .filter(|(_, opt)| opt.has_prefix)
            .flat_map(|(found, opt)| opt.names().filter_map(move |name| Some((found, name.strip_suffix('*')?))));
        prefixes
            .filter(|(_, prefix)| word.starts_with(prefix))
            .map(|(found, prefix)| (found, prefix.len()))
            .min_by_key(|&(_, length)| std::cmp::Reverse(length))
    }

    /// Reads `word` if it is an option.
    fn option(&mut self, word: &'a Word, sure: bool) -> bool {
        let text = word.text.as_str();
        let syntax = self.parsed.leaf().syntax;
        let dashed = text.len() > 1 && text.starts_with('-');
        let is_cluster = dashed && !text.starts_with("--") && syntax.style != Style::Words;
        let (name, attached) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        // To getopt the value in `-o=x` is `=x`, and dd's `of` is an option only with its `=`.
        let keeps_equals = is_cluster && name.len() == 2 && attached.is_some() && syntax.style == Style::Gnu;
        let exact = self.named(name).or_else(|| self.with_other_dashes(name)).filter(|&found| {
            let bare_key =
                name.starts_with(char::is_alphabetic) && self.opt(found).values.is_empty() != attached.is_none();
            !keeps_equals && !bare_key
        });
        if let Some(found) = exact {
            self.take(found, attached.map(|value| word.part(value)), sure);
        } else if syntax.help && (text == "--help" || text == "--version" && self.parsed.entries.len() == 1) {
            self.parsed.help = true;
        } else if let Some((found, length)) = self.by_prefix(text) {
            self.take_prefixed(found, word.part(&text[length..]), sure);
        } else if !dashed {
            return false;
        } else if let Some(found) = self.abbreviated(name) {
            self.take(found, attached.map(|value| word.part(value)), sure);
        } else if let Some(found) = self.negated(name) {
            self.cancel(found);
        } else if let Some(found) = self.number(&text[1..]) {
            self.push(found, vec![word.part(&text[1..])], sure);
        } else if word.is_unread() && name.contains(['$', '`']) {
            return false;
        } else if is_cluster {
            self.cluster(word, sure);
        } else {
            self.unknown(word.clone(), attached.is_none());
        }
        self.parsed.help |= syntax.help && text == "--help" && exact.is_some() && self.parsed.options.pop().is_some();
        true
    }

    fn negated(&self, name: &str) -> Option<Found> {
        if !self.parsed.leaf().syntax.negation {
            return None;
        }
        let opposite = match name.strip_prefix("--no-") {
            Some(positive) => format!("--{positive}"),
            None => format!("--no-{}", name.strip_prefix("--")?),
        };
        self.named(&opposite).or_else(|| self.abbreviated(&opposite))
    }

    fn cancel(&mut self, found: Found) {
        self.cancelled.insert(found, self.parsed.options.len());
    }

    fn cluster(&mut self, word: &Word, mut sure: bool) {
        let style = self.parsed.leaf().syntax.style;
        let mut has_unknown = false;
        for (at, letter) in word.text.char_indices().skip(1) {
            let rest = &word.text[at + letter.len_utf8()..];
            let name = format!("-{letter}");
            let Some(found) = self.named(&name).or_else(|| self.number(&name[1..])) else {
                has_unknown = true;
                sure = false;
                continue;
            };
            let after_equals = if style == Style::Exact { rest.strip_prefix('=') } else { None };
            if self.opt(found).values.is_empty() && after_equals.is_none() {
                self.push(found, Vec::new(), sure);
            } else if has_unknown && rest.is_empty() {
                // This letter may be the end of the unknown option's value, so it must not swallow the next word.
                self.push(found, Vec::new(), false);
            } else {
                self.take(found, (!rest.is_empty()).then(|| word.part(after_equals.unwrap_or(rest))), sure);
                break;
            }
        }
        if has_unknown {
            self.unknown(word.clone(), true);
        }
    }

    /// `tar czf FILE`: each letter that needs a value takes the next word.
    fn bundle(&mut self) {
        let Some(first) = self.words.first() else { return };
        if !self.parsed.leaf().syntax.bundle || !first.is_literal() || first.text.starts_with('-') {
            return;
        }
        self.next();
        for letter in first.text.chars() {
            let name = format!("-{letter}");
            match self.named(&name) {
                Some(found) => self.take(found, None, true),
                None => self.unknown(Word::literal(name), false),
            }
        }
    }

    fn unknown(&mut self, word: Word, may_take_value: bool) {
        if self.parsed.leaf().syntax.any_option {
            self.parsed.unlisted_options.push(word);
        } else {
            self.doubt = may_take_value;
            self.parsed.unknown_options.push(word);
        }
    }

    fn take_prefixed(&mut self, found: Found, rest: Word, sure: bool) {
        if self.opt(found).values.is_empty() {
            self.push(found, vec![rest], sure);
        } else {
            self.take(found, Some(rest).filter(|rest| !rest.text.is_empty()), sure);
        }
    }

    /// Records an option with its values, which are `attached` or else the next words.
    fn take(&mut self, found: Found, attached: Option<Word>, sure: bool) {
        let Opt { values: roles, optional, .. } = self.opt(found);
        let roles = roles.clone();
        let optional = *optional;
        if roles.is_empty() {
            // Many option parsers let a flag be switched off by a value, and the rest reject the call.
            let value = attached.as_ref().map(|value| value.text.to_ascii_lowercase());
            return match value.as_deref() {
                None | Some("true" | "t" | "1" | "yes" | "on") => self.push(found, Vec::new(), sure),
                Some("false" | "f" | "0") if sure => self.cancel(found),
                Some(_) => self.push(found, Vec::new(), false),
            };
        }
        let mut values: Vec<Word> = attached.into_iter().collect();
        for (index, role) in roles.into_iter().enumerate() {
            if role.takes_rest() {
                values.extend_from_slice(self.rest());
            } else if role == Role::Exec {
                let words = self.words;
                let ends =
                    |at: usize| words[at].text == ";" || words[at].text == "+" && at > 0 && words[at - 1].text == "{}";
                let end = (0..words.len()).find(|&at| ends(at)).unwrap_or(words.len());
                values.extend_from_slice(&words[..end]);
                self.words = words.get(end + 1..).unwrap_or_default();
            } else if index >= values.len() && !optional {
                values.extend(self.next().cloned());
            }
        }
        self.push(found, values, sure);
    }

    fn push(&mut self, Found { depth, index }: Found, values: Vec<Word>, sure: bool) {
        self.parsed.options.push(Given { owner: self.parsed.entries[depth].clone(), index, depth, values, sure });
    }
}

pub(crate) struct Assignment<'s, 'w> {
    /// Each slot, with its words.
    pub filled: Vec<(&'s Slot, &'w [Word])>,
    pub left_over: &'w [Word],
}

/// Shares `operands` out among `slots`. Slots that need a word are served first.
pub(crate) fn assign<'s, 'w>(slots: &'s [Slot], mut operands: &'w [Word]) -> Assignment<'s, 'w> {
    let is_single = |slot: &Slot| slot.count == Count::One && !slot.role.takes_rest();
    let mut spare = operands.len().saturating_sub(slots.iter().filter(|slot| is_single(slot)).count());
    let mut assigned = Vec::with_capacity(slots.len());
    for slot in slots {
        let count = if is_single(slot) {
            operands.len().min(1)
        } else {
            let count = if slot.count == Count::Optional && !slot.role.takes_rest() { spare.min(1) } else { spare };
            spare -= count;
            count
        };
        let (taken, rest) = operands.split_at(count);
        assigned.push((slot, taken));
        operands = rest;
    }
    Assignment { filled: assigned, left_over: operands }
}

#[cfg(test)]
mod tests;
