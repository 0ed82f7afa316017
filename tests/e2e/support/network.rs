//! A network namespace for a test that confines connections.

use std::process::Command;

use super::{Run, in_checkout};

/// Starts the calling test again in a network of its own, and does `body` there.
pub fn in_own_network(body: impl FnOnce()) {
    const ISOLATED: &str = "SHIMGATE_TEST_IS_ISOLATED";
    if std::env::var_os(ISOLATED).is_some() {
        return body();
    }
    let test = std::thread::current();
    let mut again = Command::new(in_checkout("tests/confinement/isolated"));
    again.arg(std::env::current_exe().unwrap()).args(["--exact", test.name().unwrap()]);
    again.env(ISOLATED, "1").run().ok().says(" 1 passed");
}
