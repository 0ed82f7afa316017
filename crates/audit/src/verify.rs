//! Follows a chain from its first record to its last, and says what happened at the first one that is wrong.

use std::io::{self, Read};
use std::ops::ControlFlow;

use serde::Serialize;

use crate::event::Prune;
use crate::key::Key;
use crate::line::{Line, Link, VERSION};
use crate::scan::{Scanned, Seal, scan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Edited,
    Missing,
    Reordered,
    Repeated,
    CutStart,
    CutEnd,
    Torn,
    WrongKey,
    Rechained,
    /// Line endings or the encoding were converted.
    Converted,
    Empty,
    /// The chain may be intact, but cannot be checked without its key.
    NeedsKey,
    /// Likewise, without a later release.
    NewerVersion,
    /// Likewise, since each checkpoint is of a record that has been pruned.
    Unvouched,
    /// A checkpoint is sound, and was signed by a key that was not given.
    WrongSigner,
    DamagedCheckpoint,
}

impl Kind {
    /// Whether this says that the chain is broken, rather than that it could not be checked.
    pub fn is_break(self) -> bool {
        !matches!(self, Kind::NeedsKey | Kind::NewerVersion | Kind::Unvouched)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Fault {
    pub kind: Kind,
    pub file: String,
    pub line: u64,
    /// The number of the record that belongs there.
    pub seq: u64,
    pub message: String,
}

/// What an intact chain holds.
#[derive(Clone, Debug)]
pub struct Summary {
    pub records: u64,
    pub head: Link,
    /// The last record that was pruned away, or 0.
    pub pruned_through: u64,
    /// The last record that a signed checkpoint vouches for. Whoever has checked the signatures fills this in.
    pub vouched_through: Option<u64>,
}

pub struct Verifier<'k> {
    keys: &'k [Key],
    walk: Walk,
}

#[derive(Default)]
struct Walk {
    has_keys: bool,
    /// Records that the chain has to hold, kept elsewhere.
    heads: Vec<Link>,
    file: String,
    line: u64,
    records: u64,
    last: Option<Link>,
    /// The chain starts after this link, and no `prune` record has accounted for that yet.
    unexplained_start: Option<(Link, Fault)>,
    pruned_through: u64,
    fault: Option<Fault>,
}

impl<'k> Verifier<'k> {
    /// With `keys`, every record has to be sealed by one of them.
    pub fn new(keys: &'k [Key], mut heads: Vec<Link>) -> Verifier<'k> {
        heads.sort_by_key(|head| head.seq);
        Verifier { keys, walk: Walk { has_keys: !keys.is_empty(), heads, ..Walk::default() } }
    }

    /// Reads the next file of the chain.
    pub fn read(&mut self, name: &str, reader: impl Read + Send) -> io::Result<()> {
        let walk = &mut self.walk;
        if walk.is_settled() {
            return Ok(());
        }
        walk.file = name.to_owned();
        walk.line = 0;
        scan(reader, self.keys, |lines| lines.iter().try_for_each(|line| walk.step(line)))
    }

    pub fn finish(self) -> Result<Summary, Fault> {
        let mut walk = self.walk;
        if let Some(fault) = walk.fault.take().or(walk.unexplained_start.take().map(|(_, fault)| fault)) {
            return Err(fault);
        }
        walk.line += 1;
        match (walk.last, walk.heads.iter().map(|head| head.seq).max().unwrap_or(0)) {
            (None, 0) => Err(walk.fault(Kind::Empty, "the log holds no record".into())),
            (Some(head), expected) if head.seq >= expected => {
                Ok(Summary { records: walk.records, head, pruned_through: walk.pruned_through, vouched_through: None })
            }
            (_, expected) => Err(walk.fault(
                Kind::CutEnd,
                format!("the log is cut at its end: its head is record {expected}, and from here on they are missing"),
            )),
        }
    }
}

impl Walk {
    /// After records seem to be missing, reading goes on to see whether they only come later.
    fn is_settled(&self) -> bool {
        self.fault.as_ref().is_some_and(|fault| fault.kind != Kind::Missing)
    }

    fn heads_at(&self, seq: u64) -> impl Iterator<Item = &Link> {
        self.heads[self.heads.partition_point(|head| head.seq < seq)..].iter().take_while(move |head| head.seq == seq)
    }

    fn fault(&self, kind: Kind, message: String) -> Fault {
        Fault {
            kind,
            file: self.file.clone(),
            line: self.line,
            seq: self.last.map_or(1, |last| last.seq.saturating_add(1)),
            message,
        }
    }

