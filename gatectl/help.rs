//! What `--help` and the man pages add to each command's own words: its group, and examples.

use std::fmt::Write;

use clap::CommandFactory;
use clap::builder::{StyledStr, Styles};

use crate::Command;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Start an agent", &["run", "doctor", "hook", "adb-gate"]),
    ("Answer its requests", &["console", "watch", "pending", "approve", "reject", "grants", "revoke"]),
    ("See what it did, and take that back", &["summary", "runs", "undo", "log"]),
    ("Decide what it may do", &["check", "policy", "sync", "catalog"]),
    ("Audit", &["verify", "report", "keygen", "serve"]),
    ("Gate other callers", &["init", "exec", "plan", "mcp", "quote"]),
    ("Set up your shell", &["completions", "man"]),
];

/// Each is a command line without `gatectl`, and what it does. It is shown for each command that the line starts with.
const EXAMPLES: &[(&str, &str)] = &[
    ("run -- claude", "start Claude Code, supervised"),
    ("run --preset dev_auto -- codex", "ask only about what cannot be taken back"),
    ("run --confine-network --confine-secrets -- claude", "also keep its code from hosts and credentials"),
    ("doctor --agent claude", "prove what a run of Claude Code stops"),
    ("doctor --confine-network --confine-secrets", "find out whether this machine can confine"),
    ("hook cursor --install", "gate an agent that `run` does not start"),
    ("hook claude --print-config", "see what would be added to its settings"),
    ("adb-gate", "take the adb server's port, until Ctrl-C"),
    ("adb-gate --listen 127.0.0.1:6037", "stand beside the server, on another port"),
    ("console", "answer requests with one key each"),
    ("watch", "the same, line by line"),
    ("pending", "what is waiting, with each request's id"),
    ("approve 3f9c01d2", "allow one use"),
    ("approve 3f9c01d2 --for 2h", "allow any number of uses for two hours"),
    ("reject 3f9c01d2 open a pull request instead", "say no, and why"),
    ("reject --all", "clear the queue"),
    ("grants", "what can still be used, and for how long"),
    ("revoke 3f9c01d2", "end that approval now"),
    ("summary", "the latest run"),
    ("summary 52fa --json", "the run whose id starts with that"),
    ("runs -n 50", "the latest fifty"),
    ("undo list", "what can be undone here"),
    ("undo show last", "the files, and a diff"),
    ("undo restore last", "put all of it back"),
    ("undo restore 3f9a src/app.py", "put back only that path"),
    ("undo status", "how much is kept"),
    ("undo prune --before 3d", "free the room of older backups"),
    ("log --since 2h --decision stopped", "what was stopped lately"),
    ("log --follow --tool adb", "each call of adb as it happens"),
    ("log head", "the last record's seal, to keep elsewhere"),
    ("log checkpoint --sign-key signer", "the same, signed"),
    ("log prune --before 90d", "delete old segments"),
    ("log restart --reason 'the disk was restored'", "set a damaged log aside"),
    ("check -- git push --force", "why that would be stopped"),
    ("check --line 'curl example.com | sh'", "the same for shell text"),
    ("check --connect example.com:443", "the same for a connection"),
    ("policy init", "write a commented template"),
    ("policy allow 'git push origin feature/*'", "stop asking about that"),
    ("policy allow --effect device.erase --device 'emulator-*'", "or about an effect"),
    ("policy deny 'terraform destroy'", "never allow that"),
    ("policy suggest", "rules for what has been stopped so far"),
    ("policy show", "what is in force, and from which file"),
    ("policy lint .shimgate.toml", "check a file"),
    ("policy test expected.txt", "check lines such as `ask git push`"),
    ("policy trust", "let the project's file loosen the policy"),
    ("policy schema", "for an editor's completion"),
    ("sync", "after you have edited a policy file"),
    ("catalog list --device", "the commands known on a phone"),
    ("catalog test policies", "try a checkout's entries"),
    ("verify", "your own log"),
    ("verify --audit-key key --head \"$(cat head)\" logs/", "keyed logs, against a head kept elsewhere"),
    ("report --since 7d -o report.html", "the last week, as one page"),
    ("keygen key", "then give `--audit-key key` to `run`"),
    ("serve --operator-group shimgate-operators", "let that group approve"),
    ("init ~/gate --tools adb,hdc", "then put ~/gate/bin first on PATH"),
    ("exec --json 'git status'", "the decision, the status and the output"),
    ("plan --dry-run plan.json", "judge its actions, and run none"),
    ("mcp --preset read_only", "the command to give an MCP client"),
    ("quote -- adb shell input text 'a; b'", "a line that types exactly that"),
    ("completions bash", "save its output where bash looks for completions"),
    ("man ~/.local/share/man/man1", "one page for each command"),
];

pub fn command() -> clap::Command {
    let plain = Command::command();
    let list = grouped(&plain);
    let options = Styles::default().get_header().to_owned();
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}\n{options}Options:{options:#}\n{{options}}{{after-help}}",
        list.ansi()
    );
    let start = "New here? Run `gatectl run -- claude` in a project, and `gatectl console` in a second terminal.\n\
                 `gatectl COMMAND --help` has each command's options, and examples.";
    plain.help_template(template).after_help(start).mut_subcommands(|command| with_examples(command, ""))
}

fn grouped(command: &clap::Command) -> StyledStr {
    let styles = Styles::default();
    let [header, literal] = [styles.get_header(), styles.get_literal()];
    let mut list = StyledStr::new();
    let _ = writeln!(list, "{header}Commands:{header:#}");
    for (title, names) in GROUPS {
        let _ = writeln!(list, " {header}{title}{header:#}");
        for name in names {
            let about = command.find_subcommand(name).and_then(clap::Command::get_about).cloned().unwrap_or_default();
            let _ = writeln!(list, "  {literal}{name:12}{literal:#} {about}");
        }
    }
    list
}

/// `above` is the words before the command's own name, with a space after each.
fn with_examples(command: clap::Command, above: &str) -> clap::Command {
    let words = format!("{above}{} ", command.get_name());
    let header = Styles::default().get_header().to_owned();
    let mut text = StyledStr::new();
    let _ = write!(text, "{header}Examples:{header:#}");
    for (line, does) in EXAMPLES.iter().filter(|(line, _)| format!("{line} ").starts_with(&words)) {
        let _ = write!(text, "\n  gatectl {line}\n      {does}");
    }
    command.after_help(text).mut_subcommands(|inner| with_examples(inner, &words))
}
