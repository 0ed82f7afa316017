//! Puts a page on the screen. Nothing is wrapped here, so no text of a caller's can start a line.

use std::borrow::Cow;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, HighlightSpacing, List, ListState, Paragraph};
use shimgate_engine::text::{clip, printable};

use super::page::{Details, Page, Size, Tone};

const COMMON_KEYS: &str = "↑↓ select  space/b scroll  tab or 1-4 switch  q quit";

fn style(tone: Tone) -> Style {
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let coloured = |colour| if has_colour { Style::new().fg(colour) } else { Style::new() };
    match tone {
        Tone::Plain => Style::new(),
        Tone::Quiet => Style::new().dim(),
        Tone::Strong => Style::new().bold(),
        Tone::Good => coloured(Color::Green),
        Tone::Warning => coloured(Color::Yellow),
        Tone::Bad => coloured(Color::Red),
    }
}

/// Text that does not fit ends in an ellipsis, so that a part of a path is not taken for the whole.
fn line(text: &str, tone: Tone, columns: usize) -> Line<'_> {
    let mut most = columns;
    let mut fitted = Cow::Borrowed(text);
    while Span::raw(&*fitted).width() > columns {
        most -= 1;
        fitted = clip(text, most);
    }
    Line::styled(fitted, style(tone))
}

pub fn all(frame: &mut Frame, titles: &[(String, bool)], page: &Page, status: &str) {
    let area = frame.area();
    let size = Size { columns: area.width.into(), rows: area.height.into() };
    if !size.is_usable() {
        let Size { columns, rows } = Size::LEAST;
        return frame
            .render_widget(Paragraph::new(format!("Too small: it needs\n{columns} by {rows}. q quits.")), area);
    }
    let row = Constraint::Length(1);
    let [top, body, message, own_keys, common_keys] =
        Layout::vertical([row, Constraint::Fill(1), row, row, row]).areas(area);
    let tab = |(title, is_shown): &(String, bool)| {
        Span::styled(format!(" {title} "), if *is_shown { Style::new().reversed() } else { Style::new() })
    };
    frame.render_widget(
        Line::from_iter([Span::styled(" shimgate  ", style(Tone::Strong))].into_iter().chain(titles.iter().map(tab))),
        top,
    );

    let list_rows = if page.details.is_some() { size.list_rows() } else { size.body_rows() };
    let [above, below] = Layout::vertical([Constraint::Length(list_rows as u16), Constraint::Fill(1)]).areas(body);
    let list = List::new(page.list.iter().map(|row| line(&row.text, row.tone, size.columns - 2)))
        .highlight_symbol("> ")
        .highlight_spacing(HighlightSpacing::Always);
    frame.render_stateful_widget(
        list.highlight_style(Style::new().reversed()),
        above,
        &mut ListState::default().with_selected(page.selected),
    );
    if let Some(details) = &page.details {
        draw_details(frame, details, size, below);
    }

    match &page.question {
        Some(question) => {
            // The end of it is where the operator types.
            let question = printable(question);
            let overflow = (Line::from(&*question).width() + 1).saturating_sub(size.columns);
            let cursor = (Line::from(&*question).width() - overflow) as u16;
            frame.render_widget(
                Paragraph::new(question).style(style(Tone::Strong)).scroll((0, overflow as u16)),
                message,
            );
            frame.set_cursor_position((cursor, message.y));
        }
        None => frame.render_widget(line(&printable(status), Tone::Warning, size.columns), message),
    }
    frame.render_widget(line(&page.keys, Tone::Plain, size.columns), own_keys);
    if page.question.is_none() {
        frame.render_widget(Line::styled(COMMON_KEYS, style(Tone::Quiet)), common_keys);
    }
}

fn draw_details(frame: &mut Frame, details: &Details, size: Size, area: Rect) {
    let mut rule = Block::new().borders(Borders::TOP).border_style(style(Tone::Quiet));
    if let below @ 1.. = details.rows_below(size) {
        rule = rule.title(Line::styled(format!(" {below} more below "), style(Tone::Strong)).right_aligned());
    }
    let rows = details.rows.iter().skip(details.first).take(size.detail_rows());
    frame.render_widget(
        Paragraph::new(Vec::from_iter(rows.map(|row| line(&row.text, row.tone, size.columns)))).block(rule),
        area,
    );
}
