//! Reading a file or standard input, however it was saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::exit::{self, Status};

/// The longest line of a batch or of a policy test. The kernel passes no argv nearly this long.
const MOST_BYTES: u64 = 16 << 20;

/// `-` is standard input. Gives its name too.
fn open(path: &Path) -> Result<(String, Box<dyn Read>)> {
    let (source, name): (Box<dyn Read>, _) = match path.to_str() {
        Some("-") => (Box::new(io::stdin()), "standard input".into()),
        _ => (
            Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?),
            path.display().to_string(),
        ),
    };
    // A byte order mark selects UTF-16 or is dropped. Without one, bytes pass as they are.
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    Ok((name, Box::new(decoded)))
}

/// All of a file, and its name.
pub fn whole(path: &Path, most_bytes: u64) -> Result<(String, Vec<u8>)> {
    let (name, reader) = open(path)?;
    let mut bytes = Vec::new();
    reader.take(most_bytes + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > most_bytes {
        bail!(Status(
            exit::BAD_JSON,
            format!("{name}: it goes on past byte {most_bytes}, the limit of {} MiB", most_bytes >> 20)
        ));
    }
    Ok((name, bytes))
}

pub struct Lines {
    reader: BufReader<Box<dyn Read>>,
    name: String,
    number: usize,
}

impl Lines {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Lines> {
        let (name, decoded) = open(path)?;
        Ok(Lines { reader: BufReader::with_capacity(1 << 16, decoded), name, number: 0 })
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
    pub fn next(&mut self) -> Result<Option<Vec<u8>>> {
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
