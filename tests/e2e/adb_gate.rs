//! The adb gate, between real clients, a real adb server and a real adbd. The tests are in `tests/adb/`, since most of the
//! clients are Python's.

use crate::support::{Run, Sandbox};

fn pytest(file: &str) {
    Sandbox::new().pytest("tests/adb/isolated", file);
}

#[test]
fn real_clients_are_judged() {
    pytest("tests/adb/test_clients.py");
}

#[test]
fn the_gate_keeps_its_place_before_the_server() {
    pytest("tests/adb/test_server.py");
}

#[test]
fn a_run_that_cannot_steer_does_not_start() {
    let sandbox = Sandbox::new();
    sandbox.in_container(&sandbox.gatectl("run --adb-gate -- true")).run().exits(125).says("`gatectl adb-gate`");
}
