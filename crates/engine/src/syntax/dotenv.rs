//! One value of a `.env` file. The published readers fill values in from this process's environment, and stop at a line
//! that they cannot read.

/// The last assignment wins.
pub(crate) fn value<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    text.trim_start_matches('\u{feff}').rsplit(['\r', '\n']).find_map(|line| {
        let (own, value) = line.split_once('=')?;
        let value = (own.trim().trim_start_matches("export ").trim_start() == name).then(|| value.trim())?;
        match value.chars().next() {
            Some(quote @ ('"' | '\'' | '`')) => value[1..].split(quote).next(),
            _ => value.split_whitespace().next().or(Some("")),
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_read_as_people_write_it() {
        for (text, expected) in [
            ("A=x", Some("x")),
            ("\u{feff}A = \"x y\" # note\r\n", Some("x y")),
            ("A=old\nexport A='x'\n# A=later", Some("x")),
            ("what is this\nA=x # note", Some("x")),
            ("A=x\nA=", Some("")),
            ("B=y\rA=x\r", Some("x")),
            ("AA=x", None),
        ] {
            assert_eq!(super::value(text, "A"), expected, "{text}");
        }
    }
}
