//! Credentials that can be told by their own look: well-known tokens, and private keys.

use std::ops::Range;

use crate::{end_of_run, glimpse};

/// How well-known tokens start, and their least length.
const TOKENS: [(&str, usize); 44] = [
    ("ghp_", 24),
    ("gho_", 24),
    ("ghu_", 24),
    ("ghs_", 24),
    ("ghr_", 24),
    ("github_pat_", 30),
    ("glpat-", 24),
    ("glrt-", 24),
    ("gldt-", 24),
    ("glsa_", 30),
    ("sk-", 23),
    ("sk_live_", 20),
    ("sk_test_", 20),
    ("rk_live_", 20),
    ("rk_test_", 20),
    ("whsec_", 24),
    ("xox", 20),
    ("xapp-", 24),
    ("AKIA", 20),
    ("ASIA", 20),
    ("AIza", 35),
    ("ya29.", 30),
    ("GOCSPX-", 24),
    ("npm_", 36),
    ("pypi-Ag", 30),
    ("hf_", 33),
    ("dop_v1_", 30),
    ("hvs.", 24),
    ("hvb.", 24),
    ("eyJ", 30),
    ("SG.", 40),
    ("dckr_pat_", 24),
    ("shpat_", 30),
    ("tskey-", 24),
    ("gsk_", 40),
    ("xai-", 40),
    ("sbp_", 40),
    ("lin_api_", 30),
    ("ntn_", 40),
    ("pul-", 40),
    ("PMAK-", 40),
    ("ATATT", 40),
    ("sntrys_", 30),
    ("AGE-SECRET-KEY-", 40),
];
const SHORTEST_TOKEN: usize = 20;

pub(crate) fn is_token(word: &str) -> bool {
    word.len() >= SHORTEST_TOKEN
        && TOKENS.iter().any(|(start, least)| word.len() >= *least && word.starts_with(start))
        && word.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// The body of the PEM private key whose `-----BEGIN` ends at `at`.
pub(crate) fn private_key(text: &str, at: usize) -> Option<Range<usize>> {
    let (label, _) = glimpse(&text[at..], 48).split_once("-----")?;
    if !label.contains("PRIVATE KEY") {
        return None;
    }
    let is_gap = |byte: u8| byte.is_ascii_whitespace() || byte == b'\\';
    let mut next = end_of_run(text, at + label.len() + "-----".len(), |byte| byte.is_ascii_whitespace());
    let start = next;
    let mut end = next;
    let mut has_had_short_line = false;
    loop {
        let line_start = end_of_run(text, next, is_gap);
        let rest = &text[line_start..];
        if ["Proc-Type: ", "DEK-Info: ", "Version: "].iter().any(|header| rest.starts_with(header)) {
            next = end_of_run(text, line_start, |byte| is_base64(byte) || b"-:, .".contains(&byte));
            continue;
        }
        next = end_of_run(text, line_start, is_base64);
        // Only the last line of a key is short, so a mask cannot run on over other words. The `n` of `\n` is no line.
        let is_escape = next - line_start == 1 && text[..line_start].ends_with('\\');
        let is_short = next - line_start < 16 && !is_escape;
        if next == line_start || is_short && has_had_short_line {
            return (end > start).then_some(start..end);
        }
        has_had_short_line |= is_short;
        end = next;
    }
}
