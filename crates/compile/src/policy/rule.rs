//! From a `[[rule]]` table to the engine's rules, with its examples checked.

use shimgate_engine::catalog::Side;
use shimgate_engine::policy::{Rule, Subject};
use shimgate_engine::rules::PushReading;
use shimgate_engine::{Action, Call, Effect, Entrance, Layer, Level, Rulebook, judge, rules, split, text};

use crate::policy::conditions;
use crate::policy::layer::{RuleSource, Texts};
use crate::sample::Sample;
use crate::source::{At, Error, Source, unknown};

pub struct CompiledTable {
    /// One for each command or effect that the table names.
    pub rules: Vec<Rule>,
    /// Says so if one of its examples is wrong about the refs of a push.
    pub warning: Option<String>,
}

pub fn compile(book: &Rulebook, file: &Source, layer: Layer, table: &At<RuleSource>) -> Result<CompiledTable, Error> {
    let source = &table.value;
    let outcomes = [
        (Level::Run, &source.allow, &source.allow_effect),
        (Level::Ask, &source.ask, &source.ask_effect),
        (Level::Typed, &source.typed, &source.typed_effect),
        (Level::Deny, &source.deny, &source.deny_effect),
    ];
    let mut given =
        outcomes.into_iter().filter(|(_, commands, effects)| !commands.value.is_empty() || !effects.value.is_empty());
    let (Some((level, commands, effects)), None) = (given.next(), given.next()) else {
        return Err(file.error(
            &table.span,
            "a rule needs exactly one of allow, ask, typed and deny, or of their `_effect` forms",
        ));
    };
    let argvs = |texts: &Texts| {
        let argv = |text: &String| {
            let words = split(text)
                .map_err(|error| file.error(&texts.span, format!("`{text}` is not one command: {error}")))?;
            Ok((
                text.clone(),
                words
                    .into_iter()
                    .map(|word| crate::policy::fill_places(&word, &book.policy.places))
                    .collect::<Vec<_>>(),
            ))
        };
        texts.value.iter().map(argv).collect::<Result<Vec<_>, Error>>()
    };
    let spellings = |texts: &Texts| {
        let spell = |(text, argv)| {
            rules::spell(book, &Sample, argv).map_err(|error| file.error(&texts.span, format!("`{text}`: {error}")))
        };
        argvs(texts)?.into_iter().map(spell).collect::<Result<Vec<_>, _>>()
    };
    let mut subjects: Vec<Subject> = spellings(commands)?.into_iter().map(Subject::Command).collect();
    for name in effects.value.iter() {
        let named = Effect::ALL
            .iter()
            .filter(|effect| shimgate_engine::pattern::matches(&name.trim().to_lowercase(), effect.name()));
        let count = subjects.len();
        subjects.extend(named.copied().map(Subject::Effect));
        if subjects.len() == count {
            return Err(file.error(&effects.span, unknown("effect", name, Effect::NAMES)));
        }
    }
    let except = spellings(&source.except)?;
    let conditions = conditions::compile(file, source, &book.policy.places)?;
    let name = source.name.clone().unwrap_or_else(|| file.place(&table.span));
    let rule = |subject| Rule {
        name: name.clone(),
        layer,
        level,
        subject,
        except: except.clone(),
        because: source.because.clone(),
        conditions: conditions.clone(),
    };
    let compiled: Vec<Rule> = subjects.into_iter().map(rule).collect();
    let mut warning = None;
    for (texts, expected, complaint) in
        [(&source.matches, true, "does not match"), (&source.not_matches, false, "matches")]
    {
        for (text, argv) in argvs(texts)? {
            let holds =
                |reading| compiled.iter().any(|rule| rules::takes_in(book, &Sample, rule, &argv, reading)) == expected;
            if holds(PushReading::Refs) {
                continue;
            } else if !holds(PushReading::Words) {
                return Err(file.error(&texts.span, format!("the rule {complaint} `{text}`")));
            }
            warning = Some(format!("the rule {complaint} `{text}`, since it goes by the refs that git updates"));
        }
    }
    Ok(CompiledTable { rules: compiled, warning })
}

/// Says so if the rule is likely not to do what its author meant.
pub fn warning(book: &Rulebook, rule: &Rule) -> Option<String> {
    let argv = match &rule.subject {
        Subject::Effect(Effect::NetInference) if rule.level == Level::Run => {
            return Some("no rule lowers net.inference below ask".into());
        }
        Subject::Effect(_) => return None,
        Subject::Command(spelling) if spelling.chain[0].side == Side::Device => return None,
        Subject::Command(spelling) => &spelling.argv,
    };
    let decision =
        judge(book, &Sample, Call::new(Action::Exec(argv), Some(&book.policy.places.workspace), Entrance::Link))
            .ok()?;
    let findings = || decision.findings.iter().map(|judged| &judged.finding);
    let unknown =
        findings().find(|finding| finding.effect == Effect::Unknown).and_then(|finding| finding.target_text());
    let only_reads = findings().all(|finding| matches!(finding.effect, Effect::Read | Effect::DeviceRead));
    let command = text::quote_all(argv);
    let allows = rule.level == Level::Run;
    match unknown.as_deref() {
        _ if allows && decision.reasons[0].layer == Layer::Floor => {
            Some(format!("the floor denies `{command}`, and no rule lifts that"))
        }
        Some("*") if allows => {
            Some(format!("`{command}` vouches for no subcommand's effects; spell each one, or allow the effect"))
        }
        Some(word) if word != "*" && word != argv[0] => {
            Some(format!("the catalog does not know `{word}`, so it is matched as plain text"))
        }
        _ if allows && only_reads => {
            Some(format!("`{command}` only reads, so this rule vouches for nothing more than that"))
        }
        _ => None,
    }
}
