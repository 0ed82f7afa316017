//! A hook's workspace, its deadline, and its place in settings that people have edited.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::agents::{payload, reason};
use crate::support::process::{Background, eventually, wrapped};
use crate::support::{Run, Sandbox, built, installed};

#[test]
fn the_directory_that_the_model_chooses_is_never_the_workspace() {
    for (agent, tool) in [("claude", "Bash"), ("codex", "Bash"), ("gemini", "run_shell_command")] {
        let sandbox = Sandbox::new();
        let from = |directory: &str, command: &str| {
            let input =
                json!({"cwd": sandbox.home.join(directory), "tool_name": tool, "tool_input": {"command": command}});
            sandbox.gatectl(&format!("hook {agent}")).feed(input.to_string().as_bytes())
        };
        assert!(reason(from("Documents", "rm -r old")).contains("write.outside"), "{agent}");
        assert_eq!(from("Documents", "touch ../project/new").ok().out, "");
        assert_eq!(from("project/build", "rm app.apk").ok().out, "");
    }
}

#[test]
fn a_project_that_has_gone_is_not_replaced_by_the_current_directory() {
    let sandbox = Sandbox::new();
    let mut hook = sandbox.gatectl("hook claude");
    hook.env("CLAUDE_PROJECT_DIR", sandbox.home.join("gone"));
    assert!(reason(hook.feed(payload(&sandbox, "Bash", "touch a").as_bytes())).contains("cannot enter"));
}

/// A script that is the hook with `variables` set and `input` on its standard input.
fn hook_script(sandbox: &Sandbox, variables: &str, input: &str) -> PathBuf {
    let gatectl = built(env!("CARGO_BIN_EXE_gatectl"));
    sandbox.write("hook.sh", format!("export {variables}\nexec {} hook codex < {input}\n", gatectl.display()))
}

/// A hook whose clock the test can put forward.
struct Clock {
    file: PathBuf,
    script: PathBuf,
}

impl Clock {
    fn for_hook(sandbox: &Sandbox, input: &str) -> Clock {
        let library = wrapped(&["faketime", "-f", "+0"], &sandbox.sh("printf %s \"$LD_PRELOAD\"")).run().ok().out;
        let file = sandbox.write("clock", "+0\n");
        let variables = format!(
            "LD_PRELOAD='{library}' FAKETIME_TIMESTAMP_FILE={} FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=0",
            file.display()
        );
        Clock { file, script: hook_script(sandbox, &variables, input) }
    }

    fn put_forward(&self, seconds: u32) {
        let next = self.file.with_extension("next");
        fs::write(&next, format!("+{seconds}\n")).unwrap();
        fs::rename(next, &self.file).unwrap();
    }
}

#[test]
fn a_hook_that_is_stuck_denies_at_its_deadline() {
    let sandbox = Sandbox::new();
    let fifo = sandbox.workspace.join("input");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let clock = Clock::for_hook(&sandbox, "input");
    let hook = Background::start(sandbox.command("/bin/sh").arg(&clock.script));
    // More than a pipe holds, so the hook has started to read by the time that this returns. The input never ends.
    let mut input = fs::File::options().write(true).open(fifo).unwrap();
    std::io::Write::write_all(&mut input, &vec![b' '; 2 << 20]).unwrap();
    clock.put_forward(59);
    assert!(reason(hook.finish()).contains("no answer after 50 seconds"));
}

/// Starts a hook whose request an operator sees and leaves open, and gives its reason once `seconds` have passed.
fn reason_after_waiting(sandbox: &Sandbox, mut shell: Command, seconds: u32) -> String {
    sandbox.user_policy("approval.wait = 3600");
    sandbox.write("payload", payload(sandbox, "Bash", "git push origin a"));
    let _operator = sandbox.watch("");
    let clock = Clock::for_hook(sandbox, "payload");
    let hook = Background::start(shell.arg(&clock.script));
    let request = eventually("the request is filed", || sandbox.listed("pending").pop());
    let id = request["id"].as_str().unwrap();
    eventually("the hook is told of it", || is_in_transcript(hook.child.id(), id).then_some(()));
    clock.put_forward(seconds);
    let told = reason(hook.finish());
    // The jump can make the request look abandoned, and the hook then files it again.
    let filed = sandbox.events("request");
    assert!(filed.iter().any(|event| told.contains(event["request"].as_str().unwrap())), "{told}");
    told
}

/// Whether `text` is in the file in memory that a hook at or below process `top` is told things through.
fn is_in_transcript(top: u32, text: &str) -> bool {
    let below = shimgate_gate::process::descendants(top).unwrap().into_iter().map(|process| process.pid);
    let directories = below.chain([top]).filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok());
    directories.flatten().flatten().map(|entry| entry.path()).any(|descriptor| {
        descriptor.read_link().is_ok_and(|file| file.to_string_lossy().starts_with("/memfd:stop"))
            && fs::read_to_string(&descriptor).is_ok_and(|told| told.contains(text))
    })
}

