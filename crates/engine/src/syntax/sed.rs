//! Reads a GNU sed script far enough to find its `r`, `w` and `e` commands.

use super::ProgramAction;

/// `None` if the script is not one that sed would accept.
pub(crate) fn read(script: &str) -> Option<Vec<ProgramAction>> {
    let mut sed = Sed(script);
    let mut actions = Vec::new();
    loop {
        sed.skip(|c| c.is_whitespace() || c == ';');
        sed.address()?;
        if sed.eat(',') {
            sed.address()?;
        }
        sed.skip(|c| " \t!".contains(c));
        let Some(command) = sed.next() else { return Some(actions) };
        match command {
            '{' | '}' | '=' | 'd' | 'D' | 'g' | 'G' | 'h' | 'H' | 'n' | 'N' | 'p' | 'P' | 'x' | 'z' | 'F' => {}
            'l' | 'L' | 'q' | 'Q' => drop(sed.skip(|c| c == ' ' || c.is_ascii_digit())),
            ':' | 'b' | 't' | 'T' | 'v' => {
                sed.skip(|c| " \t".contains(c));
                sed.skip(|c| !c.is_whitespace() && c != ';');
            }
            '#' => drop(sed.line()),
            'a' | 'i' | 'c' => sed.text(),
            'r' | 'R' => actions.push(ProgramAction::Read(sed.line())),
            'w' | 'W' => actions.push(ProgramAction::Write(sed.line())),
            'e' => actions.push(ProgramAction::Run(Some(sed.line()).filter(|command| !command.is_empty()))),
            's' | 'y' => {
                let delimiter = sed.next()?;
                sed.until(delimiter, command == 's')?;
                sed.until(delimiter, false)?;
                if sed.skip(|c| "gpiImMe \t".contains(c) || c.is_ascii_digit()).contains('e') {
                    actions.push(ProgramAction::Run(None));
                }
            }
            _ => return None,
        }
    }
}

/// The script still to be read. The `w` flag of `s` is read as a `w` command, which has the same form.
struct Sed<'s>(&'s str);

impl<'s> Sed<'s> {
    fn next(&mut self) -> Option<char> {
        self.0.chars().next().inspect(|character| self.0 = &self.0[character.len_utf8()..])
    }

    fn eat(&mut self, character: char) -> bool {
        self.0.starts_with(character) && self.next().is_some()
    }

    fn skip(&mut self, test: impl Fn(char) -> bool) -> &'s str {
        let skipped;
        (skipped, self.0) = self.0.split_at(self.0.find(|character| !test(character)).unwrap_or(self.0.len()));
        skipped
    }

    fn line(&mut self) -> String {
        self.skip(|c| c != '\n').trim_start().to_owned()
    }

    fn address(&mut self) -> Option<()> {
        self.skip(|c| " \t$+~".contains(c) || c.is_ascii_digit());
        let delimiter = if self.eat('\\') { Some(self.next()?) } else { self.eat('/').then_some('/') };
        if let Some(delimiter) = delimiter {
            self.until(delimiter, true)?;
            self.skip(|c| "IM \t".contains(c));
        }
        Some(())
    }

    /// In a regular expression, a delimiter inside brackets does not end it.
    fn until(&mut self, delimiter: char, is_regex: bool) -> Option<()> {
        loop {
            match self.next()? {
                end if end == delimiter => return Some(()),
                '\\' => drop(self.next()?),
                '[' if is_regex => self.bracket()?,
                _ => {}
            }
        }
    }

    fn bracket(&mut self) -> Option<()> {
        self.eat('^');
        self.eat(']');
        loop {
            match self.next()? {
                ']' => return Some(()),
                '[' if self.0.starts_with([':', '.', '=']) => {
                    let closer = format!("{}]", self.next()?);
                    self.0 = self.0.split_once(&closer)?.1;
                }
                _ => {}
            }
        }
    }

    /// The text of `a`, `i` or `c`, which runs to a newline that no backslash precedes.
    fn text(&mut self) {
        while let Some(character) = self.next().filter(|&character| character != '\n') {
            if character == '\\' {
                self.next();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_in_patterns_and_text_are_not_commands() {
        for script in
            ["/w x/,+3{s/e/w y/g;p}", r"s|a\|b|[|;$!d", "1a w x\\\nw y", "s/[/]w/e/", r"\,e,Id", "y/we/ew/;:a;ta"]
        {
            assert_eq!(read(script), Some(vec![]), "{script}");
        }
    }

    #[test]
    fn files_and_commands_are_found() {
        assert_eq!(read("s/a/b/gw out;x"), Some(vec![ProgramAction::Write("out;x".into())]));
        assert_eq!(
            read("1a x\n$r in\n2e date"),
            Some(vec![ProgramAction::Read("in".into()), ProgramAction::Run(Some("date".into()))])
        );
        assert_eq!(read("bx;s/a/b/ep"), Some(vec![ProgramAction::Run(None)]));
        assert_eq!(read("s/a/b"), None);
    }
}
