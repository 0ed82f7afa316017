//! Reading a chain's records in order. Nothing is verified here.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::Result;
use shimgate_audit::MOST_RECORD_BYTES;

use super::{Chain, Record};

/// Takes a warning about a line that is no record. Reading then goes on.
pub type Warn<'w> = &'w dyn Fn(String);

/// Shows `visit` each record of `chain` with its line.
pub fn read(chain: Chain, warn: Warn, visit: impl FnMut(Record, &[u8]) -> io::Result<()>) -> Result<()> {
    read_where(chain, warn, |_| true, visit)
}

/// The same for the lines that `may_matter`. The others are not decoded.
pub fn read_where(
    chain: Chain,
    warn: Warn,
    may_matter: impl Fn(&[u8]) -> bool,
    mut visit: impl FnMut(Record, &[u8]) -> io::Result<()>,
) -> Result<()> {
    let mut starts = Vec::from_iter(chain.parts.iter().flatten().map(|part| part.start)).into_iter();
    chain.read(
        |file| file,
        |name, file| {
            let name = match starts.next() {
                Some(start @ 1..) => &format!("{name} (from byte {start})"),
                _ => name,
            };
            read_file(name, &may_matter, file, warn, &mut visit)
        },
    )
}

fn read_file(
    name: &str,
    may_matter: &impl Fn(&[u8]) -> bool,
    file: impl Read,
    warn: Warn,
    visit: &mut impl FnMut(Record, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if (&mut file).take(MOST_RECORD_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        } else if !may_matter(&line) {
            continue;
        }
        match Record::parse(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line)) {
            Ok(record) => visit(record, line.trim_ascii_end())?,
            Err(_) => warn(format!("{name}:{number}: this line is not a record; see `gatectl verify`")),
        }
    }
    Ok(())
}
