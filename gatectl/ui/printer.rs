//! Records as lines, JSON or CSV. In each, logged text stays text.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use jiff::tz::TimeZone;
use shimgate_control::logs::{EffectColumn, Fate, Record};
use shimgate_engine::text::{printable, quote_all};
use shimgate_gate::explain::shown;

use crate::ui::output::write_escaped;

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
    Lines { with_wrapper: bool },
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

    pub fn print(&mut self, record: &Record, json: &[u8]) -> io::Result<()> {
        match self.form {
            Form::Lines { with_wrapper } => {
                let subject = record.wrapper().filter(|_| with_wrapper).unwrap_or_else(|| record.subject());
                let line = line_about(record, &subject, &self.zone);
                let line = if self.has_colour { line } else { anstream::adapter::strip_str(&line).to_string() };
                writeln!(self.out, "{:>6}  {line}", record.seq)
            }
            Form::Json if self.is_terminal => {
                write_escaped(&mut self.out, &String::from_utf8_lossy(json)).and_then(|()| writeln!(self.out))
            }
            Form::Json => self.out.write_all(json).and_then(|()| writeln!(self.out)),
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

/// One line for a person, with colours for `anstream` to keep or strip.
pub fn line(record: &Record, zone: &TimeZone) -> String {
    line_about(record, &record.subject(), zone)
}

fn line_about(record: &Record, subject: &str, zone: &TimeZone) -> String {
    let style = match record.fate() {
        Fate::Stopped => AnsiColor::Red.on_default(),
        Fate::Approved | Fate::Referred => AnsiColor::Yellow.on_default(),
        Fate::Ran => Style::new(),
        Fate::NoCall => Style::new().dimmed(),
    };
    let time =
        record.time.map_or(String::new(), |time| time.to_zoned_datetime(zone.clone()).strftime("%F %T").to_string());
    let detail = record.detail();
    let separator = if detail.is_empty() { "" } else { "  # " };
    format!("{time}  {style}{:11}{style:#} {subject}{separator}{detail}", shown(&record.verb()))
}