    fn step(&mut self, scanned: &Scanned) -> ControlFlow<()> {
        self.line += 1;
        match (&mut self.fault, &scanned.record) {
            (None, _) => self.fault = self.follow(scanned).err(),
            (Some(fault), Some((record, _))) if record.seq == fault.seq => {
                fault.message = format!(
                    "the records are reordered: record {} belongs here, but stands at {}:{}",
                    fault.seq, self.file, self.line
                );
                fault.kind = Kind::Reordered;
            }
            (Some(_), _) => {}
        }
        if self.is_settled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn follow(&mut self, scanned: &Scanned) -> Result<(), Fault> {
        let record = self.sealed(scanned).map_err(|(kind, message)| self.fault(kind, message))?;
        let seq = record.seq;
        let before = Link { seq: seq.saturating_sub(1), mac: *record.prev };
        if self.last.is_none() && seq > 1 {
            let message = format!(
                "the log is cut at its start: it begins with record {seq}, and no record says that the ones before were pruned"
            );
            self.unexplained_start = Some((before, self.fault(Kind::CutStart, message)));
            self.last = Some(before);
            self.pruned_through = before.seq;
        }
        let last = self.last.unwrap_or(Link::START);
        if let Some((_, start)) = self.unexplained_start.as_ref()
            && seq <= self.pruned_through
        {
            let message = format!(
                "the records are reordered: record {seq} stands after later ones, at {}:{}",
                self.file, self.line
            );
            return Err(Fault { kind: Kind::Reordered, message, ..start.clone() });
        } else if seq <= last.seq {
            return Err(self.fault(Kind::Repeated, format!("record {seq} is repeated here, after record {}", last.seq)));
        } else if before.seq > last.seq {
            let lost = if before.seq == last.seq + 1 {
                format!("record {} is", before.seq)
            } else {
                format!("records {} to {} are", last.seq + 1, before.seq)
            };
            return Err(self.fault(Kind::Missing, format!("{lost} missing")));
        } else if before != last {
            let message = format!(
                "this record does not follow the one before it: record {} was edited and sealed again, or the two are from different logs",
                last.seq
            );
            return Err(self.fault(Kind::Edited, message));
        } else if self.heads_at(seq).any(|head| *head != record.link()) {
            return Err(self.fault(
                Kind::Rechained,
                "this record's seal is not the one in the head that was kept: the log was re-chained at or before it"
                    .into(),
            ));
        }
        if record.is_prune {
            let through = serde_json::from_slice::<Prune>(scanned.bytes)
                .ok()
                .and_then(|prune| prune.through.parse::<Link>().ok());
            self.unexplained_start
                .take_if(|(start, _)| through.is_some_and(|through| through == *start || through.seq > start.seq));
        }
        self.last = Some(record.link());
        self.records += 1;
        Ok(())
    }

    /// The record, if its own seal holds.
    fn sealed<'s>(&self, scanned: &'s Scanned) -> Result<&'s Line<'s>, (Kind, String)> {
        let converted = |change: &str| {
            (
                Kind::Converted,
                format!(
                    "{change}, as copying through Windows or an editor does; the seals cover the exact bytes, so copy the log again in binary mode"
                ),
            )
        };
        let Scanned { record: Some((record, seal)), is_whole: true, .. } = scanned else {
            return Err(match scanned.bytes {
                [0xef, 0xbb, 0xbf, ..] => converted("a byte order mark (BOM) was added"),
                [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => converted("the file was saved as UTF-16"),
                [.., b'}', b'\r'] => converted("line endings were changed to CRLF"),
                _ if !scanned.is_whole => (Kind::Torn, "the log is cut at its end: the last line is incomplete".into()),
                _ => (Kind::Edited, "this line is not a record: it was edited or put in".into()),
            });
        };
        let key = || String::from_utf8_lossy(record.key_id.unwrap_or_default());
        Err(match seal {
            Seal::Good if record.version == VERSION => return Ok(record),
            Seal::Good => (
                Kind::NewerVersion,
                format!("this record has format version {}, which needs a later gatectl", record.version),
            ),
            Seal::Bad => (Kind::Edited, "this record was edited: its bytes do not match its seal".into()),
            Seal::Unkeyed => {
                (Kind::Rechained, "this record is unkeyed: it was written, or re-chained, without the key".into())
            }
            Seal::OtherKey if self.has_keys => {
                (Kind::WrongKey, format!("wrong key: this record was sealed with key {}, which was not given", key()))
            }
            Seal::OtherKey => {
                (Kind::NeedsKey, format!("this record was sealed with key {}; give that with --audit-key", key()))
            }
        })
    }
}
