//! Whether a chain is whole and unchanged.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use shimgate_audit::{Fault, Key, Kind, Link, Summary, Verifier};
use shimgate_engine::text::printable;

use super::chains::{Chain, Reader};
use super::checkpoint;

/// What a chain that could be read turned out to be.
pub type Verified = Result<Summary, Fault>;

/// What a chain is held against.
pub struct Checks {
    /// The files of the keys, one of which has to seal each record.
    pub keys: Vec<PathBuf>,
    /// Records that the chain has to hold.
    pub heads: Vec<Link>,
    /// Files of signed checkpoints, whose records it has to hold too.
    pub checkpoints: Vec<PathBuf>,
    /// Files of the public keys that may have signed those.
    pub signers: Vec<PathBuf>,
}

/// Adds to `verified` what the `signed` heads, which the chain was held against, say of it.
fn vouch(name: &str, verified: Verified, signed: &[Link]) -> Verified {
    let Some(last) = signed.iter().map(|head| head.seq).max() else { return verified };
    match verified {
        Ok(summary) if last <= summary.pruned_through => {
            let message = format!("no checkpoint vouches for it: the last is of record {last}, which has been pruned");
            Err(Fault { kind: Kind::Unvouched, file: name.into(), line: 1, seq: summary.pruned_through + 1, message })
        }
        Ok(summary) => Ok(Summary { vouched_through: Some(last), ..summary }),
        Err(fault) if fault.kind == Kind::Rechained && signed.iter().any(|head| head.seq == fault.seq) => {
            let sound = signed.iter().map(|head| head.seq).filter(|&seq| seq < fault.seq).max();
            let since = sound.map_or(", unless the checkpoint is of another log".into(), |seq| {
                format!(", and after record {seq}, which another vouches for")
            });
            let message =
                format!("this record differs from a signed checkpoint: the log was re-chained at or before it{since}");
            Err(Fault { message, ..fault })
        }
        Err(fault) => Err(fault),
    }
}

impl Checks {
    pub fn with_keys(keys: Vec<PathBuf>) -> Checks {
        Checks { keys, heads: Vec::new(), checkpoints: Vec::new(), signers: Vec::new() }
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
        let signed = match checkpoint::heads(&self.checkpoints, &self.signers)? {
            Ok(signed) => signed,
            Err(fault) => return Ok(Err(fault)),
        };
        let mut verifier = Verifier::new(&keys, self.heads.iter().chain(&signed).copied().chain(chain.head).collect());
        let name = chain.name.clone();
        chain.read(watch, |name, file| verifier.read(name, file))?;
        Ok(vouch(&name, verifier.finish(), &signed))
    }

    /// The result in one line.
    pub fn describe(&self, name: &str, has_head: bool, verified: &Verified) -> String {
        printable(&match verified {
            Ok(Summary { records, head, pruned_through, vouched_through }) => {
                let vouched = match vouched_through {
                    None => String::new(),
                    Some(seq) if *seq == head.seq => {
                        format!("; signed checkpoints vouch for it up to record {seq}, its last")
                    }
                    Some(seq) => format!(
                        "; signed checkpoints vouch for it up to record {seq}, and not for the {} after that",
                        head.seq - seq
                    ),
                };
                let pruned =
                    if *pruned_through > 0 { format!(" (1 to {pruned_through} were pruned)") } else { String::new() };
                let seal = if self.is_keyed() { "HMAC-SHA256" } else { "SHA-256" };
                let knows_end = has_head || !self.heads.is_empty();
                let caveat = if knows_end { "" } else { "; with no --head, a cut at the end would not show" };
                format!("intact: {name}: {records} records{pruned}, {seal}, head {head}{vouched}{caveat}")
            }
            Err(Fault { kind: Kind::WrongSigner | Kind::DamagedCheckpoint, file, line, message, .. }) => {
                format!("not vouched for: {file}:{line}: {message}")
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
        Ok(Summary { records, head, pruned_through, vouched_through }) => {
            let mut object = json!({
                "log": name, "intact": true, "records": records, "head": head.to_string(), "pruned_through": pruned_through,
            });
            if let Some(seq) = vouched_through {
                object["vouched_through"] = json!(seq);
            }
            object
        }
        Err(fault) => json!({"log": name, "intact": false, "fault": fault}),
    }
}
