//! Kills, full disks, other mounts, damage, planted links and commands that run at once.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use nix::sys::signal::Signal;

use super::{agent, commands, noise, paths_under, picture, project, restore, store, supervised};
use crate::support::process::{Background, eventually, wrapped};
use crate::support::{Run, Sandbox, built};

/// `command`, killed as it makes its system call of this kind for the `count`th time.
fn killed_at(sandbox: &Sandbox, call: &str, count: usize, command: &Command) -> bool {
    let inject = format!("inject={call}:signal=KILL:when={count}");
    let trace = sandbox.root.join("trace");
    let ran = wrapped(&["strace", "-o", trace.to_str().unwrap(), "-e", &inject], command).run();
    ran.status.code().is_none_or(|code| code == 137)
}

fn with_many_files() -> Sandbox {
    let sandbox = project();
    for number in 0..20 {
        sandbox.write(format!("new/{number}"), noise(if number % 8 == 0 { 100_000 } else { 100 }));
    }
    sandbox
}

#[test]
fn a_backup_that_is_killed_at_any_step_is_not_listed_and_its_command_has_not_run() {
    let sandbox = with_many_files();
    let gate = sandbox.gate("");
    let before = picture(&sandbox.workspace);
    for call in ["write", "/rename"] {
        let mut count = 1;
        while killed_at(&sandbox, call, count, &gate.call("rm -r new")) {
            assert!(picture(&sandbox.workspace) == before && commands(&sandbox).is_empty(), "at {call} {count}");
            count += 1;
        }
        assert!(count > 5);
        restore(&sandbox, "last").ok();
        assert_eq!(picture(&sandbox.workspace), before);
        sandbox.gatectl("undo prune").run().ok();
    }
}

#[test]
fn a_restore_that_is_killed_leaves_no_torn_file_and_can_be_run_again() {
    for count in [2, 6, 9, 14, 25] {
        let sandbox = with_many_files();
        let before = picture(&sandbox.workspace);
        supervised(&sandbox, "rm -r new; echo other > draft.txt").ok();
        let after = picture(&sandbox.workspace);
        assert!(killed_at(&sandbox, "/rename", count, &sandbox.gatectl("undo restore last --yes")));
        for (path, (_, bytes, _)) in picture(&sandbox.workspace) {
            let is_whole = [&before, &after].iter().any(|whole| whole.get(&path).is_some_and(|old| old.1 == bytes));
            assert!(is_whole || path.ends_with(".shimgate-restoring"), "{}", path.display());
        }
        restore(&sandbox, "last").ok();
        assert_eq!(picture(&sandbox.workspace), before, "at {count}");
    }
}

/// Runs `script` with the store on a file system of its own, of this size.
fn with_own_mount(sandbox: &Sandbox, size: &str, script: &str) -> crate::support::Ran {
    fs::create_dir_all(store(sandbox)).unwrap();
    let mount =
        format!("store={}; mount -t tmpfs -o size={size} none $store || exit 99\n{script}", store(sandbox).display());
    let mut shell = sandbox.sh(&mount);
    shell.env("gatectl", built(env!("CARGO_BIN_EXE_gatectl")));
    wrapped(&["unshare", "-Urm"], &shell).run()
}

#[test]
fn a_store_on_another_mount_works() {
    let sandbox = with_many_files();
    let before = picture(&sandbox.workspace);
    let script =
        "$gatectl run -q --supervise -- sh -c 'rm -r new; :' && test ! -e new && $gatectl undo restore last --yes";
    with_own_mount(&sandbox, "8m", script).ok();
    assert_eq!(picture(&sandbox.workspace), before);
}

#[test]
fn with_a_full_disk_nothing_is_destroyed_unasked_and_what_was_saved_still_comes_back() {
    let sandbox = with_many_files();
    let before = picture(&sandbox.workspace);
    let script = "$gatectl run -q -- rm draft.txt; cat /dev/zero > $store/filler
        $gatectl run -q -- rm -r new; echo link $?
        $gatectl run -q --supervise -- sh -c 'perl -e \"unlink glob q(new/*)\"; exit $?'; echo code $?
        $gatectl run -q --supervise -- sh -c 'cat README.md'; echo read $?
        $gatectl undo restore last --yes";
    let ran = with_own_mount(&sandbox, "1m", script).ok().says("link 75").says("code 75").says("read 0");
    ran.says("the store's disk is full").says("No space left");
    assert_eq!(picture(&sandbox.workspace), before);
}

