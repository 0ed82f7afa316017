//! Records as lines, JSON or CSV. In each, logged text stays text.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use anstream::{AutoStream, ColorChoice};
use jiff::tz::TimeZone;
use shimgate_engine::text::{printable, quote_all};

use crate::ui::output::write_escaped;

use crate::records::{EffectColumn, Record};

const COLUMNS: [&str; 18] = [
    "seq",
    "time",
    "event",
    "outcome",
    "decision",
    "confirm",
    "risk",
    "tool",
    "command",
    "cwd",
    "effects",
    "rule",
    "detail",
    "device",
    "device_string",
    "approved_by",
    "user",
    "run",
];

#[derive(PartialEq)]
pub enum Form {
    Lines,
    Json,
    Csv,
}

pub struct Printer {
    form: Form,
    out: BufWriter<Stdout>,
    is_terminal: bool,
    has_colour: bool,
    zone: TimeZone,
}

impl Printer {
    pub fn new(form: Form) -> io::Result<Printer> {
        let out = io::stdout();
        let is_terminal = out.is_terminal();
        let has_colour = AutoStream::choice(&out) != ColorChoice::Never;
        let mut printer = Printer { form, out: BufWriter::new(out), is_terminal, has_colour, zone: TimeZone::system() };
        if printer.form == Form::Csv {
            printer.row(COLUMNS.map(str::to_owned))?;
        }
        Ok(printer)
    }

    pub fn print(&mut self, record: &Record, line: &[u8]) -> io::Result<()> {
        match self.form {
            Form::Lines if self.has_colour => writeln!(self.out, "{:>6}  {}", record.seq, record.line(&self.zone)),
            Form::Lines => {
                writeln!(self.out, "{:>6}  {}", record.seq, anstream::adapter::strip_str(&record.line(&self.zone)))
            }
            Form::Json if self.is_terminal => {
                write_escaped(&mut self.out, &String::from_utf8_lossy(line)).and_then(|()| writeln!(self.out))
            }
            Form::Json => self.out.write_all(line).and_then(|()| writeln!(self.out)),
            Form::Csv => self.row(cells(record)),
        }
    }

    fn row(&mut self, cells: [String; COLUMNS.len()]) -> io::Result<()> {
        // A spreadsheet takes a cell that starts with one of these for a formula. Every cell is quoted, for those that
        // split at semicolons.
        let inert =
            |cell: String| if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell };
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        writer.write_record(cells.map(|cell| inert(printable(&cell))))?;
        self.out.write_all(&writer.into_inner().map_err(io::Error::other)?)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn cells(record: &Record) -> [String; COLUMNS.len()] {
    let columns = record.columns();
    let call = record.call_keys();
    let effect = |column: &EffectColumn| format!("{} {}", column.effect, column.target).trim_end().to_owned();
    [
        record.seq.to_string(),
        record.time.map_or(String::new(), |time| time.to_string()),
        record.event.kind().to_string(),
        call.map_or(String::new(), |call| call.outcome.to_string()),
        call.map_or(String::new(), |call| call.decision.to_string()),
        columns.confirm.into(),
        columns.risk.map_or(String::new(), |risk| risk.to_string()),
        columns.tool().into(),
        quote_all(&columns.argv),
        columns.cwd.into(),
        columns.effects.iter().map(effect).collect::<Vec<_>>().join(", "),
        columns.rule.into(),
        record.detail(),
        columns.serial.into(),
        columns.device_string.into(),
        call.and_then(|call| call.approved_by.as_deref()).unwrap_or_default().into(),
        columns.user.into(),
        columns.run.into(),
    ]
}
