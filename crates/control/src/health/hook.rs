//! Whether the gate's agent has a hook, whether that hook stops what it should, and whether the agent has used it.

use std::path::Path;

use anyhow::Result;
use shimgate_compile::{Adapter, Agent};
use shimgate_engine::policy::hook::PROGRAM;
use shimgate_engine::{CANARY, Entrance, Origin};
use shimgate_gate::event::Event;
use shimgate_gate::{layout, to_path, to_text};

use super::canary::call;
use super::{Finding, Grade, Subject};
use crate::BUILTIN;
use crate::hooks::attach::{self, Attachment};
use crate::hooks::install::{Installed, Installer};
use crate::hooks::sample;
use crate::logs::{self, chains};
use crate::spec::{GateSpec, PolicySpec};

const HOOK: &str = "hook";
const INSTALLED: &str = "installed hook";
const USE: &str = "hook's use";

/// `wants_hook` is false under `--no-hook`.
pub fn check(spec: &GateSpec, subject: &Subject, wants_hook: bool) -> Result<Vec<Finding>> {
    let policy_spec = &spec.policy_spec;
    let Some(agent) = policy_spec.agent()? else { return Ok(Vec::new()) };
    let name = &agent.name;
    let (Some(adapter), Some(installer)) = (Adapter::of(BUILTIN, name), Installer::of(name, policy_spec)) else {
        let message = format!("{name} has none, so its own edits of files are not judged");
        return Ok(vec![Finding::new(HOOK, Grade::Warn, message, "--confine bounds them")]);
    };
    let attachment = match subject {
        _ if !wants_hook => Attachment::NotWanted,
        Subject::Lasting(_) => Attachment::NotWanted,
        Subject::Enclosing(_) if std::env::var_os(shimgate_engine::policy::hook::VARIABLE).is_none() => {
            Attachment::NotWanted
        }
        Subject::Enclosing(_) | Subject::Run(_) => attach::outlook(name, policy_spec),
    };
    let examined = Examined { spec, subject, name, adapter };
    let installed = installer.find();
    let install = format!("`gatectl hook {name} --install` adds one to its settings");
    let mut findings = Vec::from_iter(last_use(&agent, policy_spec));
    match &attachment {
        Attachment::Attached => findings.push(examined.attached()?),
        Attachment::Undone(switch) => {
            let message = format!("NOT in force: {switch} switches it off");
            findings.push(Finding::new(HOOK, Grade::Fail, message, "take that out"));
        }
        _ if installed.is_some() => {}
        Attachment::NotWanted => {
            let message = format!("none, so the file tools and MCP calls of {name} are not gated");
            findings.push(Finding::new(HOOK, Grade::Warn, message, install));
        }
        Attachment::NoWay | Attachment::OutOfReach => {
            let message = format!("NOT in force: {name} takes no hook for one run, and has none installed");
            findings.push(Finding::new(HOOK, Grade::Fail, message, install));
        }
    }
    if let Some(installed) = installed {
        findings.push(examined.installed(&installer, &installed, attachment == Attachment::Attached)?);
    }
    if agent.is_untried {
        let message = format!("the adapter for {name} follows its documents, and has not been run");
        findings.push(Finding::new(
            HOOK,
            Grade::Warn,
            message,
            "have it read a file, and look for that in `gatectl log`",
        ));
    }
    Ok(findings)
}

struct Examined<'e> {
    spec: &'e GateSpec,
    subject: &'e Subject,
    name: &'e str,
    adapter: Adapter,
}

