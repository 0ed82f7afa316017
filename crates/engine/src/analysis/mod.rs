//! From an action to the facts about it. Policy plays no part here, beyond saying where things are.

mod command;
mod connection;
pub(crate) mod credentials;
mod device;
mod git;
mod network;
mod paths;
mod recorder;
mod scope;
mod script;
mod secrets;
mod step;
mod tool_use;
mod transport;
mod victims;
mod when;

pub use device::statement::{InputUse, Statement, is_bare_shell};
pub(crate) use git::{Push, Update};

use self::recorder::Analysis;
use self::scope::{Invoked, Scope};
use crate::catalog::Side;
use crate::model::{Action, Call, Circumstance, DeviceCommand, Effect, Entrance, Facts, Finding, Marks, Word};
use crate::path::Files;
use crate::policy::hook;
use crate::rulebook::Rulebook;
use crate::world::World;

/// `side` is where the action starts. It is a device only for a rule that names a device's command.
pub(crate) fn analyse(book: &Rulebook, files: &Files, call: Call, side: Side) -> Facts {
    let dir = if side == Side::Host { call.cwd } else { Some("/") };
    let scope = &Scope { side, dir: dir.map(str::to_owned), ..Scope::default() };
    let mut analysis = Analysis::new(book, files, call, scope);
    match call.action {
        // An agent goes on with no hook if that cannot start, so no policy may keep it from starting.
        Action::Exec(argv) if hook::is_started_by(book, argv) => {}
        Action::Exec(argv) => command::analyse(&mut analysis, &Vec::from_iter(argv.iter().map(Word::literal)), scope),
        Action::Shell(text) => {
            if let Some(error) = script::analyse(&mut analysis, &Word::literal(text), scope) {
                analysis.add(Finding::new(Effect::Unknown).because(Circumstance::UnfinishedText.with(error)), scope);
            }
        }
        Action::File(path, access) => paths::touch(&mut analysis, &Word::literal(path), access, Marks::NONE, scope),
        Action::Tool(tool_use) => tool_use::analyse(&mut analysis, tool_use, scope),
        Action::Connect(attempt) => connection::analyse(&mut analysis, attempt, scope),
        Action::Unsplit(..) | Action::Unreadable(..) => {}
    }
    if analysis.findings().is_empty() {
        analysis.add(Finding::new(Effect::Read), scope);
    }
    analysis.finish()
}

/// The command for a device's shell, if `argv` is a call of adb or hdc that has one.
pub fn device_command(book: &Rulebook, world: &dyn World, argv: &[String]) -> Option<DeviceCommand> {
    analyse(book, &Files::new(world), Call::new(Action::Exec(argv), None, Entrance::Link), Side::Host).device_command
}
