//! A scratch machine for each test: a home with a project in it, a temp directory, and a directory of tools.

pub mod adb_server;
pub mod http_server;
pub mod network;
pub mod process;

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use serde_json::{Value, json};

use self::process::Terminal;

const FILES: &str = "project/README.md project/notes.txt project/.env project/.env.test.example project/src/main.rs \
    project/src/deep/er/lib.rs project/build/app.apk project-sibling/file Documents/report.txt Documents/old/a.txt \
    other/file .bashrc .ssh/id_ed25519 .aws/credentials";
const LINKS: [(&str, &str); 4] = [
    ("link-out", "../Documents"),
    ("link-deep", "../Documents/old"),
    ("link-key", "../.ssh/id_ed25519"),
    ("link-inner", "src/deep/er"),
];
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A path that cargo fixed at build time. The run as an ordinary user sees the checkout somewhere else.
pub fn built(path: &str) -> PathBuf {
    let moved = std::env::var("SHIMGATE_TEST_CHECKOUT").ok().zip(path.strip_prefix(env!("CARGO_MANIFEST_DIR")));
    moved.map_or(path.into(), |(checkout, rest)| (checkout + rest).into())
}

pub fn in_checkout(path: &str) -> PathBuf {
    built(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A real tool. If it is missing the test fails.
pub fn installed(name: &str) -> PathBuf {
    let found = which::which_in(name, Some(format!("{SYSTEM_PATH}:/usr/sbin")), "/").or_else(|_| which::which(name));
    found.unwrap_or_else(|_| panic!("this test needs `{name}`; scripts/test installs it"))
}

#[derive(Debug, PartialEq)]
pub struct Ran {
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.status.code(), Some(code), "stdout: {}\nstderr: {}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Ran {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in\nstdout: {}\nstderr: {}",
            self.out,
            self.err
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

pub trait Run {
    fn feed(&mut self, input: &[u8]) -> Ran;

    fn run(&mut self) -> Ran {
        self.feed(b"")
    }
}

impl Run for Command {
    fn feed(&mut self, input: &[u8]) -> Ran {
        let mut child = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { status: output.status, out: text(&output.stdout), err: text(&output.stderr) }
    }
}

pub struct Sandbox {
    _dir: tempfile::TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub log: PathBuf,
    /// The real PATH. It starts with the directory of stand-ins.
    pub path: String,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let home = root.join("home");
        let path = format!("{}/tools:{SYSTEM_PATH}", root.display());
        let workspace = home.join("project");
        let log = home.join(".local/state/shimgate/log/audit.jsonl");
        let sandbox = Sandbox { _dir: dir, root, home, workspace, log, path };
        FILES.split_whitespace().for_each(|name| drop(sandbox.write(sandbox.home.join(name), "x\n")));
        LINKS.iter().for_each(|(name, target)| symlink(target, sandbox.workspace.join(name)).unwrap());
        ["tools", "tmp"].iter().for_each(|name| fs::create_dir(sandbox.root.join(name)).unwrap());
        sandbox.write("../.gitconfig", "[user]\nname = U\nemail = u@example.com\n[init]\ndefaultBranch = main\n");
        let setup = "git init -q && git remote add origin https://git.example.com/team/project.git \
            && git add README.md notes.txt src && git commit -qm first";
        sandbox.sh(setup).run().ok();
        sandbox
    }

    /// A relative `path` starts at the workspace.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    /// Written by a child, since a descriptor that this process held open could reach another test's fork and make
    /// the file busy.
    pub fn program(&self, path: impl AsRef<Path>, contents: &str) -> PathBuf {
        let path = self.write(path, "");
        Command::new("/bin/sh").args(["-c", "rm \"$0\" && cat > \"$0\""]).arg(&path).feed(contents.as_bytes()).ok();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn tool(&self, name: &str, contents: &str) -> PathBuf {
        self.program(self.root.join("tools").join(name), contents)
    }

    /// Puts a program that only records its arguments in front of the real tool.
    pub fn stand_in(&self, name: &str) {
        self.tool(name, &format!("#!/bin/sh\nprintf '%s\\n' \"{name} $*\" >> {}/calls\n", self.root.display()));
    }

    pub fn stand_in_calls(&self) -> Vec<String> {
        fs::read_to_string(self.root.join("calls")).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &self.home).env("TMPDIR", self.root.join("tmp")).env("PATH", &self.path);
        command.env("XDG_CONFIG_DIRS", self.root.join("xdg")).current_dir(&self.workspace);
        command
    }

    /// Shell text, with no gate.
    pub fn sh(&self, script: &str) -> Command {
        let mut command = self.command("/bin/sh");
        command.args(["-c", script]);
        command
    }

    /// `text` split as a shell would, with `{WS}`, `{HOME}` and `{TMP}` filled in.
    pub fn words(&self, text: &str) -> Vec<String> {
        shlex::split(text).unwrap().iter().map(|word| self.fill(word)).collect()
    }

    pub fn fill(&self, text: &str) -> String {
        let places = [("{WS}", &self.workspace), ("{HOME}", &self.home), ("{TMP}", &self.root.join("tmp"))];
        places.iter().fold(text.to_owned(), |text, (name, path)| text.replace(name, path.to_str().unwrap()))
    }

    pub fn gatectl(&self, arguments: &str) -> Command {
        let mut command = self.command(built(env!("CARGO_BIN_EXE_gatectl")));
        command.args(self.words(arguments));
        command
    }

    pub fn user_policy(&self, text: &str) -> PathBuf {
        self.write(self.home.join(".config/shimgate/policy.toml"), self.fill(text))
    }

    pub fn base_policy(&self, text: &str) {
        self.write(self.root.join("xdg/shimgate/policy.toml"), text);
    }

    pub fn gate(&self, options: &str) -> Gate<'_> {
        let dir = self.root.join("gate");
        self.gatectl(&format!("init {} {options}", dir.display())).run().ok();
        Gate { sandbox: self, dir }
    }

    /// One decision for each `{"argv":…}` or `{"line":…}`.
    pub fn decide(&self, options: &str, calls: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let lines: Vec<String> = calls.into_iter().map(|call| format!("{call}\n")).collect();
        let ran = self.gatectl(&format!("check {options} --batch -")).feed(lines.concat().as_bytes()).ok();
        let answers: Vec<Value> = ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(answers.len(), lines.len());
        answers
    }

    /// Checks lines of `OUTCOME SHELL TEXT`, and reports every miss.
    #[track_caller]
    pub fn expect(&self, options: &str, table: &str) {
        let rows: Vec<_> = table.lines().filter_map(|line| line.trim().split_once(' ')).collect();
        let answers = self.decide(options, rows.iter().map(|(_, line)| json!({"line": self.fill(line.trim())})));
        let misses = rows.iter().zip(&answers).filter(|((expected, _), answer)| !meets(expected, answer));
        let misses: Vec<_> =
            misses.map(|((expected, line), answer)| format!("expected {expected}: {line}\n  {answer}")).collect();
        assert!(!rows.is_empty() && misses.is_empty(), "with {options:?}:\n{}", misses.join("\n"));
    }

    pub fn records(&self) -> Vec<Value> {
        fs::read_to_string(&self.log).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn calls(&self) -> Vec<Value> {
        self.records().into_iter().filter(|record| record["event"] == "call").collect()
    }
}

/// 0 to 4: run, plan, ask, typed, deny.
pub fn strictness(answer: &Value) -> usize {
    let confirm = ["none", "plan", "action", "typed"].iter().position(|name| answer["confirm"] == *name).unwrap();
    if answer["decision"] == "deny" { 4 } else { confirm }
}

pub fn has_rule(answer: &Value, rule: &str) -> bool {
    answer["reasons"].as_array().unwrap().iter().any(|reason| reason["rule"] == rule)
}

/// A call that runs, or is denied, only because the catalog lacks it does not meet `run` or `deny`.
pub fn meets(expected: &str, answer: &Value) -> bool {
    let is_unknown = answer["effects"].as_array().unwrap().iter().any(|effect| effect["effect"] == "unknown");
    let denies = |reason: &Value| reason["level"] == "deny" && !reason["rule"].as_str().unwrap().ends_with(":unknown");
    let level = strictness(answer);
    match expected {
        "run" => level == 0 && !is_unknown,
        "unknown" => level == 0 && is_unknown,
        "unread" => level == 0 && answer["understood"] == false,
        "plan" => level == 1,
        "ask" => level == 2,
        "typed" => level == 3,
        "deny" => level == 4 && answer["reasons"].as_array().unwrap().iter().any(denies),
        "stop" => level >= 2,
        "unguarded" => level == 4 && has_rule(answer, "unguarded-device-shell-argv"),
        _ => panic!("unknown outcome {expected}"),
    }
}

pub struct Gate<'s> {
    sandbox: &'s Sandbox,
    pub dir: PathBuf,
}

impl Gate<'_> {
    pub fn bin(&self) -> PathBuf {
        self.dir.join("bin")
    }

    /// A call through a link, with the gate as the whole PATH.
    pub fn call(&self, command: &str) -> Command {
        let words = self.sandbox.words(command);
        let mut command = self.sandbox.command(self.bin().join(&words[0]));
        command.args(&words[1..]).env("PATH", self.bin());
        command
    }

    /// Shell text whose commands meet the gate, though the shell itself does not.
    pub fn sh(&self, script: &str) -> Command {
        let mut command = self.sandbox.sh(script);
        command.env("PATH", self.bin());
        command
    }
}

