//! What an operator is shown of a call, and what their grant is bound to.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shimgate_audit::Redactor;
use shimgate_engine::policy::{Place, Places};
use shimgate_engine::{Action, Call, Credentials, Decision, DeviceState, Layer, Level, Part, Rulebook, Usage, text};

use super::Ask;
use crate::draft::Draft;
use crate::{Gate, Text, process, to_text};

/// How many commands of one wrapper a request lists. Past that, the wrapper's approval covers none of them.
const MOST_COMMANDS: usize = 100;

/// A call that needs approval. Its credentials are masked as for an operator, and its keys are those of the call's record.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    #[serde(rename = "request")]
    pub id: String,
    pub argv: Vec<Text>,
    /// The command as the model wrote it, if `argv` is a shell or a wrapper around that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<Text>,
    /// What `argv` means, if it is the use of an agent's own tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<Usage>,
    /// The host or the socket, if it is a connection. The answer then holds for that until the run ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<Text>,
    pub cwd: Text,
    pub confirm: String,
    pub risk: u8,
    pub understood: bool,
    pub rule: String,
    pub layer: Layer,
    pub message: Text,
    pub effects: Vec<Effect>,
    /// What would be lost, and whether that is backed up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_stake: Option<Text>,
    /// The commands in it that need the approval.
    pub commands: Vec<Command>,
    pub device_string: Option<Text>,
    /// What the same shell on the device has run before. The words alone do not say what such a call does, so no rule can.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Text>,
    pub serial: Option<Text>,
    pub gate: Text,
    pub uid: u32,
    pub user: Option<String>,
    pub run: Option<Text>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    pub effect: shimgate_engine::Effect,
    pub target: Option<Text>,
    pub why: Text,
    pub more: Option<usize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// A word is absent if it is only known once the command runs.
    pub argv: Vec<Option<Text>>,
    pub cwd: Option<Text>,
}

impl Request {
    pub fn is_typed(&self) -> bool {
        self.confirm == Level::Typed.confirm()
    }
}

/// Anyone can work this hash out from a guess, so the backend salts it before it is stored.
pub(super) fn hash<'t>(texts: impl IntoIterator<Item = &'t str>) -> String {
    let add = |hasher: Sha256, text: &str| hasher.chain_update(text.len().to_le_bytes()).chain_update(text);
    hex::encode(&texts.into_iter().fold(Sha256::new(), add).finalize()[..16])
}

fn hashed(part: &Part) -> Part {
    part.hidden(|word| hash([word]))
}

/// An agent wraps each command in shell text that names fresh temp files, so no retry would ever be the same.
fn without_temp(text: &str, places: &Places) -> String {
    let ends_path = |character: char| character.is_whitespace() || "'\"=:;&|<>()$`".contains(character);
    let is_temp = |path: &str| path.starts_with('/') && !path.contains("..") && places.of(path) == Place::Temp;
    let mask = |piece| match str::trim_end_matches(piece, ends_path) {
        path if is_temp(path) => ["TEMP", &piece[path.len()..]].concat(),
        _ => piece.to_owned(),
    };
    text.split_inclusive(ends_path).map(mask).collect()
}

fn earlier_in_shell(state: DeviceState) -> Option<String> {
    match state.last_read {
        Some(statement) => Some(format!("{} (the rest of the input will not be judged)", statement.trim_end())),
        None => Some(state.earlier_statements.trim_end().replace('\n', "; ")).filter(|earlier| !earlier.is_empty()),
    }
}

/// What an answer about a connection holds for.
fn destination(call: Call, decision: &Decision) -> Option<String> {
    let Action::Connect(connection) = call.action else { return None };
    Some(connection.whole_host(decision).map_or(connection.destination.to_string(), |host| host.to_string()))
}

