//! The scripts of a `package.json`, which are judged by their text.

use std::collections::BTreeMap;

use super::{Step, Use};
use crate::analysis::{Scope, script};
use crate::catalog::{Role, Side};
use crate::model::Word;
use crate::{path, text};

/// A script that runs itself is not followed for ever. What lies deeper meets the gate when it runs.
const MOST_NESTED: usize = 4;
/// With one of these options, the script is another package's.
const ELSEWHERE: &str = "-w --workspace --workspaces -F --filter -r --recursive";

#[derive(serde::Deserialize)]
struct Package {
    scripts: BTreeMap<String, serde_json::Value>,
}

impl Step<'_, '_> {
    /// Analyses the script called `name` with those that run before and after it, and says whether there is one.
    pub(super) fn package_script(&mut self, name: &Word, arguments: &[Word]) -> bool {
        let Some((dir, package)) = self.nearest_package().filter(|_| name.is_literal()) else { return false };
        let text_of = |stage: &str| package.scripts.get(&format!("{stage}{}", name.text))?.as_str();
        let Some(own) = text_of("") else { return false };
        let appended =
            arguments.iter().map(|word| if word.is_literal() { text::quote(&word.text) } else { "\"$1\"".into() });
        let own = Vec::from_iter([own.to_owned()].into_iter().chain(appended)).join(" ");
        let files_of_code = self.scope.files_of_code + 1;
        let scope = Scope { dir: Some(dir), files_of_code, source: None, input: None, ..self.scope.clone() };
        for text in [text_of("pre"), Some(&own), text_of("post")].into_iter().flatten() {
            self.analysis.inside_code(|analysis| drop(script::analyse(analysis, &Word::literal(text), &scope)));
        }
        true
    }

    /// `npm test` runs the script that has the subcommand's name.
    pub(super) fn script_of_own_name(&mut self, uses: &[Use]) {
        let parsed = self.parsed;
        if parsed.leaf().package_scripts && uses.iter().all(|used| used.role != Role::Task) {
            self.package_script(&Word::literal(&parsed.path[parsed.path.len() - 1]), &parsed.operands);
        }
    }

    fn nearest_package(&self) -> Option<(String, Package)> {
        let is_elsewhere = self.parsed.given(0, ELSEWHERE).next().is_some();
        if is_elsewhere || self.scope.side == Side::Device || self.scope.files_of_code >= MOST_NESTED {
            return None;
        }
        let read = |dir: &str| Some((dir.to_owned(), self.analysis.files().read(&path::join(dir, "package.json"))?));
        let (dir, bytes) = path::ancestors(self.scope.dir.as_deref()?).find_map(read)?;
        Some((dir, serde_json::from_str(text::from_bytes(&bytes).trim_start_matches('\u{feff}')).ok()?))
    }
}
