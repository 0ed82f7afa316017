//! Ways to show a secret other than by naming its file.

use super::{Analysis, Scope};
use crate::catalog::Side;
use crate::model::{Circumstance, Effect, Finding, Target, Word};
use crate::path::is_listed;

/// What the text has put in a variable itself was judged when it got there.
pub(super) fn print_variable(analysis: &mut Analysis, name: &str, scope: &Scope) {
    let is_assigned = scope.variables.iter().any(|(assigned, _)| assigned == name);
    if scope.side == Side::Host && !is_assigned && analysis.book().programs().is_secret_variable(name) {
        let finding = Finding::new(Effect::ReadSecret).on(Target::Variable(name.into()));
        analysis.add(finding.because(Circumstance::PrintsSecretVariable), scope);
    }
}

/// The environment is searched for `pattern`, and what is found is shown.
pub(super) fn search_variables(analysis: &mut Analysis, pattern: &Word, scope: &Scope) {
    let pattern = pattern.text.to_uppercase();
    let set = analysis.files().world().variables();
    for sought in pattern.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|sought| sought.len() > 2) {
        print_variable(analysis, sought, scope);
        for (name, _) in set.iter().filter(|(name, _)| name.contains(sought) && name != sought) {
            print_variable(analysis, name, scope);
        }
    }
}

/// The files whose names fit `pattern` are searched. It counts if it is aimed at secrets, as `.env*` is and `*` is not.
pub(super) fn search_files(analysis: &mut Analysis, pattern: &Word, scope: &Scope) {
    let lists = analysis.book().paths();
    let name = crate::path::name(&pattern.text).replace('*', "");
    if !pattern.text.starts_with('!')
        && is_listed(&lists.secret_names, &name)
        && !is_listed(&lists.harmless_names, &name)
    {
        let finding = Finding::new(Effect::ReadSecret).on(Target::Word(pattern.text.clone()));
        analysis.add(finding.because(Circumstance::SearchesSecrets), scope);
    }
}