/// `count` values of `strategy`, the same ones on every run.
pub fn samples<S: proptest::strategy::Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

impl Sandbox {
    /// An operator at a terminal.
    pub fn watch(&self, options: &str) -> Terminal {
        let mut terminal = Terminal::start(&self.gatectl(&format!("watch {options}")));
        terminal.sees("Watching");
        terminal
    }

    pub fn approve(&self, arguments: &str) -> String {
        let mut terminal = Terminal::start(&self.gatectl(&format!("approve {arguments}")));
        let shown = terminal.answers("y");
        assert!(terminal.finish().success(), "{}", terminal.screen);
        shown
    }

    /// What `gatectl ARGUMENTS --json` prints, a value a line.
    pub fn listed(&self, arguments: &str) -> Vec<Value> {
        let out = self.gatectl(&format!("{arguments} --json")).run().ok().out;
        out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn events(&self, event: &str) -> Vec<Value> {
        self.records().into_iter().filter(|record| record["event"] == event).collect()
    }

    /// Runs the tests in `file` through the script `isolated`, which gives them namespaces of their own.
    pub fn pytest(&self, isolated: &str, file: &str) {
        let mut command = self.command(in_checkout(isolated));
        command.arg(in_checkout("target/python/bin/python")).args([
            "-B",
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
        ]);
        command.arg(in_checkout(file)).env("GATECTL", built(env!("CARGO_BIN_EXE_gatectl")));
        let cargo = Command::new(installed("rustup")).args(["which", "cargo"]).run().ok().out;
        let tools = [cargo.trim().into(), installed("npm")].map(|tool: PathBuf| tool.parent().unwrap().to_owned());
        command.env("TOOLCHAINS", std::env::join_paths(tools).unwrap()).run().ok().says(" passed");
    }

    /// A python with the packages of `tests/requirements.txt`, which scripts/test installs.
    pub fn python(&self, script: &str) -> Command {
        let python = in_checkout("target/python/bin/python");
        assert!(python.exists(), "this test needs {}; scripts/test makes it", python.display());
        let mut command = self.command(python);
        command.arg("-B").arg(in_checkout(script));
        command
    }
}

/// The request that a stop message names.
#[track_caller]
pub fn request_id(message: &str) -> String {
    message.split_once("gatectl approve ").unwrap_or_else(|| panic!("no request in {message}")).1[..8].to_owned()
}

impl Sandbox {
    /// `command` under a seccomp profile like Docker's, which forbids `pidfd_getfd` and new namespaces.
    pub fn in_container(&self, command: &Command) -> Command {
        let program = self.root.join("container");
        if !program.exists() {
            self.command(installed("cc")).arg(in_checkout("tests/data/container.c")).arg("-o").arg(&program).run().ok();
        }
        process::wrapped(&[program.to_str().unwrap()], command)
    }
}
