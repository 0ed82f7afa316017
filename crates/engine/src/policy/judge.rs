//! From the facts about a call to a decision. The strictest refusal or effect decides.

use std::cmp::Reverse;

use super::layers::{self, Ruling};
use super::refusal::{self, Context, Refusal};
use super::rules::Matcher;
use super::{Policy, Rule, losses, parts, runs_file};
use crate::analysis;
use crate::catalog::{ParentKind, Side};
use crate::limits;
use crate::model::{
    Action, Call, Decision, Effect, Facts, Finding, Ground, Invocation, JudgedFinding, Layer, Level, Reason,
};
use crate::path::Files;
use crate::rulebook::Rulebook;
use crate::table::Damaged;
use crate::world::World;

pub fn judge(book: &Rulebook, world: &dyn World, call: Call) -> Result<Decision, Damaged> {
    let policy = &book.policy;
    let files = &Files::new(world);
    let mut facts = analysis::analyse(book, files, call, Side::Host);
    let refusals = refusal::all(Context { book, files, call }, &facts);
    let is_understood = !facts.is_unread && !files.exhausted() && !facts.has_effect(Effect::Unknown);

    let mut tally = Tally::new(policy);
    refusals.iter().for_each(|refusal| tally.add_refusal(refusal));
    let starts_agent = runs_file::starts(&facts, ParentKind::Agent);
    let runs_file = !starts_agent && runs_file::of(book, call.action, &facts);
    let vouches = runs_file && runs_file::starts(&facts, ParentKind::Restoring);
    let is_unseen = |finding: &Finding| finding.effect == Effect::Discard && !losses::is_seen(finding, &facts.victims);
    let has_unseen_loss = facts.findings.iter().any(is_unseen);
    let mut unjudged = std::mem::take(&mut facts.findings);
    if let Some(outlook) = call.outlook {
        unjudged = losses::apply(outlook, &policy.places, &facts.victims, unjudged);
    }
    let mut matcher = Matcher::new(book, world, call, &facts);
    let mut findings = Vec::with_capacity(unjudged.len());
    for finding in unjudged {
        let rules = if ground(call) == Ground::Judged { Vec::new() } else { matcher.rules(&finding) };
        let level = tally.add_finding(&finding, by_preset(policy, call, &finding), rules);
        findings.push(JudgedFinding { routine: facts.routine_of(&finding), finding, level });
    }

    let risk_of = |finding: &Finding| policy.preset.risk(finding.effect, finding.marks);
    let riskiest = findings.iter().map(|judged| &judged.finding).min_by_key(|finding| Reverse(risk_of(finding)));
    let level = tally.enforced;
    let reasons = tally.reasons(riskiest);
    let needs_approval = matches!(level, Level::Ask | Level::Typed);

    let decision = Decision {
        level,
        observed: (reasons[0].level > level).then_some(reasons[0].level),
        risk: if refusals.is_empty() { riskiest.map_or(0, risk_of) } else { 100 },
        understood: is_understood,
        reasons,
        serial: facts.named_serial(),
        rewritten: rewritten(call.action, &facts),
        parts: if needs_approval { parts::of(book.programs(), &facts, &findings) } else { Vec::new() },
        findings,
        tools: wrapped_tools(facts.invocations),
        device: facts.device,
        secret_values: facts.secrets,
        victims: facts.victims,
        has_unseen_loss,
        runs_file,
        vouches,
        starts_agent,
        at_stake: None,
        backup: Vec::new(),
    };
    book.intact()?;
    Ok(decision)
}

/// The level that rules start from. Nobody is asked about work that a program sets aside, once it is backed up.
fn by_preset(policy: &Policy, call: Call, finding: &Finding) -> Level {
    let level = policy.preset.level(finding.effect, finding.marks);
    let is_set_aside = call.is_vouched_for && finding.is_backed_up && level != Level::Deny;
    let is_agent_itself = call.is_restart && matches!(finding.effect, Effect::Code | Effect::Unknown);
    if is_set_aside || is_agent_itself || ground(call) != Ground::None { Level::Run } else { level }
}

fn ground(call: Call) -> Ground {
    if let Action::Connect(connection) = call.action { connection.ground } else { Ground::None }
}

/// The first invocation stands for the call as a whole, and the second is its program.
fn wrapped_tools(invocations: Vec<Invocation>) -> Vec<Vec<String>> {
    let is_in_chain = |(index, invocation): &(usize, Invocation)| *index == 1 || invocation.is_wrapped;
    invocations.into_iter().enumerate().skip(1).take_while(is_in_chain).map(|(_, invocation)| invocation.path).collect()
}

