//! Works out, record by record, which of the agent's commands each call is a part of.

use std::collections::HashMap;

use shimgate_engine::text::quote_all;
use shimgate_engine::{Effect, Entrance, Origin, Verb, path};
use shimgate_gate::event::{Begins, Call, CallResult, Event, Name, Outcome, Reach, Start};
use shimgate_gate::{Text, to_path};

use super::{Approval, Command, Kind, Published, RunSummary, Stopped, Undoable};
use crate::logs::Record;

/// An agent starts a command before it has shown its hook this many more.
const MOST_AHEAD: usize = 16;

/// What a call belongs to.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The entry at this index.
    Entry(usize),
    /// It is the launched program or the agent's restart, so the calls in it are commands.
    Agent,
    Housekeeping,
}

struct Entry {
    command: Command,
    source: Source,
    /// It was stopped, approved or backed up, or has published something.
    is_notable: bool,
    /// The `seq` of the call whose end is the command's.
    call: u64,
    backups: Vec<String>,
    /// What its shell text may publish. That counts if no call inside it was seen to.
    may_publish: Vec<Published>,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// A hook was shown it, and it has yet to be seen starting.
    Shown,
    /// The model wrote it for certain.
    Written,
    /// It came from the agent with no shell text of the model's.
    Bare,
    Setup,
    Launched,
}

pub struct Folding {
    summary: RunSummary,
    entries: Vec<Entry>,
    by_seq: HashMap<u64, Place>,
    by_pid: HashMap<u32, Place>,
    /// A call has come through a link or a supervisor, so that a hook's word is not all there is.
    is_gated: bool,
    has_hook_spoken: bool,
}

fn owned(text: &Option<impl std::ops::Deref<Target = str>>) -> Option<Text> {
    text.as_deref().map(|text| Text(text.to_owned()))
}

/// The call as the model wrote it. A shell is named by its text.
fn text_of(call: &Call) -> Text {
    let argv = Vec::from_iter(call.argv.iter().map(|word| &**word));
    let of_shell = match argv[..] {
        [shell, "-c" | "-lc", text] if path::name(shell).ends_with("sh") => Some(text),
        _ => None,
    };
    Text(call.text.as_deref().or(of_shell).map_or_else(|| quote_all(&argv), str::to_owned))
}

fn has_run(call: &Call) -> bool {
    call.outcome == Outcome::Exec || call.outcome == Outcome::Referred
}

fn is_via(call: &Call, entrance: Entrance) -> bool {
    call.via.as_ref().is_some_and(|via| *via == entrance)
}

impl Folding {
    pub fn new(run: &str) -> Folding {
        let summary = RunSummary { run: run.to_owned(), ..RunSummary::default() };
        Folding {
            summary,
            entries: Vec::new(),
            by_seq: HashMap::new(),
            by_pid: HashMap::new(),
            is_gated: false,
            has_hook_spoken: false,
        }
    }

    /// Records of other runs are passed over.
    pub fn add(&mut self, record: &Record) {
        if let Event::Result(result) = &record.event {
            self.end(result);
        }
        if record.columns().run != self.summary.run {
            return;
        }
        self.summary.started = self.summary.started.or(record.time);
        self.summary.last_seen = record.time;
        match &record.event {
            Event::Run(start) => self.open(start),
            Event::Call(call) => self.call(record, call),
            Event::Connect(reach) if reach.allowed => self.connect(reach),
            Event::Backup(backup) => {
                self.summary.backups.entry(backup.backup.clone()).or_default();
                self.summary.undo.retain(|earlier| earlier.backup != backup.backup);
                self.summary.undo.push(Undoable {
                    backup: backup.backup.clone(),
                    command: owned(&backup.command),
                    totals: backup.totals,
                });
            }
            _ => {}
        }
    }

    fn open(&mut self, start: &Start) {
        let summary = &mut self.summary;
        summary.argv.clone_from(&start.argv);
        summary.agent.clone_from(&start.agent);
        summary.level = Some(start.level.clone());
        summary.preset = Some(start.preset.clone());
        summary.workspace = start.workspaces.first().cloned().map(Text);
    }

    fn connect(&mut self, reach: &Reach) {
        self.summary.hosts.insert(reach.target.clone());
        if let Some(&Place::Entry(index)) = reach.call.and_then(|call| self.by_seq.get(&call)) {
            self.entries[index].command.hosts.insert(reach.target.clone());
        }
    }

