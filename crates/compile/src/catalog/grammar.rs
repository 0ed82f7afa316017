//! The short notations inside a catalog entry's strings: options, operands, deeds and patterns.

use shimgate_engine::catalog::{
    Count, DeclaredEffect, Destroys, Lists, Opt, ParentKind, Placed, Role, Slot, ValuePattern,
};
use shimgate_engine::{Effect, Routine};

use crate::source::unknown;

pub fn destroyed(names: &str) -> Result<Vec<Destroys>, String> {
    let one = |name| Destroys::from_name(name).ok_or_else(|| unknown("kind of loss", name, Destroys::NAMES));
    names.split_whitespace().map(one).collect()
}

pub fn role(name: &str) -> Result<Role, String> {
    if name.is_empty() {
        Ok(Role::Text)
    } else {
        Role::from_name(name).ok_or_else(|| unknown("role", name, Role::NAMES))
    }
}

/// `none` gives nothing.
pub fn routine(name: &str) -> Result<Option<Routine>, String> {
    let known = || Routine::from_name(name).ok_or_else(|| unknown("routine", name, Routine::NAMES));
    (name != "none").then(known).transpose()
}

pub fn lists(name: &str) -> Result<Lists, String> {
    Lists::from_name(name).ok_or_else(|| unknown("kind of list", name, Lists::NAMES))
}

pub fn parent_kind(name: &str) -> Result<ParentKind, String> {
    ParentKind::from_name(name).ok_or_else(|| unknown("kind of parent", name, ParentKind::NAMES))
}

/// `os.remove=remove *.rmSync=remove-tree`
pub fn calls(text: &str) -> Result<String, String> {
    const ROLES: [&str; 5] = ["read", "write", "remove", "remove-tree", "shell"];
    for call in text.split_whitespace() {
        let (_, role) = call.split_once('=').ok_or_else(|| format!("the call `{call}` needs a role"))?;
        if !ROLES.contains(&role) {
            return Err(unknown("role of a call", role, &ROLES));
        }
    }
    Ok(text.to_owned())
}

pub fn deeds(text: &str) -> Result<Vec<DeclaredEffect>, String> {
    let deed = |name| {
        DeclaredEffect::from_name(name).ok_or_else(|| unknown("effect", name, &[Effect::NAMES, Placed::NAMES].concat()))
    };
    text.split_whitespace().map(deed).collect()
}

/// `-v|--verbose -o|--output=write --color[=] --arg=text,text -I*=look`
pub fn options(text: &str, global: bool) -> Result<Vec<Opt>, String> {
    let option = |spec: &str| {
        let optional = spec.strip_suffix(']').and_then(|spec| spec.split_once("[="));
        let (names, roles) =
            optional.or(spec.split_once('=')).map_or((spec, None), |(names, roles)| (names, Some(roles)));
        if names.split('|').any(|name| matches!(name, "" | "*" | "-*" | "--*" | "--")) {
            return Err(format!("`{spec}` is not an option, or would match every option"));
        }
        let values = roles.into_iter().flat_map(|roles| roles.split(',')).map(role).collect::<Result<_, _>>()?;
        Ok(Opt { names: names.into(), values, optional: optional.is_some(), global, has_prefix: names.contains('*') })
    };
    text.split_whitespace().map(option).collect()
}

/// `text read...=. dest?`
pub fn operands(text: &str) -> Result<Vec<Slot>, String> {
    let slot = |spec: &str| {
        let (spec, default) =
            spec.split_once('=').map_or((spec, None), |(spec, default)| (spec, Some(default.to_owned())));
        let counted = |suffix, count| spec.strip_suffix(suffix).map(|name| (name, count));
        let (name, count) = counted("...", Count::Many).or(counted("?", Count::Optional)).unwrap_or((spec, Count::One));
        Ok(Slot { role: role(name)?, count, default })
    };
    text.split_whitespace().map(slot).collect()
}

/// `!GET core.pager={program} +*`, where `""` is the empty word.
pub fn patterns(text: &str) -> Result<Vec<ValuePattern>, String> {
    let pattern = |spec: &str| {
        let (negated, spec) = spec.strip_prefix('!').map_or((false, spec), |spec| (true, spec));
        let braces = spec.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
        Ok(match braces.filter(|(_, (name, _))| name.starts_with(char::is_alphabetic)) {
            Some((before, (name, after))) => ValuePattern {
                pattern: format!("{before}*{after}"),
                negated,
                capture: Some((before.len() as u16, role(name)?)),
            },
            None => ValuePattern { pattern: if spec == "\"\"" { "" } else { spec }.into(), negated, capture: None },
        })
    };
    text.split_whitespace().map(pattern).collect()
}

/// `0`, `2..` or `1..3`, both ends included.
pub fn count(text: &str) -> Result<(u16, u16), String> {
    let (least, most) = text.split_once("..").unwrap_or((text, text));
    let most = if most.is_empty() { Ok(u16::MAX) } else { most.parse() };
    least.parse().ok().zip(most.ok()).ok_or_else(|| format!("`{text}` is not a count such as `0`, `2..` or `1..3`"))
}
