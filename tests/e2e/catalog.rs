//! The catalog against its own examples, and against the real tools.

use std::collections::BTreeSet;
use std::path::Path;

use shimgate_compile::examples::{self, Example};
use shimgate_compile::{Builtin, tool_names};
use shimgate_engine::catalog::Side;
use shimgate_engine::table::Table;

use crate::support::{Run, Sandbox, in_checkout, installed};

fn builtin() -> Builtin {
    Builtin::compile(&in_checkout("policies")).unwrap()
}

#[test]
fn every_example_holds() {
    let builtin = builtin();
    let failures: Vec<String> =
        examples::failures(Table(&builtin.table), &builtin.examples).unwrap().iter().map(ToString::to_string).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_tool_has_an_example() {
    let builtin = builtin();
    assert!(tool_names(Table(&builtin.table), Side::Host).len() >= 250);
    assert_eq!(builtin.without_examples, Vec::<String>::new());
}

/// Programs that a reading tool may start for its own ends: filters, and the plumbing of tools that are scripts.
const HELPERS: &str = include_str!("../data/read-helpers.txt");

/// What a traced run did that a reading command should not.
fn trespasses(trace: &str, example: &Example, sandbox: &Sandbox) -> BTreeSet<String> {
    let words: Vec<&str> = example.line.split(|c: char| !c.is_alphanumeric() && !"+-._[".contains(c)).collect();
    let allowed = |line: &&str| {
        line.split_once(':').is_some_and(|(tools, _)| tools.split(' ').any(|tool| tool == "*" || words.contains(&tool)))
    };
    let helpers: Vec<&str> =
        HELPERS.lines().filter(|line| !line.starts_with('#')).filter(allowed).flat_map(str::split_whitespace).collect();
    let is_allowed = |name: &str| {
        words.contains(&name) || helpers.iter().any(|helper| shimgate_engine::pattern::matches(helper, name))
    };
    let trespass = |line: &str| {
        let (call, arguments) = line.split_once(' ')?.1.trim_start().split_once('(')?;
        let path = arguments.split('"').nth(1)?;
        if call.starts_with("execve") {
            let name = Path::new(path).file_name()?.to_str()?;
            return (!is_allowed(name)).then(|| format!("started {name}"));
        }
        let only_opens =
            call.starts_with("open") && !["O_WRONLY", "O_RDWR", "O_CREAT"].iter().any(|flag| arguments.contains(flag));
        // strace shows the directory that a descriptor stands for between angle brackets.
        let directory = arguments
            .split_once('<')
            .filter(|(before, _)| !before.contains('"'))
            .and_then(|(_, rest)| rest.split('>').next());
        let path = directory.map_or(sandbox.workspace.clone(), Into::into).join(path);
        let in_home = path.strip_prefix(&sandbox.home).ok().and_then(Path::to_str).map(|path| format!("~/{path}"));
        let is_scratch = in_home.is_none() && ["/dev", "/proc", "/tmp"].iter().any(|place| path.starts_with(place))
            || path.starts_with(sandbox.root.join("tmp"));
        let shown = in_home.unwrap_or(path.display().to_string());
        (!only_opens && !is_scratch && !is_allowed(&shown)).then(|| format!("wrote {shown}"))
    };
    trace.lines().filter_map(trespass).collect()
}

/// The tool runs with no network, in namespaces of its own where all but the sandbox is read-only.
fn trace(sandbox: &Sandbox, example: &Example) -> String {
    let root = sandbox.root.to_str().unwrap();
    let output = sandbox.root.join("trace");
    let mut command = sandbox.command(installed("bwrap"));
    command.args([
        "--unshare-all",
        "--die-with-parent",
        "--new-session",
        "--cap-drop",
        "ALL",
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
    ]);
    command
        .args(["--tmpfs", "/run", "--tmpfs", "/tmp", "--bind", root, root])
        .arg(installed("strace"))
        .args(["-fqzy", "--seccomp-bpf", "-o"])
        .arg(&output);
    command.arg("-etrace=execve,execveat,?open,openat,?creat,?mkdir,mkdirat,?rename,renameat,renameat2,?unlink,unlinkat,?rmdir,?link,linkat,?symlink,symlinkat,?chmod,fchmodat,truncate");
    let ran = command.args(["timeout", "-s", "KILL", "5", "bash", "-c", &example.line]).run();
    let trace = std::fs::read_to_string(&output).unwrap_or_default();
    assert!(trace.contains("execve("), "strace did not run: {ran:?}");
    std::fs::remove_file(output).unwrap();
    trace
}

#[test]
fn reading_examples_only_read_when_they_are_really_run() {
    let builtin = builtin();
    let sandbox = Sandbox::new();
    // adb would start a server.
    let is_runnable = |example: &&Example| {
        let tool = example.line.split_whitespace().next().unwrap();
        example.expected == BTreeSet::from(["read".into()])
            && !["adb", "hdc", "fastboot"].contains(&tool)
            && which::which_in(tool, Some(&sandbox.path), "/").is_ok()
    };
    let runnable: Vec<&Example> = builtin.examples.iter().filter(is_runnable).collect();
    let check = |example: &&Example| {
        let found = trespasses(&trace(&sandbox, example), example, &sandbox);
        (!found.is_empty()).then(|| format!("{}: `{}` {found:?}", example.place, example.line))
    };
    let failures: Vec<String> = runnable.iter().filter_map(check).collect();
    assert!(
        runnable.len() > 150 && failures.is_empty(),
        "{} of {}:\n{}",
        failures.len(),
        runnable.len(),
        failures.join("\n")
    );

    let writing = Example {
        line: "touch new; cd src && mkdir made; find . -maxdepth 0 -exec /bin/ec'h'o {} +".into(),
        ..runnable[0].clone()
    };
    let caught = trespasses(&trace(&sandbox, &writing), &writing, &sandbox);
    assert!(
        caught.contains("wrote ~/project/new") && caught.contains("started echo") && caught.len() == 3,
        "{caught:?}"
    );
}
