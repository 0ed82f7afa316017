//! What `gatectl` prints. Text from a call, a file or a path must not be able to act on the terminal.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use shimgate_engine::text::{deceives, printable};

/// One line on standard output.
pub fn say(line: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(line.as_ref()))
}

/// One line on standard error.
pub fn warn(message: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "gatectl: {}", printable(message.as_ref()));
}

/// One line of JSON on standard output.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    write_json(&mut out, value)?;
    out.flush()
}

pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut Serializer::with_formatter(&mut *out, Escaping))?;
    writeln!(out)
}

/// Writes a piece of JSON with each character that a terminal would act on as an escape. The value stays the same.
pub fn write_escaped<W: Write + ?Sized>(out: &mut W, json: &str) -> io::Result<()> {
    if json.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return out.write_all(json.as_bytes());
    }
    for character in json.chars() {
        if deceives(character) {
            character.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        } else {
            write!(out, "{character}")?;
        }
    }
    Ok(())
}

struct Escaping;

impl Formatter for Escaping {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        write_escaped(out, fragment)
    }
}
