//! Reading a file or standard input, however it was saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::BadInput;

/// The longest line of a batch or of a policy test. The kernel passes no argv nearly this long.
const MOST_BYTES: u64 = 16 << 20;

fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What a message calls the input at `path`.
pub fn name(path: &Path) -> String {
    if is_standard_input(path) { "standard input".into() } else { path.display().to_string() }
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    let source: Box<dyn Read> = if is_standard_input(path) {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
    };
    // A byte order mark selects UTF-16 or is dropped. Without one, bytes pass as they are.
    Ok(Box::new(encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)))
}

/// Reads all of a file. `-` is standard input.
pub fn whole(path: &Path, most_bytes: u64) -> Result<Vec<u8>> {
    let name = name(path);
    let mut bytes = Vec::new();
    open(path)?.take(most_bytes + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > most_bytes {
        let mebibytes = most_bytes >> 20;
        bail!(BadInput::Malformed(format!("{name}: it goes on past byte {most_bytes}, the limit of {mebibytes} MiB")));
    }
    Ok(bytes)
}

pub struct Lines {
    reader: BufReader<Box<dyn Read>>,
    name: String,
    number: usize,
}

impl Lines {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Lines> {
        Ok(Lines { reader: BufReader::with_capacity(1 << 16, open(path)?), name: name(path), number: 0 })
    }

    /// `FILE:LINE` of the line last given.
    pub fn place(&self) -> String {
        format!("{}:{}", self.name, self.number)
    }

    /// Whether the next read may have to wait.
    pub fn is_drained(&self) -> bool {
        !self.reader.buffer().contains(&b'\n')
    }

    /// The next line, without the blanks around it.
    pub fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        self.number += 1;
        let length =
            (&mut self.reader).take(MOST_BYTES + 1).read_until(b'\n', &mut line).with_context(|| self.name.clone())?;
        if length as u64 > MOST_BYTES {
            bail!("{}: the line is longer than {} MiB", self.place(), MOST_BYTES >> 20);
        }
        Ok((length > 0).then(|| line.trim_ascii().to_vec()))
    }
}
