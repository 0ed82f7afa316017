//! Lists, pipelines, compound statements and redirections.

use super::{
    Dialect, Error, HereDocument, Input, Node, Output, Part, RawWord, Read, Reader, Redirect, Simple, Syntax, capture,
};

const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
/// Longest first.
const REDIRECTIONS: [&str; 14] = ["&>>", "&>|", "<<<", "<<-", "&>", "<<", "<>", "<&", ">>", ">&", ">|", "<", ">", ""];

pub(super) fn ends_word(character: char) -> bool {
    " \t\n;&|<>()".contains(character)
}

pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Reader<'_> {
    /// Reads statements up to whatever closes the enclosing one.
    pub(super) fn list(&mut self, out: &mut Vec<Node>) -> Read<()> {
        loop {
            self.skip_lines()?;
            let closes =
                self.rest().starts_with(")") || [";;", ";&", ";|"].iter().any(|end| self.rest().starts_with(end));
            if self.rest().is_empty() || closes || CLOSERS.iter().any(|closer| self.at_keyword(closer)) {
                out.append(&mut self.hoisted);
                return Ok(());
            }
            let mut nodes = self.and_or()?;
            if self.operator("&") || self.dialect == Dialect::Mksh && self.operator("|&") {
                nodes = vec![Node::Subshell(nodes)];
            } else if ![";;", ";&", ";|"].iter().any(|end| self.rest().starts_with(end))
                && !self.operator(";")
                && self.peek().is_some_and(|next| !"\n)".contains(next))
                && !CLOSERS.iter().any(|closer| self.at_keyword(closer))
            {
                return Err(self.unexpected());
            }
            out.append(&mut nodes);
        }
    }

    fn and_or(&mut self) -> Read<Vec<Node>> {
        let mut nodes = self.pipeline()?;
        // The commands after each `&&` see one another's `cd`; an `||` starts afresh.
        let mut run = Vec::new();
        loop {
            let is_or = self.operator("||");
            if !is_or && !self.operator("&&") {
                nodes.extend((!run.is_empty()).then_some(Node::Maybe(run)));
                return Ok(nodes);
            }
            self.skip_lines()?;
            let mut next = self.pipeline()?;
            if is_or {
                nodes.extend([Node::Maybe(std::mem::take(&mut run)), Node::Otherwise(next)]);
            } else {
                run.push(Node::Succeeded);
                run.append(&mut next);
            }
        }
    }

    fn pipeline(&mut self) -> Read<Vec<Node>> {
        let mut is_negated = false;
        loop {
            if self.keyword("!") {
                is_negated = true;
            } else if !self.keyword("time") {
                break;
            }
            self.keyword("-p");
        }
        let mut stages = vec![self.nested(Self::command)?];
        loop {
            self.skip_blanks();
            let piped = match self.rest().as_bytes() {
                [b'|', b'|', ..] => false,
                [b'|', b'&', ..] => self.dialect == Dialect::Bash && self.operator("|&"),
                _ => self.operator("|"),
            };
            if !piped {
                break;
            }
            self.skip_lines()?;
            let mut stage = self.nested(Self::command)?;
            let writer = stages.len() - 1;
            super::input::connect(&mut stages[writer], &mut stage);
            stages.push(stage);
        }
        let mut nodes =
            if stages.len() == 1 { stages.remove(0) } else { stages.into_iter().map(Node::Subshell).collect() };
        if is_negated {
            // The status is no longer that of the last command, which an empty one after it says.
            nodes.push(Node::Command(Simple::default()));
        }
        Ok(nodes)
    }

    fn command(&mut self) -> Read<Vec<Node>> {
        let Some(mut body) = self.compound()? else { return self.simple() };
        let mut around = Simple::default();
        while self.redirect(&mut around)? {}
        if !matches!(around.output, Output::Own) {
            capture(&mut body);
        }
        let mut nodes = std::mem::take(&mut self.hoisted);
        nodes.extend((!around.redirects.is_empty()).then_some(Node::Command(around)));
        nodes.append(&mut body);
        Ok(nodes)
    }

    fn compound(&mut self) -> Read<Option<Vec<Node>>> {
        self.skip_blanks();
        let start = self.at;
        Ok(Some(if self.rest().starts_with("((") && self.arithmetic()? {
            self.note(Syntax::Expansion, start);
            Vec::new()
        } else if self.operator("(") {
            let body = self.body()?;
            self.operator(")").then_some(vec![Node::Subshell(body)]).ok_or_else(|| self.unexpected())?
        } else if self.keyword("{") {
            self.body_until("}")?
        } else if self.keyword("if") {
            self.conditional()?
        } else if self.keyword("while") || self.keyword("until") {
            let mut body = self.body_until("do")?;
            body.append(&mut self.body_until("done")?);
            vec![Node::Loop(body)]
        } else if self.keyword("for") {
            self.for_loop(false)?
        } else if self.keyword("select") {
            self.for_loop(true)?
        } else if self.keyword("case") {
            self.case()?
        } else if self.keyword("[[") {
            self.test(start)?
        } else if self.keyword("function") {
            let name = self.required_word()?.text();
            let _ = self.operator("(") && self.operator(")");
            self.function(name)?
        } else {
            return Ok(None);
        }))
    }

    pub(super) fn body(&mut self) -> Read<Vec<Node>> {
        let mut nodes = std::mem::take(&mut self.hoisted);
        self.list(&mut nodes).map(|()| nodes)
    }

    fn body_until(&mut self, closer: &str) -> Read<Vec<Node>> {
        let body = self.body()?;
        self.expect(closer).map(|()| body)
    }

    fn conditional(&mut self) -> Read<Vec<Node>> {
        let mut nodes = self.body_until("then")?;
        nodes.push(Node::Maybe(std::iter::once(Node::Succeeded).chain(self.body()?).collect()));
        while self.keyword("elif") {
            let mut branch = self.body_until("then")?;
            branch.append(&mut self.body()?);
            nodes.push(Node::Maybe(branch));
        }
        if self.keyword("else") {
            nodes.push(Node::Maybe(self.body()?));
        }
        self.expect("fi").map(|()| nodes)
    }

    fn for_loop(&mut self, is_select: bool) -> Read<Vec<Node>> {
        self.skip_blanks();
        let mut name = None;
        let mut words =
            vec![RawWord { parts: vec![Part::Computed("$@".into())], span: self.at..self.at, is_one_word: false }];
        if !(self.rest().starts_with("((") && self.arithmetic()?) {
            name = Some(self.required_word()?.text());
            self.skip_lines()?;
            if self.keyword("in") {
                // What `select` is told may be none of its words.
                words.truncate(usize::from(is_select));
                while let Some(word) = self.next_word()? {
                    words.push(word);
                }
            }
        }
        let mut nodes = std::mem::take(&mut self.hoisted);
        self.operator(";");
        self.skip_lines()?;
        let closer = if self.keyword("{") { "}" } else { self.expect("do").map(|()| "done")? };
        let body = self.body_until(closer)?;
        nodes.push(match name {
            Some(name) => Node::For(name, words, body),
            None => Node::Loop(body),
        });
        Ok(nodes)
    }

    fn case(&mut self) -> Read<Vec<Node>> {
        self.required_word()?;
        self.skip_lines()?;
        let closer = if self.keyword("{") { "}" } else { self.expect("in").map(|()| "esac")? };
        let mut nodes = Vec::new();
        loop {
            self.skip_lines()?;
            if self.keyword(closer) {
                return Ok(nodes);
            }
            self.operator("(");
            self.required_word()?;
            while self.operator("|") {
                self.required_word()?;
            }
            if !self.operator(")") {
                return Err(self.unexpected());
            }
            nodes.push(Node::Maybe(self.body()?));
            if ![";;&", ";;", ";&", ";|"].iter().any(|end| self.operator(end)) {
                return self.expect(closer).map(|()| nodes);
            }
        }
    }

    /// `[[ … ]]`, as a command of that name whose operators are left out.
    fn test(&mut self, start: usize) -> Read<Vec<Node>> {
        let mut words =
            vec![RawWord { parts: vec![Part::Quoted("[[".into())], span: start..self.at, is_one_word: false }];
        while !self.keyword("]]") {
            if let Some(word) = self.next_word()? {
                words.push(word);
            } else if !["&&", "||", "|", "(", ")", "<", ">", "\n"].iter().any(|operator| self.operator(operator)) {
                return Err(self.unexpected());
            }
        }
        Ok(vec![Node::Command(Simple { words, ..Simple::default() })])
    }

    fn function(&mut self, name: String) -> Read<Vec<Node>> {
        self.skip_lines()?;
        Ok(vec![Node::Function(name, self.nested(Self::command)?)])
    }

    fn simple(&mut self) -> Read<Vec<Node>> {
        let mut command = Simple::default();
        let mut empty = true;
        loop {
            if !self.redirect(&mut command)? {
                let Some(mut word) = self.next_word()? else { break };
                if matches!(word.parts.last(), Some(Part::Bare(end)) if end.ends_with('=')) && self.peek() == Some('(')
                {
                    self.array(&mut word)?;
                }
                let assigned = if command.words.is_empty() { assignment(&word) } else { None };
                match assigned {
                    Some((name, value)) => {
                        self.script.evaluates |= name.contains('[');
                        command.assignments.push((name, value));
                    }
                    None if empty && self.operator("(") => {
                        return if self.operator(")") { self.function(word.text()) } else { Err(self.unexpected()) };
                    }
                    None => command.words.push(word),
                }
            }
            empty = false;
        }
        if empty {
            return Err(self.unexpected());
        }
        let mut nodes = std::mem::take(&mut self.hoisted);
        nodes.push(Node::Command(command));
        Ok(nodes)
    }

    fn array(&mut self, word: &mut RawWord) -> Read<()> {
        let start = self.at;
        self.operator("(");
        while !self.operator(")") {
            if !self.operator("\n") {
                self.required_word()?;
            }
        }
        self.script.evaluates |= self.text[start..self.at].contains('[');
        word.parts.push(Part::Computed(self.text[start..self.at].into()));
        Ok(())
    }

    /// Reads a redirection, if one is next.
    fn redirect(&mut self, command: &mut Simple) -> Read<bool> {
        self.skip_blanks();
        let after_number = self.rest().trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = self.rest().len() - after_number.len();
        let operator = REDIRECTIONS.into_iter().find(|operator| after_number.starts_with(operator)).unwrap_or_default();
        let is_process = self.dialect == Dialect::Bash && operator.len() == 1 && after_number[1..].starts_with('(');
        // To mksh only a single digit names a descriptor; more digits are a word.
        if operator.is_empty() || is_process || digits > 1 && self.dialect == Dialect::Mksh {
            return Ok(false);
        }
        let start = self.at;
        self.at += digits + operator.len();
        self.note(Syntax::Operator, start);
        let target = self.required_word()?;
        let text = target.text();
        let is_descriptor = text.trim_end_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let input = Input::default();
        if operator.starts_with('<') && matches!(&self.text[start..start + digits], "" | "0") {
            command.input = Some(input.clone());
        }
        if operator.starts_with(['>', '&']) && matches!(&self.text[start..start + digits], "" | "1") {
            command.output = if text == "2" || text == "/dev/stderr" { Output::Errors } else { Output::Captured };
        }
        match operator {
            "<<<" => input.fill(&target),
            "<<" | "<<-" => {
                let expands = !target.parts.iter().any(|part| matches!(part, Part::Quoted(_)));
                self.here_documents.push(HereDocument {
                    delimiter: text,
                    expands,
                    strips_tabs: operator == "<<-",
                    body: input,
                });
            }
            "<&" | ">&" if is_descriptor || self.dialect == Dialect::Mksh => {}
            _ => {
                let appends = operator.ends_with(">>") || operator == "<>";
                command.redirects.push(Redirect { writes: operator.contains('>'), appends, target });
            }
        }
        Ok(true)
    }

    fn here_document(&mut self, document: &HereDocument) -> Read<()> {
        let start = self.at;
        let mut end = self.text.len();
        let mut continued = false;
        while !self.rest().is_empty() {
            let line_start = self.at;
            let line = self.rest().split('\n').next().unwrap_or_default();
            self.at = (line_start + line.len() + 1).min(self.text.len());
            if !continued
                && document.delimiter == if document.strips_tabs { line.trim_start_matches('\t') } else { line }
            {
                end = line_start;
                break;
            }
            continued = document.expands && (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
            // Shells disagree on whether a continued line can spell the delimiter.
            self.script.evaluates |= continued;
        }
        if end == self.text.len() && self.dialect == Dialect::Mksh {
            return Err(Error::Unclosed("here-document"));
        }
        let mut text = RawWord { parts: Vec::new(), span: start..end, is_one_word: false };
        let lines = self.text[start..end].split_inclusive('\n');
        let written = String::from_iter(
            lines.map(|line| if document.strips_tabs { line.trim_start_matches('\t') } else { line }),
        );
        if document.expands {
            let mut body = Reader::new(&written, self.dialect, self.depth);
            body.quoted(None, &mut text.parts)?;
            self.hoisted.append(&mut body.hoisted);
            self.script.evaluates |= body.script.evaluates;
        } else {
            text.parts.push(Part::Quoted(written));
        }
        document.body.fill(&text);
        Ok(())
    }

    fn next_word(&mut self) -> Read<Option<RawWord>> {
        self.skip_blanks();
        let word = self.word()?;
        if word.span.is_empty() {
            return Ok(None);
        }
        self.script.words.push(word.span.clone());
        if super::expands(&word) {
            self.note(Syntax::Expansion, word.span.start);
        }
        Ok(Some(word))
    }

    fn required_word(&mut self) -> Read<RawWord> {
        self.next_word()?.ok_or_else(|| self.unexpected())
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.dialect == Dialect::Mksh && self.rest() == "\\" {
            self.at += 1;
        } else if self.peek() == Some('#') {
            let start = self.at;
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
            self.note(Syntax::Comment, start);
        }
    }

    fn skip_lines(&mut self) -> Read<()> {
        while self.operator("\n") {
            for document in std::mem::take(&mut self.here_documents) {
                self.here_document(&document)?;
            }
        }
        Ok(())
    }

    pub(super) fn operator(&mut self, operator: &str) -> bool {
        self.skip_blanks();
        let start = self.at;
        self.eat(operator) && {
            self.note(Syntax::Operator, start);
            true
        }
    }

    fn at_keyword(&self, keyword: &str) -> bool {
        self.rest().strip_prefix(keyword).is_some_and(|after| after.chars().next().is_none_or(ends_word))
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.at_keyword(keyword) && {
            self.script.words.push(self.at..self.at + keyword.len());
            self.eat(keyword)
        }
    }

    fn expect(&mut self, keyword: &str) -> Result<(), Error> {
        if self.keyword(keyword) { Ok(()) } else { Err(self.unexpected()) }
    }
}

/// `NAME=value`, `NAME+=value` or `NAME[index]=value`, split.
pub(crate) fn assignment(word: &RawWord) -> Option<(String, RawWord)> {
    let Part::Bare(first) = word.parts.first()? else { return None };
    let variable = &first[..first.find(['=', '[', '+'])?];
    let after = is_name(variable).then(|| &first[variable.len()..])?;
    let (name, start) = if let Some(value) = after.strip_prefix('=') {
        (variable.to_owned(), Part::Bare(value.into()))
    } else if after.starts_with("+=") {
        (variable.to_owned(), Part::Computed(format!("${variable}")))
    } else if after.starts_with('[') && ["]=", "]+="].iter().any(|end| word.text().contains(end)) {
        (format!("{variable}[]"), Part::Computed(format!("${variable}")))
    } else {
        return None;
    };
    let parts = std::iter::once(start).chain(word.parts[1..].iter().cloned()).collect();
    Some((name, RawWord { parts, span: word.span.clone(), is_one_word: false }))
}
