//! What is judged, and how it came to the gate.

use crate::model::{Access, Connection, Origin, Outlook, ToolUse};
use crate::submitted;

/// Something that a caller is about to do. Strings are in the lossless form of [`crate::text`].
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Starts a program with these words.
    Exec(&'a [String]),
    /// Gives this text to a shell.
    Shell(&'a str),
    /// A command string that [`submitted::split`] turned down, and why.
    Unsplit(&'a str, &'a submitted::Error),
    /// Touches a file, with no program between.
    File(&'a str, Access),
    /// Uses a tool of the agent's own.
    Tool(&'a ToolUse),
    /// Reaches for a device in a way that the adb gate cannot follow. The words are for its record.
    Unreadable(&'a [String], Obstacle),
    /// Connects to a host or a socket, or looks a name up.
    Connect(&'a Connection),
}

/// Why the adb gate cannot let something through, whatever the policy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    UnknownRequest,
    /// It connects to a device's daemon, with no adb server between.
    DirectConnection,
    /// An adb of another version tries to replace the server.
    ImplicitKill,
}

/// What the adb gate adds to what a call's words say.
#[derive(Clone, Copy, Default)]
pub struct DeviceState<'d> {
    /// An adb gate lies between the call and any device.
    pub has_gate_ahead: bool,
    /// What the same shell on the device has run before, as far as that bears on later statements.
    pub earlier_statements: &'d str,
    /// The call stands for the rest of a shell's input, which cannot be followed past this statement.
    pub last_read: Option<&'d str>,
    /// Paths at which the device has been found to have nothing to lose.
    pub empty_paths: &'d [String],
}

impl DeviceState<'_> {
    pub(crate) fn is_empty(&self, path: &str) -> bool {
        self.empty_paths.iter().any(|empty| empty == path)
    }
}

/// The way by which an action comes to the gate. It bounds what the gate can do to the action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Entrance {
    /// A tool is called through its link in the gate. `gatectl check` judges as this does.
    Link,
    /// The supervisor holds an exec that passed no link.
    Supervisor,
    /// An agent shows its command, or its use of a tool, to its pre-tool hook.
    Hook,
    Exec,
    Plan,
    Mcp,
    /// A client sends a request to the adb server. It is judged as the call of adb that would send it.
    Adb,
    /// The supervisor holds a connection, under `--confine-network` or `--confine-secrets`.
    Network,
}

impl Entrance {
    /// Whether the command is handed over for the gate to run: only named tools, and always in a scrubbed environment.
    pub fn is_submitted(self) -> bool {
        match self {
            Entrance::Exec | Entrance::Plan | Entrance::Mcp => true,
            Entrance::Link | Entrance::Supervisor | Entrance::Hook | Entrance::Adb | Entrance::Network => false,
        }
    }

    /// Whether the gate can change the words and the environment that the program gets.
    pub fn can_rewrite(self) -> bool {
        match self {
            // A hook's command has yet to pass a link, which can.
            Entrance::Link | Entrance::Hook | Entrance::Exec | Entrance::Plan | Entrance::Mcp => true,
            Entrance::Supervisor | Entrance::Adb | Entrance::Network => false,
        }
    }
}

/// An action, with where it happens and how it came.
#[derive(Clone, Copy)]
pub struct Call<'c> {
    pub action: Action<'c>,
    /// The directory is absolute, with its links resolved. It is absent if it has been deleted.
    pub cwd: Option<&'c str>,
    pub entrance: Entrance,
    /// The operator's directory for submitted commands, if the submitter has chosen `cwd` in its place.
    pub default_cwd: Option<&'c str>,
    pub origin: Origin,
    /// Without a supervisor, a link cannot tell the agent's housekeeping from the model's commands.
    pub is_origin_known: bool,
    /// The agent is starting its own installed program again, which the operator has chosen to run.
    pub is_restart: bool,
    /// It is made by a program that sets work aside and puts it back. See [`crate::Decision::vouches`].
    pub is_vouched_for: bool,
    /// It is absent until the call's victims have been looked at. Nothing then counts as saved, or as lost.
    pub outlook: Option<&'c Outlook>,
    pub device_state: DeviceState<'c>,
}

impl<'c> Call<'c> {
    pub fn new(action: Action<'c>, cwd: Option<&'c str>, entrance: Entrance) -> Call<'c> {
        Call {
            action,
            cwd,
            entrance,
            default_cwd: None,
            origin: Origin::Agent,
            is_origin_known: false,
            is_restart: false,
            is_vouched_for: false,
            outlook: None,
            device_state: DeviceState::default(),
        }
    }
}
