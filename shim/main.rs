//! The multicall binary. Called through a link named after a tool, it finds its gate, admits the call and becomes
//! the real tool.
#![no_main]

mod place;

use std::convert::Infallible;
use std::ffi::CStr;

use shimgate_engine::{Entrance, text};
use shimgate_gate::limited::Limits;
use shimgate_gate::{Launch, Machine, Stop, ThisProcess, Variables, find_real, sys};

/// Judging the simplest call takes this many bytes of each.
const JUDGING_HEAP: usize = 36 << 10;
const JUDGING_STACK: usize = 20 << 10;

shimgate_gate::c_main!(run);
#[cfg(static_shim)]
shimgate_gate::skip_origin_lookup!();

fn run(arguments: &[&CStr]) -> u8 {
    std::panic::set_hook(Box::new(|panic| {
        std::process::exit(Stop::failure(format!("the gate has a bug: {panic}")).report().into())
    }));
    let Err(stop) = call(arguments);
    stop.report()
}

/// Only returns if the tool did not start.
fn call(arguments: &[&CStr]) -> Result<Infallible, Stop> {
    let mut argv: Vec<String> = arguments.iter().map(|argument| text::from_bytes(argument.to_bytes())).collect();
    let is_login = argv.first().is_some_and(|name| name.starts_with('-'));
    let (gate, tool) = place::open(&argv)?;
    argv.splice(..argv.len().min(1), [tool]);

    if !gate.settings.is_supervised {
        sys::map_ahead(JUDGING_HEAP, JUDGING_STACK);
    }
    let book = gate.rulebook().map_err(Stop::failure)?;
    let cwd = Machine.cwd();
    let real = find_real(&gate.settings, &argv, cwd.as_deref());
    let launch = Launch {
        argv: &argv,
        cwd: cwd.as_deref(),
        real,
        variables: Variables::inherited(),
        entrance: Entrance::Link,
        default_cwd: None,
    };
    let admitted = launch.admit_through_link(&gate, &book, &ThisProcess::default())?;
    let admitted = if is_login { admitted.as_login() } else { admitted };
    admitted.start(&gate, Limits::of(&gate.settings, &argv[0]))
}
