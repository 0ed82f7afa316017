//! The effects of touching a path on a device. Its files cannot be looked up, so paths are judged by their text.

use crate::analysis::{Access, Analysis, Scope, start};
use crate::effect::Effect;
use crate::path::{self, is_listed, is_within};
use crate::word::{Form, Word};

const FREE: &str = "/dev/null /dev/zero /dev/tty /dev/stdin /dev/stdout /dev/stderr";
const SCRATCH: &str = "/data/local/tmp";
const SHARED: [&str; 5] =
    ["/sdcard", "/storage/emulated/0", "/storage/self/primary", "/mnt/sdcard", "/mnt/user/0/primary"];
const SYSTEM: &str = "/system* /vendor* /product* /odm* /apex* /sys* /proc* /dev* /etc* /bin* /efs* /persist* /metadata* \
    /data/system* /data/adb* /data/misc* /data/local.prop /data/service*";
const PROGRAMS: [&str; 6] = ["/system/bin", "/system/xbin", "/vendor/bin", "/product/bin", "/bin", "/sbin"];
/// Directories that hold one directory for each app, and how many components come before its name.
const APP_DATA: [(&str, usize); 7] = [
    ("/data/data/", 0),
    ("/data/user/", 1),
    ("/data/user_de/", 1),
    ("/sdcard/Android/", 1),
    ("/storage/emulated/0/Android/", 1),
    ("/data/app/el1/", 2),
    ("/data/app/el2/", 2),
];

pub(crate) fn is_system_program(program: &str) -> bool {
    program.rsplit_once('/').is_some_and(|(directory, _)| PROGRAMS.contains(&directory))
}

pub(crate) fn touch(analysis: &mut Analysis, word: &Word, access: Access, scope: &Scope) {
    let deletes = matches!(access, Access::Remove | Access::RemoveTree | Access::Prune);
    // A pattern such as `.*` may match `..`.
    let may_climb =
        !word.is_literal() && word.text.split('/').any(|part| part.starts_with('.') && part.contains(['*', '?', '[']));
    let known = start(word, scope).filter(|_| !may_climb).map(|dir| path::lexical(&path::join(dir, &word.text)));
    let Some(path) = known else {
        if access.changes() && !deletes && (word.is_unread() || scope.package.is_none()) {
            return analysis.unreadable(&word.text, "writes to a path that is only known on the device", scope);
        }
        analysis.unread |= word.is_unread();
        let effect = if deletes {
            Effect::DeviceErase
        } else if access.changes() {
            Effect::DeviceUse
        } else {
            Effect::DeviceRead
        };
        return analysis.find(effect, scope).target = Some(word.text.clone());
    };
    let file = word.part(&path);
    let could_be = |patterns: &str| patterns.split(' ').any(|own| file.could_match(own));
    let is_one_shared_file = access == Access::Remove
        && !matches!(word.form, Form::Glob(_))
        && path.rsplit_once('/').is_some_and(|(directory, _)| SHARED.contains(&directory));
    let effect = if !access.changes() || !deletes && is_listed(FREE, &path) {
        Effect::DeviceRead
    } else if !deletes && could_be("/dev/block/*") {
        Effect::Wipe
    } else if deletes && !is_within(&path, SCRATCH) && !is_one_shared_file {
        Effect::DeviceErase
    } else if could_be(SYSTEM) {
        Effect::DeviceAdmin
    } else {
        Effect::DeviceUse
    };
    let owner = APP_DATA.iter().find_map(|(start, skipped)| path.strip_prefix(start)?.split('/').nth(*skipped));
    let finding = analysis.find(effect, scope);
    finding.package = owner.map(|package| word.part(package));
    finding.target = Some(path.clone());
    finding.argument = Some(word.text.clone());
    if effect == Effect::DeviceErase {
        finding.reason = "deletes files on the device".into();
    }
}