    fn end(&mut self, result: &CallResult) {
        if let Some(&Place::Entry(index)) = self.by_seq.get(&result.call)
            && self.entries[index].call == result.call
        {
            let command = &mut self.entries[index].command;
            command.status = result.status;
            command.signal = result.signal;
            command.duration_ms = Some(result.duration_ms);
        }
    }

    fn call(&mut self, record: &Record, call: &Call) {
        let is_shown = is_via(call, Entrance::Hook);
        self.has_hook_spoken |= is_shown;
        self.is_gated |= !is_shown;
        let mut place = self.place_of(record, call);
        let is_stopped = !has_run(call) && call.outcome != Outcome::NotFound;
        if place == Place::Housekeeping && (is_stopped || call.approved_by.is_some()) {
            place = self.begin(record, call, Source::Setup);
        }
        // The calls inside a launched program are commands of their own.
        let inner = match place {
            Place::Entry(index) if self.entries[index].source == Source::Launched => Place::Agent,
            place => place,
        };
        self.by_seq.insert(record.seq, inner);
        if call.parent_pid.is_some() {
            self.by_pid.insert(call.pid, inner);
        }
        let Place::Entry(index) = place else {
            self.summary.housekeeping += usize::from(call.tool.is_none());
            return;
        };
        let entry = &mut self.entries[index];
        entry.backups.extend(call.backup.as_ref().map(|backup| backup.id.to_string()));
        if is_stopped {
            entry.is_notable = true;
            let why = owned(&call.message).unwrap_or_default();
            entry.command.stopped.push(Stopped {
                text: text_of(call),
                outcome: call.outcome.to_string(),
                why,
                request: owned(&call.request),
            });
        } else if has_run(call) {
            self.note_effects(index, call);
        }
    }

    fn place_of(&mut self, record: &Record, call: &Call) -> Place {
        if let Some(usage) = &call.tool {
            let only_reads = usage.known
                && usage.verbs.iter().all(|verb| matches!(verb, Verb::Read | Verb::List | Verb::Search | Verb::Filter));
            if only_reads && call.outcome == Outcome::Exec && call.approved_by.is_none() {
                self.summary.reads += usize::from(!usage.verbs.is_empty());
                return Place::Housekeeping;
            }
            return self.begin(record, call, Source::Written);
        } else if is_via(call, Entrance::Hook) {
            return self.begin(record, call, if has_run(call) { Source::Shown } else { Source::Written });
        } else if call.origin == Origin::Housekeeping {
            return Place::Housekeeping;
        }
        let by_pid = call.parent_pid.and_then(|parent| self.by_pid.get(&call.pid).or(self.by_pid.get(&parent)));
        let above = call.parent.and_then(|parent| self.by_seq.get(&parent)).or(by_pid).copied();
        let is_launched = self.by_seq.is_empty()
            && call.argv.iter().map(|word| &**word).eq(self.summary.argv.iter().map(|word| &**word));
        let is_restart = call.begins.is_none() && is_via(call, Entrance::Supervisor) && self.is_agent_again(call);
        match (&call.begins, above) {
            _ if is_launched => self.begin(record, call, Source::Launched),
            (Some(Name::Known(Begins::Setup)), _) => self.begin(record, call, Source::Setup),
            (None, Some(Place::Entry(index))) => self.fold_into(index),
            (None, Some(Place::Housekeeping)) => Place::Housekeeping,
            _ if is_restart => Place::Agent,
            _ => self.start(record, call),
        }
    }

    /// Whether a call that begins no command is the agent's own program, with the arguments that it was launched with.
    fn is_agent_again(&self, call: &Call) -> bool {
        let launched = self.summary.argv.last().map(|word| &**word);
        self.summary.agent.is_some()
            && (self.summary.argv.len() == 1 && call.text.is_none() || call.argv.last().map(|word| &**word) == launched)
    }

    fn fold_into(&mut self, index: usize) -> Place {
        self.entries[index].command.calls += 1;
        Place::Entry(index)
    }

    /// A command starts, which a hook may have been shown already.
    fn start(&mut self, record: &Record, call: &Call) -> Place {
        let text = text_of(call);
        let recent = || self.entries.iter().enumerate().rev().take(MOST_AHEAD);
        let shown = || recent().filter(|(_, entry)| entry.source == Source::Shown);
        let same = shown().rfind(|(_, entry)| entry.command.text.trim() == text.trim());
        let around = || shown().find(|(_, entry)| call.text.is_some() && text.contains(entry.command.text.trim()));
        if let Some((index, _)) = same.or_else(around) {
            let entry = &mut self.entries[index];
            entry.source = Source::Written;
            entry.call = record.seq;
            entry.command.outcome = call.outcome.to_string();
            return Place::Entry(index);
        }
        // With no supervisor the shell may pass no link, so its calls have nothing above them.
        let last =
            recent().next().filter(|(_, entry)| entry.command.kind == Kind::Command && entry.command.outcome == "exec");
        if let Some((index, _)) =
            last.filter(|_| self.has_hook_spoken && call.parent_pid.is_some() && call.text.is_none())
        {
            return self.fold_into(index);
        }
        self.begin(record, call, if call.text.is_some() { Source::Written } else { Source::Bare })
    }

