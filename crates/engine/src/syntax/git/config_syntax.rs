//! The ways in which git's settings are written: in a file, in a variable, and on the command line.

use gix_config::parse::{EventRef, Events};

use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Setting {
    /// The section and the name are in lower case, and a subsection is as it was written.
    pub key: String,
    /// A key with no `=` has none, which counts as true.
    pub value: Option<String>,
}

impl Setting {
    pub fn new(key: &str, value: Option<&str>) -> Setting {
        let start = key.find('.').unwrap_or(0);
        let end = key.rfind('.').unwrap_or(0);
        let key = [&key[..start].to_ascii_lowercase(), &key[start..end], &key[end..].to_ascii_lowercase()].concat();
        Setting { key, value: value.map(str::to_owned) }
    }

    /// From `KEY=VALUE` or `KEY`, as `-c` takes it.
    pub fn from_option(text: &str) -> Setting {
        text.split_once('=').map_or(Setting::new(text, None), |(key, value)| Setting::new(key, Some(value)))
    }

    pub fn is_true(&self) -> bool {
        self.value.as_deref().is_none_or(is_true)
    }
}

/// git dies of a value that is neither true nor false, so any but the false ones may count as true.
pub(crate) fn is_true(value: &str) -> bool {
    let digits = value.trim_start().trim_start_matches(['+', '-']).trim_end_matches(['k', 'm', 'g', 'K', 'M', 'G']);
    let is_zero = digits.starts_with('0') && digits.bytes().all(|byte| b"0xX".contains(&byte));
    !is_zero && !["", "false", "no", "off"].iter().any(|word| word.eq_ignore_ascii_case(value))
}

/// The settings of a file, in order. Nothing if it has a syntax error.
pub(crate) fn parse_file(file: &[u8]) -> Option<Vec<Setting>> {
    let mut settings: Vec<Setting> = Vec::new();
    let mut section = String::new();
    // The value so far, once its `=` has been seen.
    let mut raw_value: Option<Vec<u8>> = None;
    for event in Events::from_bytes(file, None).ok()?.iter() {
        match event {
            EventRef::SectionHeader { name, separator, subsection_name } => {
                section = text::from_bytes(name).to_ascii_lowercase();
                if let Some(subsection) = subsection_name.map(|name| text::from_bytes(name)) {
                    // In the old form `[section.subsection]`, case does not count.
                    let is_old_form = separator.is_some_and(|separator| separator == ".");
                    section =
                        format!("{section}.{}", if is_old_form { subsection.to_ascii_lowercase() } else { subsection });
                }
            }
            EventRef::SectionValueName(name) => {
                let key = format!("{section}.{}", text::from_bytes(name).to_ascii_lowercase());
                settings.push(Setting { key, value: None });
            }
            EventRef::KeyValueSeparator => raw_value = Some(Vec::new()),
            EventRef::ValueNotDone(piece) => raw_value.as_mut()?.extend_from_slice(piece),
            EventRef::Value(piece) | EventRef::ValueDone(piece) => {
                if let Some(mut raw) = raw_value.take() {
                    raw.extend_from_slice(piece);
                    settings.last_mut()?.value = Some(text::from_bytes(&gix_config::value::normalize(&raw[..])));
                }
            }
            EventRef::Comment { .. } | EventRef::Newline(_) | EventRef::Whitespace(_) => {}
        }
    }
    Some(settings)
}

/// Takes `'…'`, in which git writes a quote as `'\''` and a `!` as `'\!'`.
fn take_quoted(rest: &mut &str) -> Option<String> {
    let mut word = String::new();
    loop {
        let (piece, after) = rest.strip_prefix('\'')?.split_once('\'')?;
        word.push_str(piece);
        *rest = after;
        if !after.starts_with("\\'") && !after.starts_with("\\!") {
            return Some(word);
        }
        word.push_str(&after[1..2]);
        *rest = &after[2..];
    }
}

/// `GIT_CONFIG_PARAMETERS`, by which git hands `-c` on: `'KEY'='VALUE'`, `'KEY'=` or the older `'KEY=VALUE'`.
pub(crate) fn parse_parameters(mut rest: &str) -> Option<Vec<Setting>> {
    let mut settings = Vec::new();
    while !rest.is_empty() {
        let first = take_quoted(&mut rest)?;
        settings.push(match rest.strip_prefix('=') {
            Some(after) => {
                rest = after;
                let value = if rest.starts_with('\'') { Some(take_quoted(&mut rest)?) } else { None };
                Setting::new(&first, value.as_deref())
            }
            None => Setting::from_option(&first),
        });
        rest = rest.trim_start();
    }
    Some(settings)
}

/// The reverse of [`parse_parameters`].
pub(crate) fn to_parameters(settings: &[Setting]) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let parameter =
        |own: &Setting| format!("{}={}", quoted(&own.key), own.value.as_deref().map(quoted).unwrap_or_default());
    Vec::from_iter(settings.iter().map(parameter)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truth_has_many_spellings() {
        assert!(["true", "YES", "On", "1", "-1", "2k", "0x10"].into_iter().all(is_true));
        assert!(!["", "false", "No", "OFF", "0", "-0", "0k", "0x0"].into_iter().any(is_true));
    }

    #[test]
    fn parameters_are_read_in_both_forms() {
        let settings = parse_parameters(r"'Alias.X'=''\!'echo '\''a'\''' 'a.B.c'= 'a.b=c=d'").unwrap();
        let expected = [("alias.x", Some("!echo 'a'")), ("a.B.c", None), ("a.b", Some("c=d"))];
        assert_eq!(settings, expected.map(|(key, value)| Setting::new(key, value)));
        assert_eq!(parse_parameters(&to_parameters(&settings)).unwrap(), settings);
        assert_eq!(parse_parameters("'a.b"), None);
    }
}
