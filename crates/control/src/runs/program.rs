//! The program that `gatectl run` starts. It is the operator's choice, so as a rule it is logged and not judged.

use std::fs::File;
use std::io::Read;

use shimgate_engine::text;
use shimgate_gate::{Gate, Machine, Real, RealError, find_real, to_path};

/// The kernel reads this much of a `#!` line.
const FIRST_LINE: u64 = 256;

pub fn find(gate: &Gate, argv: &[String]) -> Result<Real, RealError> {
    let program = &argv[0];
    if !program.contains('/') {
        find_real(&gate.settings, argv, Machine.cwd().as_deref())
    } else if to_path(program).exists() {
        Ok(Real { path: program.clone(), trail: None })
    } else {
        Err(RealError::Missing)
    }
}

/// The argv to exec. `#!/usr/bin/env node` would find `node` in the gate, so the interpreter is looked up here.
pub fn with_interpreter(gate: &Gate, program: String, arguments: &[String]) -> Vec<String> {
    let mut argv = Vec::new();
    if let Some(mut interpreter) = started_by_env(&program)
        && let Ok(real) = find(gate, &interpreter)
    {
        interpreter[0] = real.path;
        argv = interpreter;
    }
    argv.push(program);
    argv.extend_from_slice(arguments);
    argv
}

/// The words after `env` in the `#!` line of `script`, if it has such a line.
fn started_by_env(script: &str) -> Option<Vec<String>> {
    let mut start = Vec::new();
    File::open(to_path(script)).ok()?.take(FIRST_LINE).read_to_end(&mut start).ok()?;
    let start = text::from_bytes(&start);
    let mut words = start.strip_prefix("#!")?.lines().next()?.split_whitespace();
    if !words.next()?.ends_with("/env") {
        return None;
    }
    let words: Vec<String> = words.skip_while(|word| *word == "-S").map(str::to_owned).collect();
    (!words.is_empty()).then_some(words)
}
