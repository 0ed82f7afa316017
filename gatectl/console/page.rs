//! What a tab shows: a list, the details of its selected row, and the keys that apply.

use crossterm::event::KeyCode;

/// The title, the status and the keys take this many rows.
const FRAME_ROWS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    pub const LEAST: Size = Size { columns: 60, rows: 14 };

    /// On a smaller screen a request cannot be read, so none can be answered.
    pub fn is_usable(self) -> bool {
        self.columns >= Size::LEAST.columns && self.rows >= Size::LEAST.rows
    }

    pub fn body_rows(self) -> usize {
        self.rows.saturating_sub(FRAME_ROWS)
    }

    /// The list's share does not depend on its length, so that a new row moves nothing below it.
    pub fn list_rows(self) -> usize {
        self.body_rows() * 3 / 10
    }

    /// A rule lies between the list and the details.
    pub fn detail_rows(self) -> usize {
        self.body_rows().saturating_sub(self.list_rows() + 1)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Quiet,
    Strong,
    Good,
    Warning,
    Bad,
}

/// Its text holds no control characters.
#[derive(Clone, PartialEq)]
pub struct Row {
    pub text: String,
    pub tone: Tone,
}

impl Row {
    pub fn new(text: impl Into<String>, tone: Tone) -> Row {
        Row { text: text.into(), tone }
    }
}

#[derive(Default, PartialEq)]
pub struct Page {
    pub list: Vec<Row>,
    pub selected: Option<usize>,
    /// Without it, the list has the whole body.
    pub details: Option<Details>,
    /// It takes the place of the status while it waits for an answer.
    pub question: Option<String>,
    pub keys: String,
}

/// More rows than there may be room for.
#[derive(Clone, Default, PartialEq)]
pub struct Details {
    pub rows: Vec<Row>,
    pub first: usize,
}

impl Details {
    pub fn rows_below(&self, size: Size) -> usize {
        self.rows.len().saturating_sub(self.first + size.detail_rows())
    }

    /// Says whether `key` is one that scrolls.
    pub fn scroll(&mut self, key: KeyCode, size: Size) -> bool {
        match key {
            KeyCode::PageDown | KeyCode::Char(' ') => self.first += self.rows_below(size).min(size.detail_rows()),
            KeyCode::PageUp | KeyCode::Char('b') => self.first = self.first.saturating_sub(size.detail_rows()),
            _ => return false,
        }
        true
    }
}

/// Where `key` moves the selection to, in a list of `length` rows.
pub fn moved(key: KeyCode, from: usize, length: usize) -> Option<usize> {
    let last = length.checked_sub(1)?;
    match key {
        KeyCode::Down | KeyCode::Char('j') => Some(last.min(from + 1)),
        KeyCode::Up | KeyCode::Char('k') => Some(from.saturating_sub(1).min(last)),
        KeyCode::Home => Some(0),
        KeyCode::End => Some(last),
        _ => None,
    }
}