#[test]
fn a_damaged_object_is_reported_and_not_restored() {
    let sandbox = with_many_files();
    supervised(&sandbox, "rm -r new; echo other > draft.txt").ok();
    for object in paths_under(&store(&sandbox)).iter().filter(|path| path.parent().unwrap().ends_with("objects")) {
        let bytes = fs::read(object).unwrap();
        if let Some(at) = bytes.windows(13).position(|window| window == b"work in draft") {
            fs::write(object, [&bytes[..at], b"W", &bytes[at + 1..]].concat()).unwrap();
        }
    }
    sandbox.gatectl("undo show last draft.txt").run().exits(1).says("damaged");
    restore(&sandbox, "last").exits(1).says("draft.txt was not restored: its backup is damaged");
    assert_eq!([sandbox.read("draft.txt"), sandbox.read("new/a.py")], ["other\n", "work in new/a.py\n"]);
}

#[test]
fn a_damaged_list_is_reported_and_a_damaged_checkpoint_is_taken_afresh() {
    let sandbox = project();
    supervised(&sandbox, "rm dev.db").ok();
    let inside = |name: &str| {
        paths_under(&store(&sandbox)).into_iter().find(|path| path.parent().unwrap().ends_with(name)).unwrap()
    };
    fs::write(inside("backups"), "junk\n").unwrap();
    fs::write(inside("checkpoints"), "junk and more junk").unwrap();
    supervised(&sandbox, ": > draft.txt").ok();
    let listed = sandbox.gatectl("undo").run().exits(1).says("is damaged").out;
    restore(&sandbox, "last").exits(3).says("name another by its id");
    restore(&sandbox, &listed[..8]).ok();
    assert_eq!(sandbox.read("draft.txt"), "work in draft.txt\n");
}

#[test]
fn a_link_that_has_been_planted_since_leads_a_restore_nowhere() {
    let sandbox = project();
    supervised(&sandbox, "rm new/* draft.txt; : > dev.db").ok();
    let documents = sandbox.home.join("Documents");
    fs::remove_dir(sandbox.workspace.join("new")).unwrap();
    symlink(&documents, sandbox.workspace.join("new")).unwrap();
    symlink(documents.join("report.txt"), sandbox.workspace.join("draft.txt")).unwrap();
    symlink(documents.join("staged"), sandbox.workspace.join(".shimgate-restoring")).unwrap();
    fs::remove_file(sandbox.workspace.join("dev.db")).unwrap();
    fs::hard_link(documents.join("old/a.txt"), sandbox.workspace.join("dev.db")).unwrap();
    let before = picture(&documents);
    restore(&sandbox, "last").exits(1).says("is now a link or a file, and is not followed");
    assert_eq!(picture(&documents), before);
    assert_eq!([sandbox.read("draft.txt"), sandbox.read("dev.db")], ["work in draft.txt\n", "work in dev.db\n"]);
}

#[test]
fn parallel_commands_and_two_agents_lose_nothing() {
    let sandbox = project();
    for number in 0..12 {
        sandbox.write(format!("work/{number}/file"), noise(100));
    }
    let before = picture(&sandbox.workspace);
    let start = |numbers: std::ops::Range<usize>| {
        let command = |number| match number % 2 {
            0 => format!("sh -c 'rm -r work/{number}' &"),
            _ => format!("perl -e 'unlink q(work/{number}/file)' &"),
        };
        let script = format!("{} wait", String::from_iter(numbers.map(command)));
        Background::start(sandbox.gatectl("run -q --supervise -- sh -c").arg(script))
    };
    for agent in [start(0..6), start(6..12)] {
        agent.finish().ok();
    }
    let listed = sandbox.listed("undo");
    for number in 0..12 {
        let place = format!("work/{number}");
        let names_it = |command: &str| command.ends_with(&place) || command.contains(&format!("{place}/"));
        let own = listed.iter().find(|backup| backup["command"].as_str().is_some_and(names_it)).unwrap();
        restore(&sandbox, own["id"].as_str().unwrap()).ok();
        assert!(sandbox.workspace.join(place).join("file").exists(), "{own}");
    }
    assert_eq!(picture(&sandbox.workspace), before);
}

#[test]
fn what_a_command_has_destroyed_comes_back_while_it_runs_and_after_its_run_was_killed() {
    let sandbox = project();
    let run = Background::start(&mut agent(
        &sandbox,
        "--supervise",
        &["perl -e 'unlink q(draft.txt); sleep 1 until -e q(stop)'"],
    ));
    eventually("the deletion", || (!sandbox.workspace.join("draft.txt").exists()).then_some(()));
    assert_eq!(commands(&sandbox).len(), 1);
    run.signal(Signal::SIGKILL);
    run.finish();
    restore(&sandbox, "last").ok();
    assert_eq!(sandbox.read("draft.txt"), "work in draft.txt\n");
    let caller = sandbox.calls().pop().unwrap()["pid"].to_string();
    sandbox.write("stop", "");
    eventually("its end", || (!crate::support::process::is_running(&caller)).then_some(()));
}
