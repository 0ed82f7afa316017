//! How the layers' rules combine into one finding's level.
//!
//! The preset gives the first level. Each layer then lifts it with an allow rule, and after that tightens it, so within a
//! layer the strictest rule wins. No allow rule lifts a layer's deny, or anything that base asks for.

use super::Rule;
use crate::model::{Effect, Layer, Level};

/// A level, and the rule that set it if the preset did not.
#[derive(Clone, Copy)]
pub(super) struct Ruling<'r> {
    pub level: Level,
    pub rule: Option<&'r Rule>,
}

impl<'r> Ruling<'r> {
    fn of(rule: &'r Rule) -> Ruling<'r> {
        Ruling { level: rule.level, rule: Some(rule) }
    }

    fn without_rule(level: Level) -> Ruling<'r> {
        Ruling { level, rule: None }
    }
}

/// `rules` are those that bear on the finding.
pub(super) fn ruling<'r>(effect: Effect, by_preset: Level, rules: &[&'r Rule]) -> Ruling<'r> {
    let mut current = Ruling::without_rule(by_preset);
    // No later layer can go below this.
    let mut pinned = Ruling::without_rule(Level::Run);
    for layer in Layer::WITH_RULES {
        let of_layer = || rules.iter().copied().filter(|rule| rule.layer == layer);
        if let Some(allow) = of_layer().find(|rule| rule.allows()) {
            current = lift(effect, current, pinned, allow);
        }
        let Some(strictest) = of_layer().filter(|rule| !rule.allows()).max_by_key(|rule| rule.level) else { continue };
        if strictest.level >= current.level {
            current = Ruling::of(strictest);
        }
        let pins = layer == Layer::Base || strictest.level == Level::Deny;
        if pins && strictest.level > pinned.level {
            pinned = Ruling::of(strictest);
        }
    }
    current
}

fn lift<'r>(effect: Effect, current: Ruling<'r>, pinned: Ruling<'r>, allow: &'r Rule) -> Ruling<'r> {
    if current.level <= pinned.level {
        return current;
    }
    // Contacting a model provider is at least asked about, whatever a rule allows.
    let lifted = match effect {
        Effect::NetInference => Ruling::without_rule(current.level.min(Level::Ask)),
        _ => Ruling::of(allow),
    };
    if pinned.level >= lifted.level && pinned.rule.is_some() { pinned } else { lifted }
}

/// Whether what `layer` says still holds once `observer` has switched stopping off. The floor, the jail and the layers
/// before the observer do.
pub(super) fn is_enforced(layer: Layer, observer: Option<Layer>) -> bool {
    observer.is_none_or(|observer| layer < observer && layer != Layer::Preset)
}

#[cfg(test)]
mod tests {
    use Layer::{Agent, Base, Floor, Jail, Preset, Project, User};
    use Level::{Ask, Deny, Plan, Run, Typed};

    use super::*;
    use crate::policy::{Conditions, Subject};

    fn rule(layer: Layer, level: Level) -> Rule {
        let subject = Subject::Effect(Effect::Publish);
        let conditions = Conditions::default();
        Rule { name: String::new(), layer, level, subject, except: Vec::new(), because: String::new(), conditions }
    }

    /// The level, and the layer of the rule that set it.
    fn judged(effect: Effect, by_preset: Level, rules: &[(Layer, Level)]) -> (Level, Option<Layer>) {
        let rules = Vec::from_iter(rules.iter().map(|&(layer, level)| rule(layer, level)));
        let Ruling { level, rule } = ruling(effect, by_preset, &Vec::from_iter(&rules));
        (level, rule.map(|rule| rule.layer))
    }

    #[test]
    fn layers_lift_and_then_tighten() {
        let table: &[(Level, &[(Layer, Level)], _)] = &[
            (Ask, &[], (Ask, None)),
            (Ask, &[(User, Run)], (Run, Some(User))),
            (Deny, &[(Project, Run)], (Run, Some(Project))),
            (Run, &[(User, Run)], (Run, None)),
            (Run, &[(User, Run), (User, Ask)], (Ask, Some(User))),
            (Typed, &[(User, Ask)], (Typed, None)),
            (Typed, &[(User, Run), (User, Ask)], (Ask, Some(User))),
            (Run, &[(Project, Typed), (User, Run)], (Run, Some(User))),
            (Run, &[(Agent, Ask), (Base, Run)], (Run, Some(Base))),
            (Run, &[(Project, Deny), (User, Run)], (Deny, Some(Project))),
            (Run, &[(Base, Plan), (User, Run)], (Plan, Some(Base))),
            (Typed, &[(Base, Ask), (User, Run)], (Ask, Some(Base))),
            (Run, &[(Base, Ask), (Project, Typed), (User, Run)], (Ask, Some(Base))),
            (Ask, &[(Base, Run), (User, Deny)], (Deny, Some(User))),
        ];
        for (by_preset, rules, expected) in table {
            assert_eq!(judged(Effect::Publish, *by_preset, rules), *expected, "{by_preset} {rules:?}");
        }
    }

    #[test]
    fn inference_is_never_lifted_below_a_question() {
        assert_eq!(judged(Effect::NetInference, Deny, &[(User, Run)]), (Ask, None));
        assert_eq!(judged(Effect::NetInference, Plan, &[(User, Run)]), (Plan, None));
        assert_eq!(judged(Effect::NetInference, Deny, &[(Base, Typed), (User, Run)]), (Typed, Some(Base)));
    }

    #[test]
    fn no_three_rules_go_below_base_or_a_deny_and_their_order_does_not_matter() {
        let all = Vec::from_iter(
            Layer::WITH_RULES.iter().flat_map(|&layer| Level::ALL.iter().map(move |&level| (layer, level))),
        );
        let triples = all
            .iter()
            .flat_map(|a| all.iter().map(move |b| (a, b)))
            .flat_map(|(a, b)| all.iter().map(move |c| [*a, *b, *c]));
        for [a, b, c] in triples {
            let binding = [a, b, c].into_iter().filter(|&(layer, level)| layer == Base || level == Deny);
            let least = binding.map(|(_, level)| level).max().unwrap_or(Run);
            let (level, _) = judged(Effect::Publish, Ask, &[a, b, c]);
            assert!(level >= least, "{a:?} {b:?} {c:?}");
            assert_eq!(level, judged(Effect::Publish, Ask, &[c, a, b]).0, "{a:?} {b:?} {c:?}");
        }
    }

    #[test]
    fn observing_waives_the_preset_and_the_observers_own_layer() {
        let enforced =
            |observer| Vec::from_iter(Layer::ALL.iter().copied().filter(|&layer| is_enforced(layer, observer)));
        assert_eq!(enforced(None), [Floor, Jail, Preset, Agent, Base, Project, User]);
        assert_eq!(enforced(Some(User)), [Floor, Jail, Agent, Base, Project]);
        assert_eq!(enforced(Some(Base)), [Floor, Jail, Agent]);
    }
}
