//! Whether a chain is whole and unchanged.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use shimgate_audit::{Fault, Key, Link, Summary, Verifier};
use shimgate_engine::text::printable;

use super::chains::{Chain, Reader};

/// What a chain that could be read turned out to be.
pub type Verified = Result<Summary, Fault>;

/// What a chain is held against.
pub struct Checks {
    /// The files of the keys, one of which has to seal each record.
    pub keys: Vec<PathBuf>,
    /// Records that the chain has to hold.
    pub heads: Vec<Link>,
}

impl Checks {
    pub fn with_keys(keys: Vec<PathBuf>) -> Checks {
        Checks { keys, heads: Vec::new() }
    }

    pub fn is_keyed(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn verify(&self, chain: Chain) -> Result<Verified> {
        self.verify_watched(chain, |file| file)
    }

    /// `watch` wraps each file as it is on disk, so that it can show progress.
    pub fn verify_watched(&self, chain: Chain, watch: impl Fn(Reader) -> Reader) -> Result<Verified> {
        let keys = self.keys.iter().map(|path| Key::load(path)).collect::<Result<Vec<_>, _>>()?;
        let mut verifier = Verifier::new(&keys, self.heads.iter().copied().chain(chain.head).collect());
        chain.read(watch, |name, file| verifier.read(name, file))?;
        Ok(verifier.finish())
    }

    /// The result in one line.
    pub fn describe(&self, name: &str, has_head: bool, verified: &Verified) -> String {
        printable(&match verified {
            Ok(Summary { records, head, pruned_through }) => {
                let pruned =
                    if *pruned_through > 0 { format!(" (1 to {pruned_through} were pruned)") } else { String::new() };
                let seal = if self.is_keyed() { "HMAC-SHA256" } else { "SHA-256" };
                let knows_end = has_head || !self.heads.is_empty();
                let caveat = if knows_end { "" } else { "; with no --head, a cut at the end would not show" };
                format!("intact: {name}: {records} records{pruned}, {seal}, head {head}{caveat}")
            }
            Err(Fault { kind, file, line, seq, message }) => {
                let state = if kind.is_break() { "broken" } else { "not checked" };
                format!("{state}: {file}:{line}: seq {seq}: {message}")
            }
        })
    }
}

pub fn verified_json(name: &str, verified: &Verified) -> serde_json::Value {
    match verified {
        Ok(Summary { records, head, pruned_through }) => json!({
            "log": name, "intact": true, "records": records, "head": head.to_string(), "pruned_through": pruned_through,
        }),
        Err(fault) => json!({"log": name, "intact": false, "fault": fault}),
    }
}
