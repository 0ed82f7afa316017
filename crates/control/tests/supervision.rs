//! What the engine makes of execs and of a confined run, with the built-in data and on the sample machine.

use shimgate_compile::examples::sample_setting;
use shimgate_compile::{Compiled, LayerFile, Sample, Setting, Source, compile, supervision};
use shimgate_control::BUILTIN;
use shimgate_engine::Layer;
use shimgate_engine::policy::{Capabilities, ExecRules, Identity, Mask, Parent, Program, Unconfinable};

const WORKSPACE: &str = "/home/user/project";

fn compiled(policy: &str, log: &str) -> Compiled {
    let layers = vec![LayerFile { layer: Layer::User, source: Source::new("policy", policy), trusted: true }];
    compile(BUILTIN, &Setting { layers, log: log.into(), ..sample_setting() }, &Sample).unwrap()
}

/// A parent's program, and then its arguments.
struct Words(&'static str);

impl Parent for Words {
    fn program(&self) -> Option<String> {
        self.0.split(' ').next().map(String::from)
    }

    fn first_argument(&self) -> Option<String> {
        self.0.split(' ').nth(1).map(String::from)
    }
}

fn identify(rules: &ExecRules, policy: &str, file: &str, argv: &str, parent: &'static str) -> String {
    let compiled = compiled(policy, "/log");
    let program = Program { named: file.into(), real: file.into() };
    let argv: Vec<String> = argv.split(' ').map(String::from).collect();
    match rules.identify(&compiled.open(BUILTIN).unwrap(), &program, &argv, Some(&Words(parent))) {
        Identity::Command { rule, argv } => format!("{rule}: {}", argv.join(" ")),
        Identity::Helper { rule, parent } => format!("{rule} of {parent}"),
        Identity::Ungated { rule } => rule.into(),
    }
}

#[test]
fn an_exec_is_a_command_or_a_helper_or_ungated() {
    let rules = ExecRules {
        supervision: supervision(BUILTIN),
        except: vec!["cat".into()],
        agent_file: "/opt/agent".into(),
        agent_tools: [("ugrep".into(), "grep".into())].into(),
        ..ExecRules::default()
    };
    let push = "/lib/git-core/git-push";
    for (file, argv, parent, expected) in [
        ("/bin/rm", "ls x", "/bin/sh", "file: /bin/rm x"),
        ("/bin/busybox", "rm x", "/bin/sh", "multicall: /bin/rm x"),
        ("/opt/agent", "ugrep x", "/bin/sh", "agent-built-in: grep x"),
        ("/opt/other", "ugrep x", "/bin/sh", "file: /opt/other x"),
        ("/bin/cat", "cat x", "/bin/sh", "excepted"),
        ("/bin/busybox", "cat x", "/bin/sh", "excepted"),
        ("/bin/git", "git-push x", "/bin/sh", "suite-subcommand: /bin/git push x"),
        (push, "x", "/bin/git", "suite-program of /bin/git"),
        (push, "x", "/bin/sh /lib/git-core/git-subtree", "suite-script of /bin/sh"),
        (push, "x", "/bin/sh .git/hooks/pre-commit", "suite-subcommand: /lib/git-core/git push"),
        (push, "x", "/home/user/project/git", "suite-subcommand: /lib/git-core/git push"),
        ("/lib/gcc/cc1", "x", "/bin/cc", "private-program of /bin/cc"),
        ("/lib/gcc/lto1", "x", "/lib/gcc/collect2", "private-sibling of /lib/gcc/collect2"),
        ("/lib/gcc/cc1", "x", "/bin/make", "file: /lib/gcc/cc1"),
        ("/lib/gcc/rm", "x", "/bin/gcc", "file: /lib/gcc/rm"),
        ("/tmp/lib/gcc/cc1", "x", "/bin/gcc", "file: /tmp/lib/gcc/cc1"),
        ("/lib/bash/part", "x", "/bin/bash", "file: /lib/bash/part"),
    ] {
        assert_eq!(identify(&rules, "", file, argv, parent), expected, "{file} from {parent}");
    }
    assert_eq!(identify(&rules, "[[rule]]\ndeny = 'lto1'", "/lib/gcc/lto1", "x", "/bin/cc"), "file: /lib/gcc/lto1");

    let only_git = ExecRules { only: Some(vec!["git".into()]), ..rules };
    assert_eq!(identify(&only_git, "", "/lib/gcc/cc1", "x", "/bin/cc"), "not-listed");
    assert_eq!(identify(&only_git, "", "/bin/git", "git", "/bin/sh"), "file: /bin/git");
}

fn derive(policy: &str, log: &str) -> Result<Capabilities, Unconfinable> {
    Capabilities::derive(
        &compiled(policy, log).open(BUILTIN).unwrap(),
        &Sample,
        &supervision(BUILTIN),
        &[],
        &Default::default(),
    )
}

#[test]
fn the_workspace_is_writable_unless_policy_denies_a_write_in_it() {
    for (policy, is_writable) in [
        ("", true),
        ("[[rule]]\ndeny = 'touch'", true),
        ("tools.allow = ['git']", true),
        ("[[rule]]\nask_effect = 'write'", true),
        ("[[rule]]\ndeny_effect = 'write'", false),
        ("preset = 'read_only'", false),
    ] {
        let capabilities = derive(policy, "/log").unwrap();
        assert_eq!(capabilities.writable == [WORKSPACE], is_writable, "{policy}");
        assert_eq!(capabilities.holes.contains(&WORKSPACE.into()), !is_writable, "{policy}");
    }
    let log = format!("{WORKSPACE}/log");
    assert_eq!(derive("", &log), Err(Unconfinable::GuardedInWorkspace { guarded: log, workspace: WORKSPACE.into() }));
}

#[test]
fn a_blocked_path_is_masked_inside_a_writable_tree_and_unreadable_outside() {
    let policy = "paths.blocked = ['src', 'src/main.rs', '.env', '~/Documents', '/tmp/scratch', 'later']";
    let capabilities = derive(policy, "/log").unwrap();
    let mask = |name: &str, is_tracked| Mask { path: format!("{WORKSPACE}/{name}"), is_tracked };
    assert_eq!(capabilities.masked, [mask(".env", false), mask("src", true)]);
    assert_eq!(capabilities.unreadable, ["/home/user/Documents", "/tmp/scratch"]);
    assert_eq!(capabilities.holes, ["/home/user", "/home/user/Documents", "/log", "/tmp/scratch"]);
    assert!(capabilities.temp.contains(&"/tmp".into()));
    let [missing, unignored] = &capabilities.caveats[..] else { panic!("{:?}", capabilities.caveats) };
    assert!(missing.contains("later does not exist") && unignored.contains(".env; list it in .gitignore"));
}
