//! Seeded random trees, destroyed by random real commands, come back exactly.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{agent, paths_under, picture, restore};
use crate::support::{Run, Sandbox, samples};

const NAMES: [&[u8]; 10] =
    [b"a", b"b.txt", b"two words", b"-dash", b"new\nline", b"\xff\xfe", b"caf\xc3\xa9", b"\x1b[31m", b"*", b".hidden"];
/// These only destroy what they name, so a link alone sees it all.
const JUDGED: [&str; 7] = [
    "chmod -R u+w t; rm -rf t",
    "find t -type f -delete",
    "find t -type l -delete",
    "find t -type f -exec truncate -s 1 {} +",
    "find t -type f -exec cp README.md {} ';'",
    "find t -type f -print0 | xargs -0 sed -i s/./x/",
    "git clean -fdq t",
];
const OPAQUE: [&str; 7] = [
    "python3 -c \"import shutil; shutil.rmtree('t', ignore_errors=True)\"",
    "for f in t/* t/*/*; do [ -f \"$f\" ] && [ ! -L \"$f\" ] && echo x > \"$f\"; done",
    "chmod -R 700 t",
    "chmod -R u+w t; rm -rf t; ln -s ../Documents t",
    "chmod -R u+w t; rm -rf t; echo file > t",
    "perl -e 'unlink glob q(t/*/*)'",
    "git add t; git stash -q; git stash drop -q",
];

#[derive(Clone, Debug)]
enum Thing {
    File { size: usize, mode: u32 },
    Directory { mode: u32 },
    Link(&'static str),
    HardLink(Index),
}

fn things() -> impl Strategy<Value = Vec<(Index, &'static [u8], Thing)>> {
    let file = (select(&[0, 1, 100, 5000, 70_000][..]), select(&[0o644, 0o600, 0o755, 0o444, 0o640][..]));
    let thing = prop_oneof![
        4 => file.prop_map(|(size, mode)| Thing::File { size, mode }),
        3 => select(&[0o755, 0o700, 0o555, 0o2775][..]).prop_map(|mode| Thing::Directory { mode }),
        1 => select(&["a", "..", "nowhere", "/dev/null"][..]).prop_map(Thing::Link),
        1 => any::<Index>().prop_map(Thing::HardLink),
    ];
    vec((any::<Index>(), select(&NAMES[..]), thing), 3..60)
}

fn plant(top: &Path, things: &[(Index, &[u8], Thing)], keeps_writable: bool) {
    fs::create_dir(top).unwrap();
    let mut directories = vec![(top.to_owned(), 0o755)];
    let mut files: Vec<PathBuf> = Vec::new();
    for (number, (parent, name, thing)) in things.iter().enumerate() {
        let path = parent.get(&directories).0.join(OsStr::from_bytes(name));
        match thing {
            _ if path.symlink_metadata().is_ok() => {}
            Thing::File { size, mode } => {
                fs::write(&path, Vec::from_iter((0..*size).map(|at| (at * 7 + number) as u8))).unwrap();
                fs::set_permissions(&path, Permissions::from_mode(*mode)).unwrap();
                files.push(path);
            }
            Thing::Directory { mode } => {
                fs::create_dir(&path).unwrap();
                directories.push((path, if keeps_writable { mode | 0o200 } else { *mode }));
            }
            Thing::Link(target) => symlink(target, path).unwrap(),
            Thing::HardLink(_) if files.is_empty() => {}
            Thing::HardLink(other) => fs::hard_link(other.get(&files), path).unwrap(),
        }
    }
    for (directory, mode) in directories {
        fs::set_permissions(directory, Permissions::from_mode(mode)).unwrap();
    }
}

fn comes_back(options: &str, commands: &[&'static str], count: usize) {
    let mut destroyed = 0;
    for (things, chosen, is_committed) in
        samples((things(), vec(select(commands.to_vec()), 1..3), any::<bool>()), count)
    {
        let sandbox = Sandbox::new();
        // With links alone, a mode that `chmod` has changed first is not known.
        plant(&sandbox.workspace.join("t"), &things, options.is_empty());
        let line = chosen.join("; ");
        let line = if options.is_empty() { line.replace("chmod -R u+w t; ", "") } else { line };
        if is_committed {
            sandbox.sh("git add t; git commit -qm tree").run();
        }
        let before = picture(&sandbox.workspace);
        agent(&sandbox, &format!("{options} --preset dev_auto"), &[&line]).run();
        if picture(&sandbox.workspace) != before {
            destroyed += 1;
            let restored = restore(&sandbox, "last");
            let mut after = picture(&sandbox.workspace);
            // New files stay.
            after.retain(|path, _| before.contains_key(path));
            let differing =
                Vec::from_iter(before.iter().filter(|(path, old)| after.get(*path) != Some(old)).map(|(path, _)| path));
            assert!(
                differing.is_empty() && restored.status.success(),
                "{line}: {differing:?}\n{restored:?}\n{things:?}"
            );
        }
        for directory in paths_under(&sandbox.workspace).iter().filter(|path| !path.is_symlink() && path.is_dir()) {
            fs::set_permissions(directory, Permissions::from_mode(0o755)).unwrap();
        }
    }
    assert!(destroyed > count / 2, "only {destroyed} of {count} destroyed anything");
}

#[test]
fn from_a_checkpoint() {
    comes_back("--supervise", &[JUDGED, OPAQUE].concat(), 30);
}

#[test]
fn from_the_victims_alone() {
    comes_back("", &JUDGED, 20);
}
