//! A rule's conditions, with names and time zones looked up now so that the shim never has to.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use nix::unistd::{Group, User};
use serde_json::json;
use shimgate_engine::policy::{Conditions, Places, Window};
use shimgate_engine::{Routine, path};

use crate::policy::layer::{RuleSource, Texts};
use crate::source::{At, Error, Source, unknown};

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// Twenty years of daylight saving changes.
const TRANSITIONS: usize = 40;

pub fn compile(file: &Source, rule: &RuleSource, places: &Places) -> Result<Conditions, Error> {
    let ids = |names: &Texts, numbers: &[u32], kind: &str, look_up: fn(&str) -> Option<u32>| {
        let id = |name: &String| {
            look_up(name).ok_or_else(|| file.error(&names.span, format!("this machine has no {kind} `{name}`")))
        };
        let ids = names.value.iter().map(id).chain(numbers.iter().copied().map(Ok)).collect::<Result<Vec<_>, _>>()?;
        Ok::<_, Error>(Some(ids).filter(|ids| !ids.is_empty()))
    };
    let directory =
        |text: &String| path::lexical(&path::join(&places.workspace, &crate::policy::fill_places(text, places)));
    let routine = |name: &At<String>| {
        Routine::from_name(&name.value)
            .ok_or_else(|| file.error(&name.span, unknown("routine", &name.value, Routine::NAMES)))
    };
    Ok(Conditions {
        devices: rule.device.value.to_vec(),
        packages: rule.package.value.to_vec(),
        targets: rule.target.value.iter().map(|target| crate::policy::fill_places(target, places)).collect(),
        directories: rule.directory.value.iter().map(directory).collect(),
        is_exact: rule.exact,
        backed_up: rule.backed_up,
        housekeeping: rule.housekeeping,
        routine: rule.routine.as_ref().map(routine).transpose()?,
        uids: ids(&rule.user, &rule.uid.0, "user", |name| Some(User::from_name(name).ok()??.uid.as_raw()))?,
        gids: ids(&rule.group, &rule.gid.0, "group", |name| Some(Group::from_name(name).ok()??.gid.as_raw()))?,
        terminal: rule.terminal,
        ssh: rule.ssh,
        window: (rule.time.is_some() || !rule.days.value.is_empty()).then(|| window(file, rule)).transpose()?,
    })
}

/// Everything that narrows the rule, under the keys that its author wrote.
pub fn describe(rule: &RuleSource) -> Vec<String> {
    let list = |texts: &Texts| json!(texts.value.0);
    let text = |text: &Option<At<String>>| json!(text.as_ref().map(|text| &text.value));
    let values = [
        ("except", list(&rule.except)),
        ("device", list(&rule.device)),
        ("package", list(&rule.package)),
        ("target", list(&rule.target)),
        ("directory", list(&rule.directory)),
        ("exact", json!(rule.exact.then_some(true))),
        ("backed_up", json!(rule.backed_up)),
        ("routine", text(&rule.routine)),
        ("housekeeping", json!(rule.housekeeping)),
        ("user", list(&rule.user)),
        ("uid", json!(rule.uid.0)),
        ("group", list(&rule.group)),
        ("gid", json!(rule.gid.0)),
        ("terminal", json!(rule.terminal)),
        ("ssh", json!(rule.ssh)),
        ("time", text(&rule.time)),
        ("days", list(&rule.days)),
        ("time_zone", text(&rule.time_zone)),
    ];
    let given = values.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([]));
    given.map(|(key, value)| format!("{key} = {value}")).collect()
}

fn window(file: &Source, rule: &RuleSource) -> Result<Window, Error> {
    let (start, end) = match &rule.time {
        Some(time) => span(&time.value)
            .ok_or_else(|| file.error(&time.span, format!("`{}` is not a window such as `09:00-17:30`", time.value)))?,
        None => (0, 0),
    };
    let mut mask = if rule.days.value.is_empty() { 0x7f } else { 0 };
    for text in rule.days.value.iter().flat_map(|text| text.split(',')) {
        mask |= days(text).ok_or_else(|| {
            file.error(&rule.days.span, format!("`{text}` is not a day or a range such as `mon-fri`"))
        })?;
    }
    let zone = match &rule.time_zone {
        Some(name) => TimeZone::get(&name.value)
            .map_err(|_| file.error(&name.span, format!("unknown time zone `{}`", name.value)))?,
        None => TimeZone::system(),
    };
    let since = Timestamp::now() - SignedDuration::from_hours(24);
    let changes = zone
        .following(since)
        .take(TRANSITIONS)
        .map(|change| (change.timestamp().as_second(), change.offset().seconds()));
    Ok(Window {
        days: mask,
        start,
        end,
        offsets: std::iter::once((0, zone.to_offset(since).seconds())).chain(changes).collect(),
    })
}

fn span(text: &str) -> Option<(u16, u16)> {
    let minutes = |time: &str| {
        let (hour, minute) = time.trim().split_once(':')?;
        let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
        Some(u16::from(hour) * 60 + u16::from(minute)).filter(|&total| minute < 60 && total <= 1440)
    };
    let (start, end) = text.split_once(['-', '–'])?;
    Some((minutes(start)?, minutes(end)?)).filter(|(start, end)| start != end && *start < 1440)
}

fn days(text: &str) -> Option<u8> {
    let day = |name: &str| {
        let name = name.trim().to_lowercase();
        DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(&name))
    };
    let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
    let first = day(first)?;
    let last = day(last)?;
    Some((0..=(last + 7 - first) % 7).fold(0, |mask, step| mask | 1 << ((first + step) % 7)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_holds_to_the_minute_and_may_pass_midnight() {
        let (start, end) = span("22:30-06:00").unwrap();
        let window = Window { days: days("fri-sat").unwrap(), start, end, offsets: vec![(0, 3600)] };
        let holds = |time: &str| window.holds(time.parse::<Timestamp>().unwrap().as_second());
        // 2027-01-01 is a Friday.
        assert!(!holds("2027-01-01T22:29:59+01") && holds("2027-01-01T22:30+01"));
        assert!(holds("2027-01-03T05:59:59+01") && !holds("2027-01-03T06:00+01"));
        assert!(!holds("2027-01-01T05:00+01") && !holds("2027-01-03T23:00+01"));
        assert_eq!(
            (span("9:00-24:00"), span("9-17"), span("09:00-09:60"), days("sun-mon")),
            (Some((540, 1440)), None, None, Some(0x41))
        );
    }
}
