//! Finds a place near a chain's end, without reading what comes before it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use flate2::read::MultiGzDecoder;
use shimgate_audit::MOST_RECORD_BYTES;

use super::Chain;

const FIRST_WINDOW: u64 = 16 << 10;
const USUAL_WINDOW: u64 = 1 << 20;

pub(super) fn is_gzipped(file: &File) -> bool {
    let mut start = [0; 2];
    file.read_exact_at(&mut start, 0).is_ok() && start == [0x1f, 0x8b]
}

/// Shows `is_start` each line from the last one backwards, and has `chain` start at or before the first that it takes.
/// A chain that can only be read forwards stays whole.
pub fn rewind(chain: &mut Chain, mut is_start: impl FnMut(&[u8]) -> bool) -> Result<()> {
    let Some(parts) = &mut chain.parts else { return Ok(()) };
    for index in (0..parts.len()).rev() {
        let part = &mut parts[index];
        let Some(file) = part.file() else { return Ok(()) };
        let found = if is_gzipped(&file) {
            in_gzipped(&file, part.length, &mut is_start)
        } else {
            in_plain(&file, part.length, &mut is_start)
        };
        if let Some(start) = found.with_context(|| format!("cannot read {}", part.name))? {
            part.start = start;
            parts.drain(..index);
            break;
        }
    }
    Ok(())
}

fn in_plain(file: &File, mut end: u64, is_start: &mut impl FnMut(&[u8]) -> bool) -> io::Result<Option<u64>> {
    let mut window = FIRST_WINDOW;
    let mut bytes = Vec::new();
    while end > 0 {
        let start = end.saturating_sub(window);
        bytes.resize((end - start) as usize, 0);
        file.read_exact_at(&mut bytes, start)?;
        let mut line_end = bytes.len();
        let line_starts = memchr::memrchr_iter(b'\n', &bytes[..line_end - 1]).map(|newline| newline + 1);
        for line_start in line_starts.chain((start == 0).then_some(0)) {
            if is_start(&bytes[line_start..line_end]) {
                return Ok(Some(start + line_start as u64));
            }
            line_end = line_start;
        }
        let has_no_line = line_end == bytes.len();
        if has_no_line && window > MOST_RECORD_BYTES as u64 {
            // It is no record, so it is passed over.
            line_end = 0;
        }
        window = if has_no_line { 2 * window } else { (2 * window).min(USUAL_WINDOW) };
        end = start + line_end as u64;
    }
    Ok(None)
}

/// A gzipped segment has no offsets, so it is read from its start.
fn in_gzipped(file: &File, length: u64, is_start: &mut impl FnMut(&[u8]) -> bool) -> io::Result<Option<u64>> {
    let mut packed = vec![0; length as usize];
    file.read_exact_at(&mut packed, 0)?;
    let mut unpacked = tempfile::tempfile()?;
    let length = io::copy(&mut MultiGzDecoder::new(&packed[..]).take(u64::MAX), &mut unpacked)?;
    Ok(in_plain(&unpacked, length, is_start)?.map(|_| 0))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn every_line_is_shown_once_and_whole_whatever_its_length() {
        for lengths in [vec![], vec![1], vec![16383, 16384, 1, 1, 70_000, 5], vec![3; 20_000], vec![3_000_000, 2]] {
            let lines = Vec::from_iter(lengths.iter().map(|length| "x".repeat(length - 1) + "\n"));
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(lines.concat().as_bytes()).unwrap();
            let mut seen = Vec::new();
            let mut note = |line: &[u8]| {
                seen.insert(0, line.len());
                false
            };
            assert_eq!(in_plain(&file, lines.concat().len() as u64, &mut note).unwrap(), None);
            assert_eq!(seen, lengths);
        }
    }
}
