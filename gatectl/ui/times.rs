//! Times and lengths of time, as people type and read them.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, Unit, ZonedDateTime, civil};

/// `90` or `1.5` in seconds, or with units, as in `30m`, `2h` and `1d`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let with_units = || text.parse::<Span>().ok()?.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok();
    let seconds = text.parse().ok().or_else(with_units).filter(|seconds| (0.001..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a length of time, such as 90, 30s, 15m or 2h")
}

pub fn seconds(text: &str) -> Result<u32, &'static str> {
    duration(text).map(|duration| duration.as_secs_f64().ceil() as u32)
}

/// An instant; a date or a time of day in the local zone; or a length of time back from now.
pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let back = || Timestamp::now().checked_sub(duration(text.trim_end_matches("ago").trim()).ok()?).ok();
    let moment = text.parse().ok().or_else(|| local(text)).or_else(back);
    moment.ok_or(
        "give a time such as 2026-01-31, '2026-01-31 14:00', 14:00 or 2026-01-31T13:00Z, or 2h for two hours ago",
    )
}

/// A date or a time of day, in the local zone.
fn local(text: &str) -> Option<Timestamp> {
    let time = match text.parse::<civil::DateTime>() {
        Ok(time) => time,
        Err(_) if text.contains(':') => ZonedDateTime::now().date().to_datetime(text.parse().ok()?),
        Err(_) => return None,
    };
    Some(time.to_zoned_datetime(TimeZone::system()).ok()?.timestamp())
}

/// How far `time` is from now, roughly.
pub fn distance(time: Timestamp) -> String {
    match time.duration_since(Timestamp::now()).as_secs().abs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{} h", (seconds + 1800) / 3600),
    }
}
