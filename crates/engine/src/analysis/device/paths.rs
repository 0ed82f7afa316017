//! The effects of touching a path on a device. Its files cannot be looked up, so paths are judged by their text.

use crate::analysis::victims::{Harm, Writing};
use crate::analysis::{Analysis, Scope};
use crate::model::{Access, Circumstance, Effect, Explanation, Finding, Form, Target, Word};
use crate::path::{self, is_listed, is_within};
use crate::policy::DevicePaths;

fn deletes(access: Access) -> bool {
    matches!(access, Access::Remove | Access::RemoveTree | Access::Prune)
}

/// A name with no ending is taken for a directory's.
fn is_named_as_file(path: &str) -> bool {
    path::name(path).rfind('.').is_some_and(|at| at > 0)
}

/// The path that `word` names, unless that is only known on the device.
fn whole_path(word: &Word, scope: &Scope) -> Option<String> {
    // A pattern such as `.*` may match `..`.
    let may_climb =
        !word.is_literal() && word.text.split('/').any(|part| part.starts_with('.') && part.contains(['*', '?', '[']));
    let dir = scope.start_of(word)?;
    (!may_climb).then(|| path::lexical(&path::join(dir, &word.text)))
}

pub(in crate::analysis) fn touch(analysis: &mut Analysis, word: &Word, access: Access, scope: &Scope) {
    let Some(path) = whole_path(word, scope) else { return touch_unknown(analysis, word, access, scope) };
    let lists = analysis.book().device_paths();
    let (effect, why) = Touch { analysis, lists, word, path: &path, access, scope }.effect();
    let finding = Finding {
        package: lists.owner(&path).map(|package| word.part(package)),
        argument: Some(word.text.clone()),
        ..Finding::new(effect).on(Target::DevicePath { path, access, serial: scope.known_serial() })
    };
    analysis.add(finding.because(why.map_or_else(Explanation::default, Explanation::from)), scope);
}

/// Files that keep their names on their way into shared storage are taken for new ones.
pub(in crate::analysis) fn copy_to(analysis: &mut Analysis, destination: &Word, sources: &[Word], scope: &Scope) {
    let lists = analysis.book().device_paths();
    let whole = whole_path(destination, scope).unwrap_or_default();
    let is_apps_directory = lists.owner(&whole) == Some(path::name(&whole));
    let keep_names = match sources {
        [source] if source.text == "-" => false,
        [source] if path::name(&source.text) == path::name(&destination.text) => true,
        _ => destination.text.ends_with('/') || is_apps_directory || !is_named_as_file(&destination.text),
    };
    let harm = Harm { of_writing: Writing::Amends, pruned: None };
    let scope = if lists.is_shared(&whole) && keep_names { &Scope { harm, ..scope.clone() } } else { scope };
    touch(analysis, destination, Access::Write, scope);
}

struct Touch<'t> {
    analysis: &'t Analysis<'t>,
    lists: &'t DevicePaths,
    word: &'t Word,
    path: &'t str,
    access: Access,
    scope: &'t Scope,
}

impl Touch<'_> {
    fn effect(&self) -> (Effect, Option<Circumstance>) {
        let Touch { lists, access, .. } = *self;
        if access.reads() && self.could_be(&lists.secret) {
            (Effect::ReadSecret, Some(Circumstance::ReadsMessages))
        } else if !access.changes() || !deletes(access) && is_listed(&lists.free, self.path) {
            (Effect::DeviceRead, None)
        } else if !deletes(access) && self.could_be(&lists.disks) {
            (Effect::Wipe, None)
        } else if deletes(access) && !self.is_disposable() {
            (Effect::DeviceErase, Some(Circumstance::DeletesDeviceFiles))
        } else if self.could_be(&lists.system) {
            (Effect::DeviceAdmin, None)
        } else if access == Access::Move && !self.is_disposable() {
            (Effect::DeviceErase, Some(Circumstance::MovesDeviceFiles))
        } else if let Some(why) = self.overwriting() {
            (Effect::DeviceErase, Some(why))
        } else {
            (Effect::DeviceUse, None)
        }
    }

    fn could_be(&self, patterns: &str) -> bool {
        patterns.split_ascii_whitespace().any(|pattern| self.word.part(self.path).could_match(pattern))
    }

    /// Whether nothing of the user's is lost with it.
    fn is_disposable(&self) -> bool {
        let is_one_file = !matches!(self.word.form, Form::Glob(_))
            && (self.access == Access::Remove || self.access == Access::Move && is_named_as_file(self.path));
        let is_loose =
            self.path.rsplit_once('/').is_some_and(|(directory, _)| is_listed(&self.lists.shared, directory));
        is_within(self.path, &self.lists.scratch) || self.lists.is_disposable(self.path) || is_one_file && is_loose
    }

    /// Why writing there may lose something, if it may.
    fn overwriting(&self) -> Option<Circumstance> {
        let Touch { lists, path, scope, .. } = *self;
        let writes = matches!(self.access, Access::Write | Access::Redirect);
        if !writes || scope.harm.of_writing != Writing::Replaces || lists.is_disposable(path) {
            return None;
        } else if !lists.is_shared(path) {
            return lists.owner(path).map(|_| Circumstance::OverwritesAppData);
        }
        let is_in_folder = path.rsplit_once('/').is_some_and(|(directory, _)| !is_listed(&lists.shared, directory));
        let is_new = self.analysis.device_state().is_empty(path);
        // The adb gate asks the device whether such a file is there.
        let is_left_to_gate = scope.meets_adb_gate && self.word.is_literal();
        let is_root = is_listed(&lists.shared, path);
        (is_in_folder && !is_root && !is_new && !is_left_to_gate).then_some(Circumstance::OverwritesSharedFile)
    }
}

/// For a path that is only known on the device.
fn touch_unknown(analysis: &mut Analysis, word: &Word, access: Access, scope: &Scope) {
    if access.changes() && !deletes(access) && (word.is_unread() || scope.package.is_none()) {
        return analysis.unreadable(&word.text, Circumstance::UnreadPath, scope);
    } else if word.is_unread() {
        analysis.note_unread();
    }
    // What is left lies in an app's directory, or is only deleted or read.
    let replaces = access.changes() && scope.harm.of_writing == Writing::Replaces;
    let effect = if deletes(access) || replaces {
        Effect::DeviceErase
    } else if access.changes() {
        Effect::DeviceUse
    } else {
        Effect::DeviceRead
    };
    analysis.add(Finding::new(effect).on(Target::Word(word.text.clone())), scope);
}