impl Examined<'_> {
    /// Shows a command and a write that every gate denies to the hook that `script` starts. A hook only judges, so neither
    /// happens. The script gets the payload as `$0`. Gives what went wrong.
    fn fault(&self, subject: &Subject, script: &str, arguments: &[&str]) -> Result<Option<String>> {
        let policy_spec = &self.spec.policy_spec;
        let command = sample::command(&self.adapter, &policy_spec.anchor, &format!("true {CANARY}"));
        let write = sample::write(&self.adapter, &policy_spec.anchor, &policy_spec.user_policy());
        for payload in [command, write].into_iter().flatten() {
            let ran = call(self.spec, subject, "/bin/sh", &[&["-c", script, &payload], arguments].concat())?;
            let said = ran.output + &ran.errors;
            if !said.contains("(floor)") {
                return Ok(Some(if said.trim().is_empty() {
                    "it let a canary pass".into()
                } else {
                    said.trim().into()
                }));
            }
        }
        Ok(None)
    }

    fn attached(&self) -> Result<Finding> {
        let bin = self.subject.dir().map(|dir| to_text(dir.join(layout::BIN))).unwrap_or_default();
        let script = format!("bin=${{1:-${{PATH%%:*}}}}; \"${{bin%/*}}/{PROGRAM}\" <<END\n$0\nEND");
        Ok(match self.fault(self.subject, &script, &[&bin])? {
            None => Finding::ok(HOOK, format!("a run gives it to {}; it stopped a command and a write", self.name)),
            Some(fault) => Finding::new(HOOK, Grade::Fail, format!("it does not work: {fault}"), "run `gatectl sync`"),
        })
    }

    /// If a run attaches another, this one only matters to sessions outside a run.
    fn installed(&self, installer: &Installer, installed: &Installed, is_spare: bool) -> Result<Finding> {
        let path = installed.path.display();
        let grade = if is_spare { Grade::Warn } else { Grade::Fail };
        let again = format!("run `gatectl hook {} --install` again", self.name);
        if let Some(switch) = installer.undone_by() {
            let message = format!("the one in {path} is NOT in force: {switch} switches it off");
            return Ok(Finding::new(INSTALLED, grade, message, "take that out"));
        }
        // Inside a run it stands back for the attached one, which would look like a fault.
        let script = format!("unset {}; {} <<END\n$0\nEND", shimgate_engine::policy::hook::VARIABLE, installed.command);
        if let Some(fault) = self.fault(&Subject::Enclosing(Path::new("").into()), &script, &[])? {
            return Ok(Finding::new(
                INSTALLED,
                Grade::Fail,
                format!("the one in {path} does not work: {fault}"),
                again,
            ));
        }
        let works = format!("the one in {path} stopped a command and a write");
        Ok(match &installer.install.note {
            _ if !installed.is_current => {
                let message =
                    format!("the one in {path} is not as this release installs it, and may not be shown every tool");
                Finding::new(INSTALLED, Grade::Warn, message, again)
            }
            Some(note) if !is_spare => Finding::new(INSTALLED, Grade::Warn, works, note),
            _ => Finding::ok(INSTALLED, works),
        })
    }
}

/// What one run's records say of its hook.
struct Evidence {
    run: String,
    shown: usize,
    commands: usize,
}

/// Only the agent can prove that it calls its hook, so this looks at its last run that had one and did anything.
fn last_use(agent: &Agent, policy_spec: &PolicySpec) -> Option<Finding> {
    let (_, chain) = chains::find_one(Some(to_path(&policy_spec.log)), false).ok()?;
    let mut runs = Vec::<Evidence>::new();
    let read = logs::read(chain, &drop, |record, _| {
        let run = record.columns().run;
        match &record.event {
            Event::Run(start) if start.hook => {
                let argv = Vec::from_iter(start.argv.iter().map(|word| word.to_string()));
                if !argv.is_empty() && agent.arguments_at(BUILTIN, &argv).is_some() {
                    runs.push(Evidence { run: run.to_owned(), shown: 0, commands: 0 });
                }
            }
            Event::Call(call) => {
                if let Some(evidence) = runs.iter_mut().rfind(|evidence| evidence.run == run) {
                    let is_text = call.argv.iter().any(|word| matches!(&**word, "-c" | "-lc"));
                    let is_shown = call.via.as_ref().is_some_and(|via| *via == Entrance::Hook);
                    evidence.shown += usize::from(is_shown);
                    evidence.commands += usize::from(!is_shown && is_text && call.origin == Origin::Agent);
                }
            }
            _ => {}
        }
        Ok(())
    });
    read.ok()?;
    let Evidence { run, shown, commands } = runs.into_iter().rfind(|run| run.shown + run.commands > 0)?;
    if shown > 0 {
        return Some(Finding::ok(USE, format!("in run {run}, {} showed it {shown} use(s) of tools", agent.name)));
    }
    let message = format!("in run {run}, {} started {commands} shell(s) and showed the hook nothing", agent.name);
    let advice = "that is as it should be if the model used no tool; otherwise its settings or its release keep it from its hook";
    Some(Finding::new(USE, Grade::Warn, message, advice))
}
