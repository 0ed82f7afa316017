//! The terminal, in the state that the console needs, for as long as this lives.

use std::io::{self, IsTerminal, Stdout, Write};
use std::mem::ManuallyDrop;

use anyhow::Result;
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute};
use nix::sys::signal::{Signal, raise};
use nix::sys::termios::{FlushArg, tcflush};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

use super::page::Size;
use crate::ui::exit;

/// ratatui's own `drop` panics if the terminal has closed, and `give_back` does all that it would.
type Canvas = ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>;

pub struct Screen(Canvas);

fn take() -> io::Result<Canvas> {
    enable_raw_mode()?;
    // What was typed before the console showed is no answer to anything in it.
    tcflush(io::stdin(), FlushArg::TCIFLUSH)?;
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
    Terminal::new(CrosstermBackend::new(io::stdout())).map(ManuallyDrop::new)
}

fn give_back() {
    let _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}

impl Screen {
    pub fn enter() -> Result<Screen> {
        if !io::stdout().is_terminal() || std::env::var("TERM").is_ok_and(|term| term == "dumb") {
            return Err(exit::usage("the console needs a terminal that can move its cursor; use `gatectl watch`"));
        }
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        Ok(Screen(take().inspect_err(|_| give_back())?))
    }

    pub fn size(&self) -> io::Result<Size> {
        self.0.size().map(|size| Size { columns: size.width.into(), rows: size.height.into() })
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }

    /// For what moves nothing on the screen.
    pub fn send(&mut self, sequence: &str) -> io::Result<()> {
        io::stdout().write_all(sequence.as_bytes()).and_then(|()| io::stdout().flush())
    }

    /// Leaves the screen and comes back to a blank one, which the next drawing fills. In between it may stop, as for Ctrl-Z.
    pub fn start_afresh(&mut self, stops: bool) -> Result<()> {
        give_back();
        if stops {
            raise(Signal::SIGTSTP)?;
        }
        self.0 = take()?;
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}
