//! `gatectl console` on a real pty, read through a terminal emulator.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::process::{Background, Terminal, eventually, is_running, wrapped};
use crate::support::{Gate, Run, Sandbox, built, installed, request_id};

/// Longer than the console waits before a key may answer a request.
const READING: Duration = Duration::from_millis(900);

struct Console {
    terminal: Terminal,
    emulator: vt100::Parser,
}

impl Console {
    fn start(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Console {
        let mut command = sandbox.gatectl("console");
        command.env("TERM", "xterm-256color").envs(variables.iter().copied());
        let sized = wrapped(&["sh", "-c", "stty rows 24 cols 80; exec \"$0\" \"$@\""], &command);
        let mut console = Console { terminal: Terminal::start(&sized), emulator: vt100::Parser::new(24, 80, 0) };
        console.shows("q quit");
        console
    }

    fn screen(&mut self) -> &vt100::Screen {
        self.terminal.take_in();
        self.emulator.process(&std::mem::take(&mut self.terminal.bytes));
        self.emulator.screen()
    }

    /// Waits for `text`, and gives the whole screen.
    #[track_caller]
    fn shows(&mut self, text: &str) -> String {
        let started = Instant::now();
        loop {
            let contents = Vec::from_iter(self.screen().rows(0, 200)).join("\n");
            if contents.contains(text) {
                return contents;
            }
            assert!(started.elapsed() < Duration::from_secs(60), "no {text:?} in\n{contents}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn presses(&mut self, keys: &str) -> &mut Console {
        self.terminal.types(keys);
        self
    }

    /// Reads request `id` as a person would, to its end.
    fn reads(&mut self, id: &str) -> &mut Console {
        self.shows(&format!("Request {id}"));
        self.presses("   ");
        std::thread::sleep(READING);
        self
    }

    fn resize(&mut self, rows: u16, columns: u16) {
        self.emulator.screen_mut().set_size(rows, columns);
        self.terminal.stty(&format!("rows {rows} cols {columns}"));
    }

    fn has_colour(&mut self) -> bool {
        let screen = self.screen();
        (0..24).any(|row| (0..80).any(|column| screen.cell(row, column).unwrap().fgcolor() != vt100::Color::Default))
    }
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.stand_in("terraform");
    sandbox
}

fn asked(gate: &Gate, command: &str) -> String {
    request_id(&gate.call(command).run().exits(75).err)
}

/// Starts a call that waits, and gives its request.
fn waiting(sandbox: &Sandbox, gate: &Gate, command: &str) -> (Background, String) {
    let before = sandbox.events("request").len();
    let call = Background::start(&mut gate.call(command));
    let request = eventually("it asks", || sandbox.events("request").get(before).cloned());
    (call, request["request"].as_str().unwrap().to_owned())
}

#[test]
fn requests_are_listed_newest_first_and_a_new_one_never_takes_the_place_of_the_open_one() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let older = asked(&gate, "terraform apply older");
    let newer = asked(&gate, "terraform apply newer");
    let mut console = Console::start(&sandbox, &[]);
    let screen = console.shows(&format!("Request {newer}"));
    assert!(screen.find("apply newer") < screen.find("apply older") && screen.contains("y once"), "{screen}");
    assert!(console.has_colour() && !console.terminal.screen.contains('\x07'));

    let (call, latest) = waiting(&sandbox, &gate, "terraform apply latest");
    assert!(console.shows("Requests (3)").contains(&format!("Request {newer}")));
    console.terminal.sees("\x1b]9;shimgate: needs approval: terraform apply latest\x1b\\\x07");
    console.reads(&newer).presses("n").shows(&format!("rejected {newer}"));
    console.reads(&latest).presses("y");
    call.finish().ok();
    console.reads(&older).presses("rask me later\r").shows("No request is waiting");
    console.presses("2").shows("answer     terraform apply older");
    assert_eq!(console.shows("terraform apply latest").matches("answer  ").count(), 3);
    console.presses("q");
    assert!(console.terminal.finish().success());
    gate.call("terraform apply older").run().exits(126).says("ask me later");
    assert_eq!(sandbox.stand_in_calls(), ["terraform apply latest"]);
}

#[test]
fn keys_that_were_meant_for_something_else_answer_nothing() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let older = asked(&gate, "terraform apply older");
    let newer = asked(&gate, "terraform apply newer");
    let mut console = Console::start(&sandbox, &[]);
    console.reads(&newer).presses("\x1b[200~y\x1b[201~").presses("nyyy");
    console.shows("that key was dropped");
    assert!(console.shows("Grants (0)").contains(&format!("Request {older}")));
    assert_eq!(Vec::from_iter(sandbox.events("answer").iter().map(|answer| answer["answer"].clone())), ["reject"]);
}

#[test]
fn a_typed_request_needs_its_challenge_and_its_text_cannot_disguise_itself() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let mut call = gate.call("terraform destroy");
    call.arg("\x1b[2J\nRequest 00000000 is harmless\u{202e}");
    let id = request_id(&call.run().exits(75).err);
    let mut console = Console::start(&sandbox, &[]);
    let screen = console.shows("y challenge");
    assert!(!screen.contains("\nRequest 00000000") && !screen.contains('\u{202e}'), "{screen}");
    console.reads(&id).presses("w").shows("needs its challenge");
    console.presses("yyes\r").shows("not the challenge");
    assert!(sandbox.events("answer").is_empty());
    let screen = console.presses("y").shows(" to allow ");
    let challenge = &screen.split_once("\nType ").unwrap().1[..6];
    console.presses(&format!("{challenge}\r")).shows("for one use");
    call.run().ok();
}

