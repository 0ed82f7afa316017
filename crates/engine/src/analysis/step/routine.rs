//! Whether a command's words bear out the routine that the catalog takes it for.

use super::{Step, Use};
use crate::analysis::git;
use crate::catalog::{DeclaredEffect, Placed, Role};
use crate::model::{Routine, Word};
use crate::syntax::shell::{Input, Listing};
use crate::syntax::url;

impl Step<'_, '_> {
    pub(super) fn note_routine(&mut self, uses: &[Use]) {
        let Some(routine) = self.routine.filter(|_| self.parsed.unknown_options.is_empty()) else { return };
        let with_role = |role| uses.iter().filter(move |used| used.role == role).flat_map(|used| used.words.iter());
        let holds = if routine == Routine::PlainFetch {
            let sends = self
                .declarations
                .iter()
                .any(|own| matches!(own.effect, DeclaredEffect::Placed(Placed::Send | Placed::SendDelete)));
            let is_plain = with_role(Role::Url).chain(with_role(Role::Remote)).all(is_plain_url);
            is_plain && !sends && with_role(Role::Secret).next().is_none() && self.words.iter().all(Word::is_literal)
        } else {
            // A pull request or an issue can be given by its URL, which names its repository.
            let by_url = self.parsed.operands.iter().filter(|word| word.text.contains("://"));
            let by_url = by_url.map(|url| url.part(url.text.rsplitn(3, '/').last().unwrap_or_default()));
            let named = Vec::from_iter(with_role(Role::Repository).cloned().chain(by_url));
            self.parsed.operands.iter().all(Word::is_literal)
                && !self.is_given_secret()
                && git::is_own_repository(self.analysis, self.invoked(), &named)
        };
        if holds {
            self.analysis.describe_routine(routine, &self.scope);
        }
    }

    /// Whether a secret variable, or the whole environment, stands in its words or comes on its input.
    fn is_given_secret(&self) -> bool {
        let input = self.scope.input.as_ref().and_then(Input::text);
        let unread = self.words.iter().chain(input).filter(|word| word.is_unread());
        let mut names =
            unread.flat_map(|word| word.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '('));
        let is_secret =
            |name| matches!(name, "(env" | "(printenv") || self.analysis.book().programs().is_secret_variable(name);
        matches!(self.listed_input(), Some(Listing::Variables)) || names.any(is_secret)
    }
}

/// Whether it is a web address with no user, and no credential in its query.
pub(in crate::analysis) fn is_plain_url(word: &Word) -> bool {
    let (scheme, rest) = url::split_scheme(&word.text).unwrap_or(("http".into(), &word.text));
    let has_user = rest.trim_start_matches('/').split('/').next().is_some_and(|authority| authority.contains('@'));
    let mut query = rest.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
    matches!(&*scheme, "http" | "https")
        && !has_user
        && !query.any(|(name, value)| shimgate_redact::is_credential(name, value))
}