    fn begin(&mut self, record: &Record, call: &Call, source: Source) -> Place {
        let changes = |verb: &Verb| matches!(verb, Verb::Write | Verb::Move | Verb::Delete);
        let kind = match &call.tool {
            None => Kind::Command,
            Some(usage) if usage.verbs.iter().any(changes) => Kind::Edit,
            Some(_) => Kind::Tool,
        };
        let outcome = call.outcome.to_string();
        let command = Command {
            seq: record.seq,
            time: record.time,
            kind,
            text: text_of(call),
            cwd: owned(&call.cwd),
            outcome,
            ..Command::default()
        };
        self.entries.push(Entry {
            command,
            source,
            is_notable: false,
            call: record.seq,
            backups: Vec::new(),
            may_publish: Vec::new(),
        });
        Place::Entry(self.entries.len() - 1)
    }

    fn note_effects(&mut self, index: usize, call: &Call) {
        let summary = &mut self.summary;
        let entry = &mut self.entries[index];
        if let Some(by) = owned(&call.approved_by) {
            entry.is_notable = true;
            let request = owned(&call.request);
            let is_known = |earlier: &Approval| {
                earlier.request == request && (request.is_some() || earlier.text == entry.command.text)
            };
            if !summary.approvals.iter().any(is_known) {
                summary.approvals.push(Approval { request, by, text: text_of(call) });
            }
        }
        if entry.source == Source::Setup {
            return;
        }
        summary.devices.extend(owned(&call.serial));
        let is_shell_text = call.text.is_some()
            || call.argv.iter().any(|word| matches!(&**word, "-c" | "-lc"))
                && path::name(&call.argv[0]).ends_with("sh");
        for listed in &call.effects {
            let Name::Known(effect) = listed.effect else { continue };
            let target = owned(&listed.target);
            match effect {
                Effect::Publish | Effect::Destroy => {
                    let published = Published { text: text_of(call), effect: effect.to_string(), target };
                    let list = if is_shell_text { &mut entry.may_publish } else { &mut summary.published };
                    if list.last().is_none_or(|last| last.text != published.text) {
                        list.push(published);
                    }
                    entry.is_notable = true;
                }
                Effect::NetListed | Effect::NetOther | Effect::NetInference => summary.hosts.extend(target),
                Effect::Write | Effect::WriteOutside | Effect::Discard => {
                    let is_in_workspace =
                        |path: &Text| summary.workspace.as_deref().is_some_and(|root| path::is_within(path, root));
                    let is_work = |path: &Text| effect == Effect::WriteOutside || is_in_workspace(path);
                    summary
                        .files
                        .extend(target.filter(|path| call.tool.is_some() || is_work(path) && to_path(path).is_file()));
                }
                _ => {}
            }
        }
    }

    pub fn finish(self) -> RunSummary {
        let Folding { mut summary, entries, is_gated, .. } = self;
        let has_written = summary.agent.is_some()
            && entries.iter().any(|entry| matches!(entry.source, Source::Written | Source::Shown));
        let is_alone = entries.len() == 1;
        for Entry { mut command, source, is_notable, backups, may_publish, .. } in entries {
            let lost = backups.iter().find(|id| summary.undo.iter().any(|undoable| undoable.backup == **id));
            command.backup = lost.cloned();
            let is_listed = match source {
                Source::Shown | Source::Written => true,
                Source::Bare => !has_written || is_notable || lost.is_some(),
                Source::Setup => {
                    !command.stopped.is_empty()
                        || summary.approvals.iter().any(|approval| approval.text == command.text)
                }
                Source::Launched => is_alone || !command.stopped.is_empty(),
            };
            summary.backups.extend(backups.into_iter().map(|id| (id, is_listed.then_some(summary.commands.len()))));
            if !is_gated {
                summary.published.extend(may_publish);
            }
            if is_listed {
                summary.commands.push(command);
            } else if source != Source::Launched {
                summary.housekeeping += 1 + command.calls;
            }
        }
        summary
    }
}