#[test]
fn a_request_is_widened_and_a_grant_is_revoked() {
    let sandbox = sandbox();
    let gate = sandbox.gate("");
    let always = asked(&gate, "terraform apply always");
    let a_while = asked(&gate, "terraform apply a-while");
    let mut console = Console::start(&sandbox, &[]);
    console.reads(&a_while).presses("w").shows("Grants (1)");
    console.presses("3").shows("x revoke");
    console.presses("x").shows("No grants");
    console.presses("1").reads(&always).presses("a").shows("added a rule");
    (0..2).for_each(|_| drop(gate.call("terraform apply always").run().ok()));
    console.presses("c").shows("cleared 0 requests");
    assert!(sandbox.listed("grants").iter().all(|grant| grant["id"] != a_while));
}

#[test]
fn a_deletion_is_shown_as_a_diff_and_restored() {
    let sandbox = sandbox();
    sandbox.write("draft.txt", "an afternoon\n");
    sandbox.gatectl("run -q -- rm draft.txt").run().ok();
    let mut console = Console::start(&sandbox, &[]);
    assert!(console.presses("4").shows("an afternoon").contains("rm draft.txt"));
    console.presses("un").shows("nothing was restored");
    console.presses("uy").shows("restored 1 file");
    assert_eq!(sandbox.read("draft.txt"), "an afternoon\n");
}

#[test]
fn it_follows_the_terminals_size_and_no_color() {
    let sandbox = sandbox();
    let id = asked(&sandbox.gate(""), "terraform apply");
    let mut console = Console::start(&sandbox, &[("NO_COLOR", "1")]);
    console.reads(&id);
    assert!(!console.has_colour());
    console.resize(8, 40);
    console.shows("Too small");
    console.presses("y");
    std::thread::sleep(READING);
    console.resize(40, 120);
    assert!(console.shows("1-4 switch").lines().nth(39).unwrap().contains("1-4 switch"));
    assert!(sandbox.events("answer").is_empty());
}

#[test]
fn the_terminal_is_restored_however_it_ends() {
    let sandbox = sandbox();
    for ending in [Ok("q"), Ok("\x03"), Err(Signal::SIGTERM), Err(Signal::SIGINT), Err(Signal::SIGHUP)] {
        let mut console = Console::start(&sandbox, &[]);
        assert!(console.screen().alternate_screen() && console.terminal.stty("-a").contains(" -echo "));
        match ending {
            Ok(keys) => drop(console.presses(keys)),
            Err(signal) => kill(Pid::from_raw(console.terminal.child.id() as i32), signal).unwrap(),
        }
        console.terminal.finish();
        let screen = console.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste(), "{ending:?}");
        assert!(console.terminal.stty("-a").contains(" echo "), "{ending:?}");
    }
    sandbox.gatectl("console").run().says("terminal");
}

#[test]
fn it_ends_when_its_window_is_closed() {
    let sandbox = sandbox();
    let gatectl = built(env!("CARGO_BIN_EXE_gatectl"));
    let line = format!("stty rows 24 cols 80; echo $$ > pid; exec {} console", gatectl.display());
    let mut window = Terminal::start(sandbox.command(installed("script")).args(["-qc", &line, "/dev/null"]));
    window.sees("Requests");
    drop(window);
    eventually("the console ends", || (!is_running(&sandbox.read("pid"))).then_some(()));
}

#[test]
fn watch_rings_the_desktop_is_told_and_the_queue_can_be_cleared() {
    let sandbox = sandbox();
    sandbox.tool("notify-send", "#!/bin/sh\necho \"$@\" >> \"$HOME/notified\"\n");
    sandbox.user_policy("approval.desktop = true");
    let gate = sandbox.gate("");
    asked(&gate, "terraform apply '<b>'");
    let notified = || std::fs::read_to_string(sandbox.home.join("notified")).ok();
    eventually("the desktop is told", || notified().filter(|text| text.contains("terraform apply '&lt;b&gt;'")));

    let mut operator = sandbox.watch("");
    let (call, _) = waiting(&sandbox, &gate, "terraform apply again");
    operator.sees("needs approval: terraform apply again\x1b\\\x07");
    sandbox.gatectl("reject --all start afresh").run().ok();
    call.finish().exits(126).says("start afresh");
    assert!(sandbox.listed("pending").is_empty());
}
