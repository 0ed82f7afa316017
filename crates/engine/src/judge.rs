//! From effects to a decision. The strictest effect decides.

use crate::analysis::{Action, Analysis, Call};
use crate::catalog::Side;
use crate::decision::{Decision, Finding, Reason};
use crate::effect::{Effect, Layer, Level};
use crate::limits;
use crate::policy::{Policy, Rule};
use crate::rulebook::Rulebook;
use crate::rules::Matcher;
use crate::table::Damaged;
use crate::world::World;

pub fn judge(book: &Rulebook, world: &dyn World, call: Call) -> Result<Decision, Damaged> {
    let policy = &book.policy;
    let mut analysis = Analysis::of(book, world, call, Side::Host);
    let mut findings = std::mem::take(&mut analysis.findings);
    let mut matcher = Matcher::new(&analysis, call);
    // What holds in observe-only mode: the floor, the jail, and the layers before the one that asked for it.
    let is_enforced = |layer: Layer| policy.observe.is_none_or(|observer| layer < observer && layer != Layer::Preset);

    let mut reasons = Reasons::default();
    let mut enforced = Level::Run;
    for refusal in &analysis.refusals {
        reasons.add(Level::Deny, || refusal.reason.clone());
        if is_enforced(refusal.reason.layer) && (refusal.firm || policy.observe.is_none()) {
            enforced = Level::Deny;
        }
    }
    let mut incidental = Vec::new();
    for finding in &mut findings {
        let mut rules = matcher.rules(finding);
        let by_preset = policy.preset.level(finding.effect, finding.marks);
        let (level, rule) = verdict(policy, finding.effect, by_preset, &rules);
        finding.level = level;
        if level.stops() && rule.is_some() && matches!(finding.effect, Effect::Read | Effect::NetListed) {
            // A rule about a command is better explained by what the command changes, if it changes anything.
            incidental.push(explain(policy, finding, rule));
        } else if level > Level::Run || rule.is_some() {
            reasons.add(level, || explain(policy, finding, rule));
        }
        rules.retain(|rule| is_enforced(rule.layer));
        let start = if is_enforced(Layer::Preset) { by_preset } else { Level::Run };
        enforced = enforced.max(verdict(policy, finding.effect, start, &rules).0);
    }
    incidental.into_iter().for_each(|reason| reasons.add(reason.level, || reason));
    let risk = |finding: &Finding| policy.preset.risk(finding.effect, finding.marks);
    if let Some(riskiest) =
        findings.iter().min_by_key(|finding| u8::MAX - risk(finding)).filter(|_| reasons.0.is_empty())
    {
        reasons.add(Level::Run, || explain(policy, riskiest, None));
    }
    let reasons = reasons.0;
    let rewritten = match (call.action, analysis.rewrite) {
        (Action::Exec(argv), Some((count, words))) => {
            Some([&argv[..argv.len() - count], &words].concat()).filter(|new| new != argv)
        }
        _ => None,
    };
    let serial = analysis
        .invocations
        .iter()
        .filter_map(|invocation| invocation.serial.as_ref())
        .find(|serial| serial.is_literal());
    let needs_approval = matches!(enforced, Level::Ask | Level::Typed);
    let parts =
        if needs_approval { crate::parts::of(book.programs(), &analysis.invocations, &findings) } else { Vec::new() };
    let mut credentials = crate::analysis::credentials::read(book, call.action);
    credentials.secrets.extend(analysis.secrets);
    book.intact()?;
    Ok(Decision {
        level: enforced,
        observed: Some(reasons[0].level).filter(|&level| level > enforced),
        risk: if analysis.refusals.is_empty() { findings.iter().map(risk).max().unwrap_or(0) } else { 100 },
        understood: !analysis.unread && findings.iter().all(|finding| finding.effect != Effect::Unknown),
        findings,
        reasons,
        device: analysis.device,
        serial: serial.map(|serial| serial.text.clone()),
        rewritten,
        secrets: credentials.secrets,
        command_words: credentials.command_words,
        parts,
    })
}

/// One finding's level, and the rule that set it if the preset did not.
///
/// Each layer first lifts, then tightens, so within a layer the strictest rule wins. No allow rule lifts a layer's
/// deny, or anything that base asks for.
fn verdict<'r>(policy: &Policy, effect: Effect, by_preset: Level, rules: &[&'r Rule]) -> (Level, Option<&'r Rule>) {
    let mut current = (by_preset, None);
    let mut least = (Level::Run, None);
    for layer in [Layer::Agent, Layer::Base, Layer::Project, Layer::User] {
        let own = || rules.iter().copied().filter(|rule| rule.layer == layer);
        if let Some(allow) = own().find(|rule| rule.level == Level::Run).filter(|_| current.0 > least.0) {
            let lifted = if effect == Effect::NetInference { Level::Ask.min(current.0) } else { Level::Run };
            current = if least.0 >= lifted && least.1.is_some() {
                least
            } else {
                (lifted, Some(allow).filter(|_| lifted == Level::Run))
            };
        }
        if let Some(strictest) = own().max_by_key(|rule| rule.level).filter(|rule| rule.level > Level::Run) {
            let asked = (strictest.level, Some(strictest));
            current = if asked.0 >= current.0 { asked } else { current };
            least = if (layer == Layer::Base || asked.0 == Level::Deny) && asked.0 > least.0 { asked } else { least };
        }
    }
    (if policy.preset.unattended && current.0.stops() { Level::Deny } else { current.0 }, current.1)
}

fn explain(policy: &Policy, finding: &Finding, rule: Option<&Rule>) -> Reason {
    let target = finding.target.as_ref().map_or(["", ""], |target| [": ", target]);
    let because = rule.filter(|rule| !rule.because.is_empty()).map_or([""; 3], |rule| [" (", &rule.because, ")"]);
    Reason {
        rule: rule.map_or_else(|| [&policy.preset.name, ":", finding.effect.name()].concat(), |rule| rule.name.clone()),
        layer: rule.map_or(Layer::Preset, |rule| rule.layer),
        message: [finding.why(), target[0], target[1], because[0], because[1], because[2]].concat(),
        level: finding.level,
        argument: finding.argument.clone(),
        instead: Some(finding.instead.clone()).filter(|instead| !instead.is_empty()),
    }
}

/// Distinct reasons, strictest first, and no more than a reader can use.
#[derive(Default)]
struct Reasons(Vec<Reason>);

impl Reasons {
    fn add(&mut self, level: Level, reason: impl FnOnce() -> Reason) {
        let at = self.0.partition_point(|own| own.level >= level);
        if let Some(reason) = (at < limits::LISTED_TARGETS).then(reason).filter(|reason| !self.0.contains(reason)) {
            self.0.insert(at, reason);
            self.0.truncate(limits::LISTED_TARGETS);
        }
    }
}
