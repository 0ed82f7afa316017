//! Starts the policy's notify command, and the desktop's. Nothing waits for them, and nothing that they do is an answer.

use std::io::{self, Seek, Write};
use std::process::{Command, Stdio};

use shimgate_engine::text::shorten;

use super::Request;
use crate::{Settings, explain, sys, to_path};

const BODY_CHARACTERS: usize = 200;

/// What finds a desktop. The rest of the environment is the agent's to choose, and this command is not judged.
const KEPT: [&str; 8] =
    ["HOME", "USER", "LANG", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

pub(super) fn start(settings: &Settings, request: &Request) -> io::Result<()> {
    let on_desktop = if settings.handling.desktop { on_desktop(request) } else { Vec::new() };
    let results = [&settings.handling.notify, &on_desktop].map(|argv| start_one(settings, argv, request));
    results.into_iter().collect()
}

/// The command that shows the request on the desktop. The caller's text is only ever an argument.
fn on_desktop(request: &Request) -> Vec<String> {
    let title = format!("shimgate: request {} needs approval", request.id);
    let body = shorten(&explain::written(request.text.as_deref(), &request.argv), BODY_CHARACTERS).into_owned();
    if cfg!(target_os = "macos") {
        let script = "on run {title, body}\ndisplay notification body with title title\nend run";
        return ["osascript", "-e", script, &title, &body].map(str::to_owned).into();
    }
    // notify-send reads escapes in the body, and the desktop then reads markup.
    let body = body.replace('\\', "\\\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    ["notify-send", "--app-name=shimgate", "--", &title, &body].map(str::to_owned).into()
}

fn start_one(settings: &Settings, argv: &[String], request: &Request) -> io::Result<()> {
    let Some((program, arguments)) = argv.split_first() else { return Ok(()) };
    let mut input = tempfile::tempfile()?;
    input.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
    input.rewind()?;
    let mut command = Command::new(to_path(program));
    command.args(arguments.iter().map(|argument| to_path(argument))).current_dir("/").env_clear();
    command.envs(KEPT.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.env("PATH", to_path(&settings.real_path.join(":")));
    let mut starter = sys::detach(command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()))
        .spawn()
        .map_err(|error| io::Error::other(format!("{program}: {error}")))?;
    // A supervisor may have reaped it already.
    let _ = starter.wait();
    Ok(())
}
