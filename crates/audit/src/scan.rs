//! Checks the seal of every line of a stream on several threads, and hands the results over in order.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::key::{self, Key};
use crate::line::{Line, MOST_RECORD_BYTES};

/// Small enough to stay in a core's cache between being read and being hashed.
const BLOCK: usize = 256 << 10;
const MOST_THREADS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seal {
    Good,
    Bad,
    /// It is right as a plain hash, but keys were given.
    Unkeyed,
    /// It names a key that was not given.
    OtherKey,
}

pub(crate) struct Scanned<'b> {
    /// Without the newline.
    pub bytes: &'b [u8],
    pub is_whole: bool,
    pub record: Option<(Line<'b>, Seal)>,
}

fn check(line: &Line, keys: &[Key]) -> Seal {
    let fits = |key| key::seal(key, line.sealed) == *line.mac;
    let good_if = |fits| if fits { Seal::Good } else { Seal::Bad };
    match line.key_id {
        Some(id) => match keys.iter().find(|key| key.id().as_bytes() == id) {
            Some(key) if fits(Some(key)) => Seal::Good,
            _ if !keys.is_empty() && fits(None) => Seal::Unkeyed,
            Some(_) => Seal::Bad,
            None => Seal::OtherKey,
        },
        None if keys.is_empty() => good_if(fits(None)),
        None if fits(None) => Seal::Unkeyed,
        None => good_if(keys.iter().any(|key| fits(Some(key)))),
    }
}

struct Source<R> {
    reader: R,
    /// The start of a line that the last block ended in.
    carry: Vec<u8>,
    blocks: u64,
    is_done: bool,
}

impl<R: Read> Source<R> {
    /// Fills the start of `block` with whole lines, or with all that is left, and gives their length.
    fn fill(&mut self, block: &mut Vec<u8>) -> io::Result<usize> {
        let mut filled = self.carry.len();
        block.resize(block.len().max(filled + BLOCK), 0);
        block[..filled].copy_from_slice(&self.carry);
        loop {
            block.resize(block.len().max(filled + BLOCK / 2), 0);
            let end = block.len().min(filled + BLOCK);
            let count = match self.reader.read(&mut block[filled..end]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                count => count?,
            };
            let newline = memchr::memrchr(b'\n', &block[filled..filled + count]).map(|at| filled + at + 1);
            filled += count;
            self.is_done = count == 0 || filled > MOST_RECORD_BYTES + 2 * BLOCK;
            let length = if self.is_done { Some(filled) } else { newline };
            if let Some(length) = length {
                block[length..filled].clone_into(&mut self.carry);
                return Ok(length);
            }
        }
    }
}

struct Turn<F> {
    next: u64,
    visit: F,
    ended: Option<io::Result<()>>,
}

/// Shows `visit` each block's lines, until the stream ends or it breaks off.
pub(crate) fn scan(
    reader: impl Read + Send,
    keys: &[Key],
    visit: impl FnMut(&[Scanned]) -> ControlFlow<()> + Send,
) -> io::Result<()> {
    let source = Mutex::new(Source { reader, carry: Vec::new(), blocks: 0, is_done: false });
    let turn = Mutex::new(Turn { next: 0, visit, ended: None });
    let turned = Condvar::new();
    let work = || {
        let mut block = Vec::new();
        loop {
            let mut source = source.lock().unwrap_or_else(PoisonError::into_inner);
            if source.is_done {
                return;
            }
            let number = source.blocks;
            let filled = source.fill(&mut block);
            source.blocks += 1;
            source.is_done |= filled.is_err();
            drop(source);

            let lines = lines(&block[..*filled.as_ref().unwrap_or(&0)], keys);
            let turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
            let mut turn = turned.wait_while(turn, |turn| turn.next != number).unwrap_or_else(PoisonError::into_inner);
            if turn.ended.is_none() && (filled.is_err() || (turn.visit)(&lines).is_break()) {
                turn.ended = Some(filled.map(drop));
            }
            turn.next += 1;
            turned.notify_all();
            if turn.ended.is_some() {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        let threads = std::thread::available_parallelism().map_or(1, |count| count.get().min(MOST_THREADS));
        (1..threads).for_each(|_| drop(scope.spawn(work)));
        work();
    });
    turn.into_inner().unwrap_or_else(PoisonError::into_inner).ended.unwrap_or(Ok(()))
}

fn lines<'b>(mut block: &'b [u8], keys: &[Key]) -> Vec<Scanned<'b>> {
    let mut lines = Vec::with_capacity(block.len() / 400);
    while !block.is_empty() {
        let end = memchr::memchr(b'\n', block);
        let bytes = &block[..end.unwrap_or(block.len())];
        block = &block[end.map_or(block.len(), |end| end + 1)..];
        let record = Line::parse(bytes).map(|line| {
            let seal = check(&line, keys);
            (line, seal)
        });
        lines.push(Scanned { bytes, is_whole: end.is_some(), record });
    }
    lines
}
