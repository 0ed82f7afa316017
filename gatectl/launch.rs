//! The program that `gatectl run` starts. It is the operator's choice, so as a rule it is logged and not judged.

use std::io::Read;

use anyhow::Result;
use shimgate_engine::catalog::{Role, Side};
use shimgate_engine::{Action, Call, Entrance, Rulebook, judge, text};
use shimgate_gate::{Gate, Machine, Real, RealError, find_real, to_path};

/// As much of a `#!` line as the kernel reads.
const FIRST_LINE: u64 = 256;

pub fn find(gate: &Gate, argv: &[String]) -> Result<Real, RealError> {
    match argv[0].contains('/') {
        true => {
            to_path(&argv[0]).exists().then(|| Real { path: argv[0].clone(), trail: None }).ok_or(RealError::Missing)
        }
        false => find_real(&gate.settings, argv, Machine.cwd().as_deref()),
    }
}

/// A catalogued tool is judged like any call, unless it is a shell or an interpreter: one that takes a script.
pub fn is_judged(book: &Rulebook, program: &str) -> bool {
    book.tool(Side::Host, program)
        .is_some_and(|tool| !tool.operands.iter().flatten().any(|slot| slot.role == Role::Script))
}

/// The argv to exec. `#!/usr/bin/env node` would find `node` in the gate, so the interpreter is looked up here.
pub fn with_interpreter(gate: &Gate, program: String, arguments: &[String]) -> Vec<String> {
    let mut start = Vec::new();
    let _ = std::fs::File::open(to_path(&program)).and_then(|file| file.take(FIRST_LINE).read_to_end(&mut start));
    let start = text::from_bytes(&start);
    let line = start.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let mut words = line.split_whitespace().map(str::to_owned);
    let is_env = words.next().is_some_and(|first| first.ends_with("/env"));
    let mut interpreter: Vec<String> = words.skip_while(|word| word == "-S").filter(|_| is_env).collect();
    match interpreter.first().and_then(|_| find(gate, &interpreter).ok()) {
        Some(real) => interpreter[0] = real.path,
        None => interpreter.clear(),
    }
    [interpreter, vec![program], arguments.to_vec()].concat()
}

/// The credentials that the catalog knows of in `argv`.
pub fn secrets(gate: &Gate, argv: &[String]) -> Result<Vec<String>> {
    Ok(judge(&gate.rulebook()?, &Machine, Call::new(Action::Exec(argv), None, Entrance::Link))?.secrets)
}