fn describe(gate: &Gate, call: Call, draft: &Draft, parts: &[Part], redactor: &Redactor) -> Request {
    let decision = draft.decision;
    let reason = &draft.decision.reasons[0];
    let redacted = |text: &str| Text(redactor.apply(text).into_owned());
    let exact = |text: &str| Text(text.to_owned());
    let effect = |view: &shimgate_engine::EffectView| Effect {
        effect: view.effect,
        target: view.target.as_deref().map(redacted),
        why: redacted(view.why),
        more: view.more,
    };
    let command = |part: &Part| Command {
        argv: part.words.iter().map(|word| word.as_deref().map(redacted)).collect(),
        cwd: part.dir.as_deref().map(exact),
    };
    Request {
        id: String::new(),
        argv: draft.argv.iter().map(|word| redacted(word)).collect(),
        text: draft.text.map(redacted),
        tool: draft.tool.cloned(),
        connection: destination(call, decision).map(Text),
        cwd: exact(draft.cwd.unwrap_or_default()),
        confirm: decision.level.confirm().into(),
        risk: decision.risk,
        understood: decision.understood,
        rule: reason.rule.clone(),
        layer: reason.layer,
        message: redacted(&reason.message),
        effects: decision.effects().iter().map(effect).collect(),
        at_stake: decision.at_stake.as_deref().map(redacted),
        commands: parts.iter().map(command).collect(),
        device_string: decision.device.as_ref().map(|device| redacted(&device.string)),
        after: earlier_in_shell(call.device_state).as_deref().map(redacted),
        serial: decision.serial.as_deref().map(exact),
        gate: Text(to_text(&gate.dir)),
        uid: draft.uid,
        user: draft.user.map(str::to_owned),
        run: draft.run.map(exact),
    }
}

pub(crate) fn ask(gate: &Gate, book: &Rulebook, call: Call, draft: &Draft) -> Ask {
    let places = &book.policy.places;
    let decision = draft.decision;
    let starts_nothing = draft.tool.is_some() || matches!(call.action, Action::Connect(_));
    let parts = if starts_nothing || decision.parts.len() > MOST_COMMANDS { &[][..] } else { &decision.parts };
    let Credentials { secrets, command_words } = draft.credentials;
    let for_operator = Redactor::for_operator(draft.argv, secrets).showing(command_words);
    let request = describe(gate, call, draft, parts, &for_operator);
    let logged = describe(gate, call, draft, parts, &Redactor::new(draft.argv, secrets));
    let logged = (logged != request).then_some(logged);

    let mut argv = text::quote_all(draft.argv);
    let serial = decision.serial.as_deref().unwrap_or_default();
    if gate.settings.agent.is_some() && book.programs().is_shell(&draft.argv[0]) && !parts.is_empty() {
        let exact = parts.iter().filter(|part| !part.is_shell).flat_map(|part| part.words.iter().flatten());
        argv = text::quote_all(&Vec::from_iter(
            draft.argv.iter().map(|word| without_temp(word, places)).chain(exact.cloned()),
        ));
    }
    let mut cwd = &*request.cwd;
    let mut stakes = Vec::from_iter(decision.stakes());
    if let Action::Connect(connection) = call.action
        && let Some(host) = connection.whole_host(decision)
    {
        argv = host.to_string();
        cwd = "";
        stakes.iter_mut().for_each(|stake| stake.target = None);
    }
    let effects = stakes
        .iter()
        .flat_map(|stake| [stake.effect.name(), stake.level.name(), stake.target.as_deref().unwrap_or_default()]);
    let digest =
        hash([argv.as_str(), cwd, &*request.gate, &book.policy.approval_digest, serial].into_iter().chain(effects));
    let is_hook = matches!(call.action, Action::Shell(_) | Action::Tool(_));
    let mut lineage = process::lineage(draft.pid);
    // With no `/proc` there is no holder, and the parts would pass for a hook's.
    let holder = if is_hook { None } else { lineage.first().copied() };
    let parts = if is_hook || holder.is_some() { parts.iter().map(hashed).collect() } else { Vec::new() };
    if is_hook || starts_nothing || call.entrance.is_submitted() {
        lineage.clear();
    }
    Ask { request, logged, digest, parts, holder, lineage, is_leaving: false, is_trial: false }
}
