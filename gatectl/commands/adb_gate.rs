//! `gatectl adb-gate`: stands in front of an adb server, and judges each request.

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use shimgate_adb::Address;
use shimgate_control::adb::Standalone;
use shimgate_control::spec::{GateOptions, PolicyOptions};
use shimgate_gate::sys;

use super::options::PolicyArgs;
use crate::ui::exit;
use crate::ui::output::warn;

/// Each of its clients may need seven descriptors.
const DESCRIPTORS: u64 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// Where clients connect, on loopback [default: the adb server's own port, 5037]
    #[arg(long, value_name = "HOST:PORT", value_parser = Address::parse)]
    listen: Option<Address>,
    /// The real server [default: the usual one, which is moved to a private socket if the gate takes its port]
    #[arg(long, value_name = "HOST:PORT", value_parser = Address::parse)]
    upstream: Option<Address>,
    #[command(flatten)]
    options: PolicyArgs,
}

pub fn run(args: Args) -> Result<u8> {
    // They are held back from the start, so that a server which has been moved is always put back.
    let ending = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
    ending.thread_block()?;
    sys::ignore_write_signals();
    sys::share_heap();
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(DESCRIPTORS).min(hard), hard)?;

    let mut spec = GateOptions::from(PolicyOptions::from(args.options)).spec()?;
    let standalone = with_warnings(|warnings| Standalone::prepare(&mut spec, args.listen, args.upstream, warnings))?;
    let served = serve(&standalone, &spec.policy_spec.log_place(), ending);
    let has_moved_server = standalone.has_moved_server();
    with_warnings(|warnings| standalone.end(warnings))?;
    if has_moved_server {
        warn("the adb server is back on its own port, and is not gated");
    }
    served.map(|()| exit::OK)
}

fn serve(standalone: &Standalone, log: &str, ending: SigSet) -> Result<()> {
    let preset = standalone.gate.get().rulebook()?.policy.preset.name;
    let address = standalone.listener.address()?;
    warn(format!(
        "gating adb on {address}, before the server at {}, preset {preset}, log {log}",
        standalone.server.address
    ));
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || standalone.serve())?;
        let waited = ending.wait();
        standalone.listener.close();
        Ok(waited.map(drop)?)
    })
}

fn with_warnings<T>(step: impl FnOnce(&mut Vec<String>) -> Result<T>) -> Result<T> {
    let mut warnings = Vec::new();
    let result = step(&mut warnings);
    warnings.iter().for_each(warn);
    result
}