fn rewritten(action: Action, facts: &Facts) -> Option<Vec<String>> {
    let Action::Exec(argv) = action else { return None };
    facts.rewrite.as_ref()?.applied_to(argv)
}

/// The level and the reasons so far.
struct Tally<'p> {
    policy: &'p Policy,
    /// The strictest level that observe-only mode does not waive.
    enforced: Level,
    /// Distinct reasons, strictest first, and no more than a reader can use.
    reasons: Vec<Reason>,
    /// A rule about a command is better explained by what the command changes, so these come after any equal reason.
    about_reading: Vec<Reason>,
}

impl<'p> Tally<'p> {
    fn new(policy: &'p Policy) -> Tally<'p> {
        Tally { policy, enforced: Level::Run, reasons: Vec::new(), about_reading: Vec::new() }
    }

    fn is_enforced(&self, layer: Layer) -> bool {
        layers::is_enforced(layer, self.policy.observe)
    }

    fn add_refusal(&mut self, refusal: &Refusal) {
        self.add_reason(Level::Deny, || refusal.reason.clone());
        let is_waived = refusal.is_waivable && self.policy.observe.is_some();
        if self.is_enforced(refusal.reason.layer) && !is_waived {
            self.enforced = Level::Deny;
        }
    }

    /// Gives the finding's level, as it would be without observe-only mode.
    fn add_finding(&mut self, finding: &Finding, by_preset: Level, rules: Vec<&Rule>) -> Level {
        let policy = self.policy;
        let ruling = self.ruling(finding, by_preset, &rules);
        let only_reads = matches!(finding.effect, Effect::Read | Effect::NetListed);
        if only_reads && ruling.level.stops() && ruling.rule.is_some() {
            self.about_reading.push(explain(policy, finding, ruling));
        } else if ruling.level != Level::Run || ruling.rule.is_some() {
            self.add_reason(ruling.level, || explain(policy, finding, ruling));
        }
        self.enforced = self.enforced.max(self.enforced_level(finding, by_preset, rules));
        ruling.level
    }

    /// The finding's level by the layers that observe-only mode leaves in force.
    fn enforced_level(&self, finding: &Finding, by_preset: Level, mut rules: Vec<&Rule>) -> Level {
        rules.retain(|rule| self.is_enforced(rule.layer));
        let start = if self.is_enforced(Layer::Preset) { by_preset } else { Level::Run };
        self.ruling(finding, start, &rules).level
    }

    /// With nobody there to ask, a question is a denial.
    fn ruling<'r>(&self, finding: &Finding, start: Level, rules: &[&'r Rule]) -> Ruling<'r> {
        let ruling = layers::ruling(finding.effect, start, rules);
        if self.policy.preset.unattended && ruling.level.stops() {
            Ruling { level: Level::Deny, ..ruling }
        } else {
            ruling
        }
    }

    fn add_reason(&mut self, level: Level, reason: impl FnOnce() -> Reason) {
        let at = self.reasons.partition_point(|listed| listed.level >= level);
        if at == limits::LISTED_TARGETS {
            return;
        }
        let reason = reason();
        if !self.reasons.contains(&reason) {
            self.reasons.insert(at, reason);
            self.reasons.truncate(limits::LISTED_TARGETS);
        }
    }

    /// A call that nothing stops is explained by its riskiest finding.
    fn reasons(mut self, riskiest: Option<&Finding>) -> Vec<Reason> {
        for reason in std::mem::take(&mut self.about_reading) {
            self.add_reason(reason.level, || reason);
        }
        if self.reasons.is_empty() {
            let runs = Ruling { level: Level::Run, rule: None };
            self.reasons.extend(riskiest.map(|finding| explain(self.policy, finding, runs)));
        }
        self.reasons
    }
}

fn explain(policy: &Policy, finding: &Finding, Ruling { level, rule }: Ruling) -> Reason {
    let mut message = finding.why().to_owned();
    if let Some(target) = finding.target_text() {
        message.extend([": ", &target]);
    }
    if let Some(rule) = rule.filter(|rule| !rule.because.is_empty()) {
        message.extend([" (", &rule.because, ")"]);
    }
    let instead = &finding.explanation.instead;
    Reason {
        rule: rule.map_or_else(|| [&policy.preset.name, ":", finding.effect.name()].concat(), |rule| rule.name.clone()),
        layer: rule.map_or(Layer::Preset, |rule| rule.layer),
        message,
        level,
        argument: finding.argument.clone(),
        instead: (!instead.is_empty()).then(|| instead.clone()),
    }
}
