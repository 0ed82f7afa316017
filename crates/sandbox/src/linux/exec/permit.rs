//! An exec that is no question: it has passed no link, or it is a link's last step.

use std::sync::atomic::Ordering::SeqCst;

use shimgate_audit::Receipt;
use shimgate_engine::policy::rights::AdmittedCall;
use shimgate_engine::policy::{Identity, Parent, Program, is_plain_tool};
use shimgate_engine::{Action, Call, Entrance, judge};
use shimgate_gate::backend::Backend;
use shimgate_gate::event::{Event, Helper};
use shimgate_gate::undo::{self, Provenance};
use shimgate_gate::{Attempt, Real, Stop, Text, layout, to_path};

use super::Exec;
use super::caller::{Admitted, Held};
use crate::linux::family::Label;
use crate::linux::recent::{Admission, Answer, Key};
use crate::linux::target::Target;

impl Exec<'_> {
    /// The error is the status that a link would have exited with.
    pub(super) fn permit(&self, target: &Target, program: &Program, argv: &[String]) -> Result<(), u8> {
        if to_path(&program.real) == self.gate.dir.join(layout::SHIM) {
            return Ok(());
        }
        let as_given = [std::slice::from_ref(&program.named), argv.get(1..).unwrap_or_default()].concat();
        let key = self.key(target, &as_given);
        if self.was_admitted(target, program, &as_given, key) {
            return Ok(());
        }
        let approval = self.earlier_approval(key)?;
        let caller = Held { exec: self, target, hook: None, approval, provenance: Provenance::default() };
        let parent = target.is_held().then_some(target as &dyn Parent);
        let permitted = match self.supervisor.run.execs.identify(self.book, program, argv, parent) {
            Identity::Ungated { .. } => Ok(()),
            Identity::Helper { rule, parent } => self.record_helper(&caller, program, rule, parent),
            Identity::Command { argv, .. } => self.admit_command(&caller, program, &argv, key),
        };
        if let Err(stop) = &permitted {
            self.supervisor.recent.remember(key, Answer::Refused(stop.status));
        }
        permitted.map_err(|stop| stop.status)
    }

    /// Whether this exec starts the agent itself, a tool whose link has asked, or an admitted script's interpreter.
    fn was_admitted(&self, target: &Target, program: &Program, argv: &[String], key: Key) -> bool {
        let is_agent = !self.supervisor.has_started.swap(true, SeqCst);
        let admission = if is_agent {
            self.begin_run(target, program, argv);
            Admission { receipt: Receipt::relayed(0), program: program.named.clone(), is_due: false, approval: None }
        } else if let Some(admission) = self.of_link(target, argv) {
            admission
        } else {
            return self.of_script(target, argv).is_some();
        };
        self.supervisor.recent.remember(key, Answer::Admitted(admission));
        true
    }

    fn begin_run(&self, target: &Target, program: &Program, argv: &[String]) {
        let Exec { supervisor, gate, book, backend, .. } = *self;
        let kin = supervisor.family.kin(target.pid);
        let Some(process) = kin.process else { return };
        let (command, _) = kin.command(true);
        let call = Call::new(Action::Exec(argv), target.cwd(), Entrance::Supervisor);
        // The operator has chosen this program, so it starts all the same. Its first command is asked about.
        let _ = undo::begin_run(gate, book, backend, call, &supervisor.run.id, &command);
        if command.has_begun() {
            supervisor.endings.watch(process, &command, || Backend::of(&gate.settings));
        }
        let _ = supervisor.launched.set(command.clone());
        let role = supervisor.run.origins.of_launched(book.programs(), argv);
        let adb_call = supervisor.run.adb_call.clone();
        let license = supervisor.reach.as_ref().and_then(|reach| {
            let mut decision = judge(book, target, call).ok()?;
            let is_agent = !is_plain_tool(book, &argv[0]);
            // Only a catalogued tool has been admitted for what its words name.
            if is_agent {
                decision.findings.clear();
            }
            let decision = &decision;
            // The operator has chosen it, wherever its file is.
            let call =
                AdmittedCall { argv, cwd: target.cwd(), real: &program.real, decision, is_approved: true, is_agent };
            Some(reach.license(book, target, call, &kin, true))
        });
        let command = Some(command);
        supervisor.family.label(process, Label { role, vouches: false, call: None, command, adb_call, license });
    }

    fn admit_command(&self, caller: &Held, program: &Program, argv: &[String], key: Key) -> Result<(), Stop> {
        let call = Call::new(Action::Exec(argv), caller.target.cwd(), Entrance::Supervisor);
        let real = Ok(Real { path: program.real.clone(), trail: None });
        let Admitted { receipt, approval, .. } =
            caller.admit_exec(argv, &Attempt { call, real: Some(&real), dropped: &[] })?;
        let admission = Admission { receipt, program: program.named.clone(), is_due: false, approval };
        self.supervisor.recent.remember(key, Answer::Admitted(admission));
        Ok(())
    }

    /// A helper whose record cannot be written does not start. The record has no argv, since nothing has looked for
    /// credentials in it.
    fn record_helper(&self, caller: &Held, program: &Program, rule: &str, parent: String) -> Result<(), Stop> {
        let helper = Helper {
            rule: rule.into(),
            real: Text(program.real.clone()),
            parent: Text(parent),
            pid: caller.target.pid,
            run: Some(self.supervisor.run.id.clone()),
        };
        let recorded = self.backend.record(&Event::Helper(helper), false).map_err(Stop::failure);
        recorded.map(drop).inspect_err(|stop| caller.explain(stop))
    }
}
