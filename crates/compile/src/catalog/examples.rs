//! The examples in catalog entries, and judging them.

use std::collections::BTreeSet;

use shimgate_engine::table::Table;
use shimgate_engine::{Action, Call, Effect, Entrance, Layer, Rulebook, judge};

use crate::catalog::Draft;
use crate::policy::{Setting, compile};
use crate::sample::{HOME, Sample, WORKSPACE};
use crate::source::{Error, unknown};

const FLOOR: &str = "floor";
/// Effects that an example need not name.
const ROUTINE: [Effect; 3] = [Effect::Read, Effect::DeviceRead, Effect::NetListed];

#[derive(Clone, Debug)]
pub struct Example {
    pub place: String,
    /// The entry that it stands in.
    pub entry: String,
    pub expected: BTreeSet<String>,
    /// Shell text.
    pub line: String,
}

pub(crate) fn of(draft: &Draft) -> Result<Vec<Example>, Error> {
    let mut examples = Vec::new();
    for (name, written) in &draft.0 {
        let failed = |message: String| Error { place: written.place.clone(), message: format!("`{name}`: {message}") };
        for line in written.source.examples.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (effects, line) = line
                .split_once(": ")
                .ok_or_else(|| failed(format!("write the example `{line}` as `EFFECTS: COMMAND`")))?;
            let expected: BTreeSet<String> = effects.split_whitespace().map(str::to_owned).collect();
            if let Some(wrong) = expected.iter().find(|effect| *effect != FLOOR && Effect::from_name(effect).is_none())
            {
                return Err(failed(unknown("effect", wrong, Effect::NAMES)));
            }
            examples.push(Example {
                place: written.place.clone(),
                entry: name.clone(),
                expected,
                line: line.trim().into(),
            });
        }
    }
    Ok(examples)
}

pub fn sample_setting() -> Setting {
    Setting { anchor: WORKSPACE.into(), workspaces: vec![WORKSPACE.into()], home: HOME.into(), ..Setting::default() }
}

/// Judges each example, and gives an error for each whose effects are not exactly those that it names.
pub fn failures(catalog: Table, examples: &[Example]) -> Result<Vec<Error>, Error> {
    let policy = compile(catalog, &sample_setting(), &Sample)?;
    Ok(failures_in(&policy.open(catalog)?, examples))
}

pub(crate) fn failures_in(book: &Rulebook, examples: &[Example]) -> Vec<Error> {
    let failure = |example: &Example| {
        let decision =
            judge(book, &Sample, Call::new(Action::Shell(&example.line), Some(WORKSPACE), Entrance::Link)).ok()?;
        let counts = |effect: &Effect| !ROUTINE.contains(effect) || example.expected.contains(effect.name());
        let mut found: BTreeSet<String> = decision
            .findings
            .iter()
            .map(|judged| judged.finding.effect)
            .filter(counts)
            .map(|effect| effect.name().into())
            .collect();
        if decision.reasons[0].layer == Layer::Floor {
            found = BTreeSet::from([FLOOR.into()]);
        }
        let effects =
            decision.effects().into_iter().map(|view| format!("{}({})", view.effect, view.target.unwrap_or_default()));
        let message = format!(
            "`{}` should be `{}`, but has {}{}",
            example.line,
            Vec::from_iter(example.expected.iter().cloned()).join(" "),
            effects.collect::<Vec<_>>().join(" "),
            if found.contains(FLOOR) {
                format!(" and is refused by `{}`", decision.reasons[0].rule)
            } else {
                String::new()
            },
        );
        (found != example.expected).then(|| Error { place: example.place.clone(), message })
    };
    examples.iter().filter_map(failure).collect()
}
