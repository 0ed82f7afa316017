//! Finds any number of secrets in one pass over a text, with an Aho-Corasick automaton over their [`letters`].

use std::collections::VecDeque;
use std::ops::Range;

use crate::spelling::letters;
use crate::{DISTINCTIVE, is_token_byte};

/// The root is no node's child, so as a child or a sibling it means that there is none.
const ROOT: usize = 0;

/// The start of one or more secrets.
#[derive(Clone, Copy, Default)]
struct Node {
    byte: u8,
    first_child: usize,
    next_sibling: usize,
    /// The node of the longest proper suffix that also starts a secret.
    fallback: usize,
    /// The length of the longest distinctive secret that ends here, or 0.
    longest: usize,
    /// Bit `n` is set if a short secret of `n` letters ends here.
    short_lengths: u8,
}

pub(crate) struct Finder {
    nodes: Vec<Node>,
}

impl Finder {
    /// It gives nothing if there is nothing to look for.
    pub fn of(secrets: &[&str]) -> Option<Finder> {
        if secrets.is_empty() {
            return None;
        }
        let mut finder = Finder { nodes: vec![Node::default()] };
        for secret in secrets {
            finder.insert(secret);
        }
        finder.link_fallbacks();
        Some(finder)
    }

    fn insert(&mut self, secret: &str) {
        let mut node = ROOT;
        let mut length = 0;
        for letter in letters(secret) {
            node = self.child(node, letter.byte).unwrap_or_else(|| self.add_child(node, letter.byte));
            length += 1;
        }
        if length >= DISTINCTIVE {
            self.nodes[node].longest = length;
        } else if length > 0 {
            self.nodes[node].short_lengths |= 1 << length;
        }
    }

    fn add_child(&mut self, parent: usize, byte: u8) -> usize {
        let child = self.nodes.len();
        let next_sibling = std::mem::replace(&mut self.nodes[parent].first_child, child);
        self.nodes.push(Node { byte, next_sibling, ..Node::default() });
        child
    }

    fn child(&self, parent: usize, byte: u8) -> Option<usize> {
        let mut child = self.nodes[parent].first_child;
        while child != ROOT && self.nodes[child].byte != byte {
            child = self.nodes[child].next_sibling;
        }
        (child != ROOT).then_some(child)
    }

    /// Shallow nodes come first, since each fallback is shallower than its node.
    fn link_fallbacks(&mut self) {
        let mut parents = VecDeque::from([ROOT]);
        while let Some(parent) = parents.pop_front() {
            let mut child = self.nodes[parent].first_child;
            while child != ROOT {
                let byte = self.nodes[child].byte;
                let fallback = if parent == ROOT { ROOT } else { self.step(self.nodes[parent].fallback, byte) };
                let suffix = self.nodes[fallback];
                let node = &mut self.nodes[child];
                node.fallback = fallback;
                node.longest = node.longest.max(suffix.longest);
                node.short_lengths |= suffix.short_lengths;
                parents.push_back(child);
                child = node.next_sibling;
            }
        }
    }

    fn step(&self, mut node: usize, byte: u8) -> usize {
        loop {
            match self.child(node, byte) {
                Some(child) => return child,
                None if node == ROOT => return ROOT,
                None => node = self.nodes[node].fallback,
            }
        }
    }

    /// The places of the secrets in `text`, which may overlap. A short secret counts only where it stands as a word.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let bytes = text.as_bytes();
        let mut places = Vec::new();
        let mut starts = Vec::new();
        let mut node = ROOT;
        for letter in letters(text) {
            starts.push(letter.place.start);
            node = self.step(node, letter.byte);
            let Node { longest, short_lengths, .. } = self.nodes[node];
            let last = |length: usize| starts[starts.len() - length]..letter.place.end;
            if longest > 0 {
                places.push(with_dollars(bytes, last(longest)));
            } else if short_lengths != 0 {
                let short = (1..DISTINCTIVE).filter(|length| short_lengths & (1 << length) != 0).map(last);
                places.extend(short.filter(|place| stands_alone(bytes, place)).map(|place| with_dollars(bytes, place)));
            }
        }
        places
    }
}

/// A secret may end in dollar signs, which are no letters.
fn with_dollars(text: &[u8], place: Range<usize>) -> Range<usize> {
    let dollars = text[place.end..].iter().take_while(|&&byte| byte == b'$').count();
    let opens_expansion = matches!(text.get(place.end + dollars), Some(b'(' | b'{'));
    if opens_expansion { place } else { place.start..place.end + dollars }
}

/// Whether `place` is a whole word, or a value that is attached to a short option.
fn stands_alone(text: &[u8], place: &Range<usize>) -> bool {
    let before = &text[..place.start];
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| !is_token_byte(*byte) && *byte != b'/');
    let follows_option = matches!(before, [b'-', _] | [.., b' ' | b'\'' | b'"', b'-', _]);
    let follows_escape = matches!(before, [.., b'\\', b'n']);
    is_edge(text.get(place.end)) && (is_edge(before.last()) || follows_option || follows_escape)
}
