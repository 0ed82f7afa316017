//! Which of the running commands a loss is listed under. In doubt it is listed under each, so that any of them restores it.

use shimgate_engine::path::is_within;

use crate::running::{Owner, Running};
use crate::saved::Saved;

/// A command that ran while a checkpoint's tree lost something.
#[derive(Clone, Copy)]
pub(crate) struct Suspect<'s> {
    pub running: &'s Running,
    pub is_over: bool,
}

impl Suspect<'_> {
    fn claims(&self, path: &str) -> bool {
        self.running.claims.iter().any(|claim| is_within(path, claim))
    }

    fn could_have_made(&self, changed: Option<i64>) -> bool {
        let was_too_late = self.running.header.ended.zip(changed).is_some_and(|(ended, changed)| changed > ended);
        (self.is_over || !self.running.is_in_background) && !was_too_late
    }

    /// An agent may show its hook a command that it then does not run, as when its user declines.
    pub fn has_run(&self, lost: &[Saved]) -> bool {
        let is_in_doubt = matches!(self.running.owner, Owner::Hook(_)) && self.running.header.ended.is_none();
        !is_in_doubt || self.running.claims.is_empty() || lost.iter().any(|saved| self.claims(&saved.path))
    }
}

/// The indexes of those to blame for `path`. `changed` is when what is there now was written, if anything is there.
pub(crate) fn for_loss(suspects: &[Suspect], path: &str, changed: Option<i64>) -> Vec<usize> {
    let those = |test: &dyn Fn(&Suspect) -> bool| Vec::from_iter((0..suspects.len()).filter(|&at| test(&suspects[at])));
    let claiming = those(&|suspect| suspect.claims(path));
    if claiming.is_empty() { those(&|suspect| suspect.could_have_made(changed)) } else { claiming }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Header;

    #[test]
    fn a_loss_falls_on_who_named_it_or_else_on_all_who_could_have() {
        let command = |claim: &str, ended, is_in_background| Running {
            claims: vec![claim.into()],
            is_in_background,
            ..Running::new(Header { ended, ..Header::default() }, Owner::Hook(None))
        };
        let commands = [command("/w/a", Some(10), false), command("/w/b", None, false), command("/w/c", None, true)];
        let suspects = commands.each_ref().map(|running| Suspect { running, is_over: running.header.ended.is_some() });
        for (path, changed, expected) in [
            ("/w/a/x", Some(99), &[0][..]),
            ("/w/c", None, &[2]),
            ("/w/ab", None, &[0, 1]),
            ("/w/x", Some(10), &[0, 1]),
            ("/w/x", Some(11), &[1]),
        ] {
            assert_eq!(for_loss(&suspects, path, changed), expected, "{path} {changed:?}");
        }
    }
}
