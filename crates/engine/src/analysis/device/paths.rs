//! The effects of touching a path on a device. Its files cannot be looked up, so paths are judged by their text.

use crate::analysis::{Analysis, Scope};
use crate::model::{Access, Circumstance, Effect, Finding, Form, Target, Word};
use crate::path::{self, is_listed, is_within};
use crate::policy::DevicePaths;

fn deletes(access: Access) -> bool {
    matches!(access, Access::Remove | Access::RemoveTree | Access::Prune)
}

pub(in crate::analysis) fn touch(analysis: &mut Analysis, word: &Word, access: Access, scope: &Scope) {
    // A pattern such as `.*` may match `..`.
    let may_climb =
        !word.is_literal() && word.text.split('/').any(|part| part.starts_with('.') && part.contains(['*', '?', '[']));
    let (Some(dir), false) = (scope.start_of(word), may_climb) else {
        return touch_unknown(analysis, word, access, scope);
    };
    let lists = analysis.book().device_paths();
    let path = path::lexical(&path::join(dir, &word.text));
    let effect = effect(lists, word, &path, access);
    let finding = Finding {
        package: lists.owner(&path).map(|package| word.part(package)),
        argument: Some(word.text.clone()),
        ..Finding::new(effect).on(Target::DevicePath { path, access, serial: scope.known_serial() })
    };
    analysis.add(
        if effect == Effect::DeviceErase { finding.because(Circumstance::DeletesDeviceFiles) } else { finding },
        scope,
    );
}

fn effect(lists: &DevicePaths, word: &Word, path: &str, access: Access) -> Effect {
    let could_be =
        |patterns: &str| patterns.split_ascii_whitespace().any(|pattern| word.part(path).could_match(pattern));
    let is_one_shared_file = access == Access::Remove
        && !matches!(word.form, Form::Glob(_))
        && path.rsplit_once('/').is_some_and(|(directory, _)| is_listed(&lists.shared, directory));
    if !access.changes() || !deletes(access) && is_listed(&lists.free, path) {
        Effect::DeviceRead
    } else if !deletes(access) && could_be(&lists.disks) {
        Effect::Wipe
    } else if deletes(access) && !is_within(path, &lists.scratch) && !is_one_shared_file {
        Effect::DeviceErase
    } else if could_be(&lists.system) {
        Effect::DeviceAdmin
    } else {
        Effect::DeviceUse
    }
}

/// For a path that is only known on the device.
fn touch_unknown(analysis: &mut Analysis, word: &Word, access: Access, scope: &Scope) {
    if access.changes() && !deletes(access) && (word.is_unread() || scope.package.is_none()) {
        return analysis.unreadable(&word.text, Circumstance::UnreadPath, scope);
    } else if word.is_unread() {
        analysis.note_unread();
    }
    let effect = if deletes(access) {
        Effect::DeviceErase
    } else if access.changes() {
        Effect::DeviceUse
    } else {
        Effect::DeviceRead
    };
    analysis.add(Finding::new(effect).on(Target::Word(word.text.clone())), scope);
}
