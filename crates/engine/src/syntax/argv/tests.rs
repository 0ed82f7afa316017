use super::*;
use crate::catalog::Syntax;

struct Entries(Vec<Rc<Command>>);

impl Catalog for Entries {
    fn entry(&self, _: Side, name: &str) -> Option<Rc<Command>> {
        self.0.iter().find(|command| command.name == name).cloned()
    }

    fn knows_tool(&self, side: Side, program: &str) -> bool {
        self.entry(side, program).is_some()
    }
}

/// An option that ends in `=` takes a value, and one that starts with `^` is global.
fn entry(name: &str, syntax: Syntax, options: &str, operand: Option<Role>) -> Command {
    let option = |text: &str| Opt {
        names: text.trim_matches(['^', '=']).into(),
        values: Vec::from_iter(text.ends_with('=').then_some(Role::Text)),
        optional: false,
        global: text.starts_with('^'),
        has_prefix: text.contains('*'),
    };
    Command {
        name: name.into(),
        syntax,
        options: options.split_whitespace().map(option).collect(),
        operands: operand.map(|role| vec![slot(role, Count::Many)]),
        has_subcommands: operand.is_none(),
        ..Command::default()
    }
}

fn slot(role: Role, count: Count) -> Slot {
    Slot { role, count, default: None }
}

fn words(text: &str) -> Vec<Word> {
    text.split_whitespace().map(Word::literal).collect()
}

fn texts(words: &[Word]) -> String {
    Vec::from_iter(words.iter().map(|word| word.text.as_str())).join(" ")
}

/// `path | options | operands | what is unknown`. An option that may be another's value has a `?`.
fn parsed(command: &str) -> String {
    let gnu = Syntax { style: Style::Gnu, ..Syntax::default() };
    let entries = [
        entry("rm", gnu, "-r|--recursive -f|--force --follow -o|--output= -NUM -D*=", Some(Role::Text)),
        entry("vcs", gnu, "-C= ^-v", None),
        entry("vcs push", Syntax { negation: true, ..gnu }, "-f|--force", Some(Role::Text)),
        entry("tar", Syntax { bundle: true, ..gnu }, "-c -z -f=", Some(Role::Text)),
        entry("go", Syntax { style: Style::Words, ..gnu }, "-run= -race", Some(Role::Text)),
        entry("nice", gnu, "-n=", Some(Role::Command)),
    ];
    let catalog = Entries(entries.map(Rc::new).into());
    let words = words(command);
    let tool = catalog.entry(Side::Host, &words[0].text).unwrap();
    let parsed = parse(&catalog, Side::Host, tool, &words[1..], Dashes::EndOptions);
    let option = |given: &Given| {
        let values = String::from_iter(given.values.iter().map(|value| format!("={}", value.text)));
        format!("{}{values}{}", given.name(), if given.sure { "" } else { "?" })
    };
    let options = Vec::from_iter(parsed.options.iter().map(option)).join(" ");
    let unknown = texts(&[parsed.unknown_options, parsed.unknown_subcommand].concat());
    [parsed.path.join(" "), options, texts(&parsed.operands), unknown].join("|")
}

#[test]
fn options_are_read_as_the_tools_own_parser_reads_them() {
    for (command, expected) in [
        ("rm -rf a", "rm|--recursive --force|a|"),
        ("rm a -r b", "rm|--recursive|a b|"),
        ("rm -- -r", "rm||-r|"),
        ("rm - a", "rm||- a|"),
        ("rm -ofile -ro x --output y --output=z", "rm|--output=file --recursive --output=x --output=y --output=z||"),
        ("rm -o=x", "rm|--output==x||"),
        ("rm --rec --forc", "rm|--recursive --force||"),
        ("rm --fo", "rm|||--fo"),
        ("rm -20 -Dname", "rm|-NUM=20 -D*=name||"),
        ("rm --force --force=false", "rm|||"),
        ("tar czf out.tgz src", "tar|-c -z -f=out.tgz|src|"),
        ("go --run X -race", "go|-run=X -race||"),
        ("go -ra", "go|||-ra"),
    ] {
        assert_eq!(parsed(command), expected, "{command}");
    }
}

#[test]
fn subcommands_see_their_own_options_and_the_global_ones() {
    for (command, expected) in [
        ("vcs -C dir push -v -f origin", "vcs push|-C=dir -v --force|origin|"),
        ("vcs push -C", "vcs push|||-C"),
        ("vcs push --force --no-force", "vcs push|||"),
        ("vcs push --no-force --force", "vcs push|--force||"),
        ("vcs frob -f", "vcs|||frob -f"),
    ] {
        assert_eq!(parsed(command), expected, "{command}");
    }
}

#[test]
fn the_word_after_an_unknown_option_may_be_its_value() {
    for (command, expected) in [
        ("rm --what -f", "rm|--force?||--what"),
        ("rm -Zo x", "rm|--output?|x|-Zo"),
        ("vcs --what value push", "vcs push|||--what value"),
        ("nice -n 5 rm -rf a", "nice|-n=5|rm -rf a|"),
        ("nice --what 5 rm -rf a", "nice||rm -rf a|--what 5"),
        ("nice --what rm -rf a", "nice||rm -rf a|--what"),
    ] {
        assert_eq!(parsed(command), expected, "{command}");
    }
}

#[test]
fn slots_that_need_a_word_are_served_first() {
    use Count::{Many, One, Optional};
    for (counts, operands, expected) in [
        (&[Many, One][..], "a b c", "a b|c|"),
        (&[Many, One], "a", "|a|"),
        (&[Optional, One], "a", "|a|"),
        (&[Optional, Many], "a b c", "a|b c|"),
        (&[One, One], "a b c", "a|b|c"),
    ] {
        let slots = Vec::from_iter(counts.iter().map(|&count| slot(Role::Text, count)));
        let operands = words(operands);
        let Assignment { filled, left_over } = assign(&slots, &operands);
        let shares = Vec::from_iter(filled.iter().map(|(_, words)| texts(words)).chain([texts(left_over)]));
        assert_eq!(shares.join("|"), expected, "{counts:?}");
    }
}
