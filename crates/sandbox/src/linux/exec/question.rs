//! A link or a hook asks its supervisor to admit a call for it.

use nix::errno::Errno;
use shimgate_audit::Receipt;
use shimgate_engine::path::join;
use shimgate_engine::{Action, Call, Entrance, World};
use shimgate_gate::handover::{self, Question};
use shimgate_gate::sys::seccomp::Response;
use shimgate_gate::undo::Provenance;
use shimgate_gate::{Attempt, Real, RealError, Stop, to_path};

use super::Exec;
use super::caller::{Admitted, Held};
use crate::linux::recent::{Admission, Answer};
use crate::linux::target::Target;

impl Exec<'_> {
    pub(super) fn answer(&self, target: &Target, words: Vec<String>) -> Response {
        let result = match Question::read(words) {
            Some(Question::Shown(shown)) => self.admit_shown(target, &shown),
            Some(Question::Ended(id)) => {
                self.note_end_of_tool(id);
                return Response::Return(0);
            }
            Some(Question::Tool { argv, real }) if self.runs_this_gates_shim(target) => {
                let real = real.and_then(|real| self.check_real(&argv[0], real));
                self.admit_link(target, &argv, &real)
            }
            // Another gate's link is left to admit the call itself.
            _ => return Response::Fail(Errno::EBADF),
        };
        Response::Return(handover::answer(&result))
    }

    fn runs_this_gates_shim(&self, target: &Target) -> bool {
        target.link("exe").is_some_and(|exe| to_path(&exe).parent() == Some(&self.gate.dir))
    }

    /// A link is only believed if it names a program that the gate could have found for `tool`.
    fn check_real(&self, tool: &str, real: Real) -> Result<Real, RealError> {
        let settings = &self.gate.settings;
        let is_pinned = settings.pinned.iter().any(|(name, path)| name == tool && *path == real.path);
        let is_on_path = settings.real_path.iter().any(|directory| join(directory, tool) == real.path);
        if is_pinned || is_on_path { Ok(real) } else { Err(RealError::Missing) }
    }

    fn admit_link(&self, target: &Target, argv: &[String], real: &Result<Real, RealError>) -> Result<Receipt, Stop> {
        let key = self.key(target, argv);
        let approval = self.earlier_approval(key).map_err(|status| Stop { status, message: String::new() })?;
        let admitted = match self.of_script(target, argv) {
            Some(script) if real.is_ok() => Ok(Admitted {
                vouches: false,
                receipt: script.receipt,
                rewritten: None,
                approval: None,
                runs_file: true,
                adb_call: None,
                decision: None,
            }),
            _ => {
                let call = Call::new(Action::Exec(argv), target.cwd(), Entrance::Link);
                let caller = Held { exec: self, target, hook: None, approval, provenance: Provenance::default() };
                caller.admit_exec(argv, &Attempt { call, real: Some(real), dropped: &self.dropped_variables(target) })
            }
        };
        let recent = &self.supervisor.recent;
        let Admitted { receipt, rewritten, approval, .. } =
            admitted.inspect_err(|stop| recent.remember(key, Answer::Refused(stop.status)))?;
        let program = real.as_ref().map(|real| real.path.clone()).unwrap_or_default();
        let key = rewritten.map_or(key, |argv| self.key(target, &argv));
        recent.remember(key, Answer::Admitted(Admission { receipt, program, is_due: true, approval }));
        Ok(receipt)
    }

    /// The names of the variables that the link will withhold from its tool.
    fn dropped_variables(&self, target: &Target) -> Vec<String> {
        let environment = &self.book.policy.environment;
        if !environment.scrubs {
            return Vec::new();
        }
        let names = target.variables().into_iter().map(|(name, _)| name);
        names.filter(|name| environment.drops(name, Entrance::Link)).collect()
    }
}
