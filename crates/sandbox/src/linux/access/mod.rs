//! Holds each process of a run to the rights of its call, under `--confine-network` and `--confine-secrets`.
//!
//! ```text
//! connect, send ──▶ sockets ──▶ verdict ──▶ continue, or fail
//!                      ├──▶ dns    (a socket of ours takes the place of one for the resolver)
//!                      └──▶ proxy  (and of one for a proxy)
//! open ──▶ secrets ──▶ the file, or whatever Landlock says
//! ```

mod dns;
mod http;
mod license;
mod names;
mod power;
mod proxy;
mod secrets;
mod sockets;
mod swap;
mod verdict;
mod waiter;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use shimgate_engine::path::Files;
use shimgate_engine::policy::rights::{AdmittedCall, Rights};
use shimgate_engine::{Decision, Rulebook};
use shimgate_gate::Gate;
use shimgate_gate::backend::Backend;
use shimgate_gate::sys::seccomp::{Access, Notice, Response};

use self::dns::Stub;
use self::license::Asker;
pub use self::license::License;
use self::names::Names;
use self::power::KnownSockets;
use self::proxy::Proxy;
pub use self::sockets::address_at;
use self::verdict::Answers;
use super::family::Kin;
use super::supervisor::{Supervisor, locked};
use super::target::{Target, tell};
use crate::Guard;

/// Of the uses of the agent's own tools, this many of the latest keep their rights.
const MOST_TOOL_USES: usize = 64;

/// What a supervisor knows of its run's connections and secrets.
pub struct Reach {
    guard: Guard,
    names: Names,
    stub: Stub,
    proxies: Vec<Proxy>,
    sockets: KnownSockets,
    answers: Answers,
    /// What the agent's own tools have been admitted to fetch and to read.
    tool_uses: Mutex<Vec<Rights>>,
    /// The hints that have been given.
    hinted: Mutex<HashSet<String>>,
    /// It stands in for the license of each process that has none.
    unlicensed: Arc<License>,
}

impl Reach {
    pub fn new(guard: Guard) -> Reach {
        Reach {
            names: Names::of_this_machine(),
            stub: Stub::default(),
            proxies: if guard.confines_network { Proxy::all(&guard.charter) } else { Vec::new() },
            sockets: KnownSockets::of(&guard.charter),
            answers: Answers::default(),
            tool_uses: Mutex::default(),
            hinted: Mutex::default(),
            unlicensed: Arc::default(),
            guard,
        }
    }

    /// The license of a call that `target` is making, which may begin a command.
    pub fn license(
        &self,
        book: &Rulebook,
        target: &Target,
        call: AdmittedCall,
        kin: &Kin,
        begins: bool,
    ) -> Arc<License> {
        let parent = kin.license();
        let real = &Files::new(target).real(call.real);
        let call = AdmittedCall { real, ..call };
        let rights = self.guard.charter.rights(book, target, call, parent.map(|parent| &parent.rights));
        for hint in self.guard.charter.hints(&rights) {
            if locked(&self.hinted).insert(hint.to_owned()) {
                tell::by_any_means(target, &format!("shimgate: {hint}\n"));
            }
        }
        Arc::new(License::new(rights, kin.arguments, parent.filter(|_| !begins).map(|parent| &**parent)))
    }

    pub fn note_tool_use(&self, decision: &Decision) {
        let rights = Rights::of_tool_use(decision);
        if !rights.is_empty() {
            let mut uses = locked(&self.tool_uses);
            uses.insert(0, rights);
            uses.truncate(MOST_TOOL_USES);
        }
    }
}

/// All that deciding takes, on any thread.
#[derive(Clone, Copy)]
pub struct Context<'c> {
    pub supervisor: &'static Supervisor,
    pub reach: &'static Reach,
    pub gate: &'c Gate,
    pub book: &'c Rulebook<'c>,
    pub backend: &'c Backend,
}

/// The part of a [`Context`] that another thread can take with it.
#[derive(Clone, Copy)]
struct Handle {
    supervisor: &'static Supervisor,
    reach: &'static Reach,
}

impl Context<'_> {
    fn handle(&self) -> Handle {
        Handle { supervisor: self.supervisor, reach: self.reach }
    }
}

impl Handle {
    /// Gives nothing if the gate is damaged.
    fn with<T>(self, work: impl FnOnce(Context) -> T) -> Option<T> {
        let Handle { supervisor, reach } = self;
        let gate = &(supervisor.run.gate)();
        let book = &gate.rulebook().ok()?;
        Some(work(Context { supervisor, reach, gate, book, backend: &Backend::of(&gate.settings) }))
    }
}

/// One held call that is no exec.
pub struct HeldAccess<'h> {
    pub context: Context<'h>,
    pub target: &'h Target,
    pub notice: &'h Notice,
}

impl HeldAccess<'_> {
    /// Gives nothing if the call has had its answer already.
    pub fn decide(&self, access: Access) -> Option<Response> {
        let decided = match access {
            Access::Connect { socket, to } => self.connect(socket, to),
            Access::SendTo { socket, to, payload } => self.send(socket, to, &|| Ok(vec![payload])),
            Access::SendMessage { socket, header } => self.send_message(socket, header),
            Access::SendMessages { socket, headers, count } => self.send_messages(socket, headers, count),
            Access::ReceiveFrom { socket, from, length_at } => Ok(self.receive(socket, || Ok((from, length_at)))),
            Access::ReceiveMessage { socket, header } => Ok(self.receive_message(socket, header)),
            Access::Open { path, flags } => return self.open(path, flags),
        };
        Some(decided.unwrap_or_else(Response::Fail))
    }

    fn asker(&self) -> Asker {
        Asker::of(self.context, self.target, *self.notice)
    }

    fn is_waiting(&self) -> bool {
        self.context.supervisor.listener.is_waiting(self.notice)
    }
}

/// Gives the bytes to each reader of what a confined process sends. It is for fuzzing.
pub fn read_untrusted(bytes: &[u8]) {
    dns::read_untrusted(bytes);
    http::read_untrusted(bytes);
}