#[test]
fn a_wait_that_runs_out_names_its_request() {
    let sandbox = Sandbox::new();
    reason_after_waiting(&sandbox, sandbox.command("/bin/sh"), 45);
}

#[test]
fn the_deadline_holds_while_a_supervisor_keeps_the_hook_waiting() {
    let sandbox = Sandbox::new();
    let told = reason_after_waiting(&sandbox, sandbox.gatectl("run -q --supervise -- sh"), 59);
    assert!(told.contains("no answer after 50 seconds"), "{told}");
}

#[test]
fn a_denial_has_a_reason_though_the_supervisors_words_are_lost() {
    let sandbox = Sandbox::new();
    let source =
        "#include <fcntl.h>\nint memfd_create(const char *n, unsigned f) { return open(\"/dev/null\", O_RDWR); }\n";
    sandbox.write("mute.c", source);
    sandbox.command(installed("cc")).args(["-shared", "-fPIC", "-o", "mute.so", "mute.c"]).run().ok();
    let script = hook_script(&sandbox, "LD_PRELOAD=./mute.so", "payload");
    for (command, expected) in [("git push origin a", "gatectl pending"), ("env ls", "is denied")] {
        sandbox.write("payload", payload(&sandbox, "Bash", command));
        let told = reason(sandbox.gatectl("run -q --supervise -- sh").arg(&script).run());
        assert!(told.contains(expected), "{told}");
    }
}

#[test]
fn a_command_with_a_nul_is_denied() {
    let sandbox = Sandbox::new();
    let script = hook_script(&sandbox, "A=1", "payload");
    sandbox.write("payload", payload(&sandbox, "Bash", "git push origin a # \0"));
    assert!(reason(sandbox.gatectl("run -q --supervise -- sh").arg(&script).run()).contains("NUL"));
}

#[test]
fn geminis_settings_keep_their_comments_and_layout() {
    for newline in ["\n", "\r\n"] {
        let sandbox = Sandbox::new();
        let lines = [
            "// Mine.",
            "{",
            "\t\"url\": \"http://a/*b*/\", /* inline */",
            "\t\"size\":   1.50,",
            "\t\"hooks\": {",
            "\t\t\"BeforeTool\": [",
            "\t\t\t// Lint first.",
            "\t\t\t{\"matcher\": \"replace\", \"hooks\": []}",
            "\t\t]",
            "\t} // The end.",
            "}",
            "",
        ];
        let file = sandbox.write("../.gemini/settings.json", lines.join(newline));
        sandbox.gatectl("hook gemini --install").run().ok();
        let first = sandbox.read(&file);
        assert!(first.starts_with(&format!("{},{newline}\t\t\t{{{newline}", lines[..8].join(newline))), "{first}");
        assert!(first.ends_with(&lines[9..].join(newline)) && first.contains("AfterTool"), "{first}");
        assert_eq!(first.matches('\n').count(), first.matches(newline).count());

        sandbox.gatectl("hook gemini --install --preset read_only").run().ok();
        assert_eq!(sandbox.read(&file), first.replace("hook gemini", "hook gemini --preset read_only"));
        sandbox.gatectl("hook gemini --install").run().ok();
        assert_eq!(sandbox.read(&file), first);
    }
}

#[test]
fn odd_settings_get_a_hook_that_the_agent_finds_or_are_left_alone() {
    let sandbox = Sandbox::new();
    let entries = sandbox.gatectl("hook gemini --print-config").run().ok().json()["hooks"]["BeforeTool"].take();
    let twice = json!({"hooks": {"BeforeTool": [entries[0], entries[0]]}}).to_string();
    for settings in ["", "{}", r#"{"hooks":null}"#, r#"{"hooks":{"a":[]},"hooks":{}}"#, &twice] {
        let file = sandbox.write("../.gemini/settings.json", settings);
        sandbox.gatectl("hook gemini --install").run().ok();
        let merged: Value = serde_json::from_str(&sandbox.read(&file)).unwrap();
        assert_eq!(merged["hooks"]["BeforeTool"], entries, "{settings}");
    }
    for settings in ["[]", r#"{"a":1,}"#, "{a:1}", r#"{"hooks":[]}"#, r#"{"hooks":{"BeforeTool":{}}}"#, "{ /* open"] {
        let file = sandbox.write("../.gemini/settings.json", settings);
        sandbox.gatectl("hook gemini --install").run().exits(3).says("was not changed");
        assert_eq!(sandbox.read(&file), settings);
    }
}
