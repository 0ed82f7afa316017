//! Sorts SQL statements into those that read, change rows or schema, and throw data away.

use super::ProgramAction;

const READS: &str = "SELECT SHOW EXPLAIN DESCRIBE DESC WITH VALUES TABLE BEGIN START COMMIT END ROLLBACK USE PRAGMA";
const CHANGES: &str = "INSERT UPDATE MERGE UPSERT CREATE ALTER GRANT REVOKE INTO SET VACUUM REINDEX ANALYZE";
const DISCARDS: &str = "DROP TRUNCATE DELETE";
const ESCAPES: &str =
    "PROGRAM OUTFILE DUMPFILE LOAD_EXTENSION WRITEFILE READFILE EDIT LOAD_FILE PG_READ_FILE LO_EXPORT";
/// Commands of psql and sqlite3 that only describe or format.
const DESCRIBES: &str = "\\d \\l \\x \\z \\G \\conninfo \\timing .tables .schema .fullschema .indexes .indices .databases \
    .dbinfo .dump .headers .header .mode .width .quit .exit";

/// `None` if a quote or a comment is left open.
pub(crate) fn read(sql: &str) -> Option<Vec<ProgramAction>> {
    let is_in = |list: &str, word: &str| list.split(' ').any(|own| own.eq_ignore_ascii_case(word));
    let mut actions = Vec::new();
    // MySQL differs from the others in its quotes and comments, so both readings count.
    let readings: Vec<_> = [false, true].into_iter().filter_map(|is_mysql| words(sql, is_mysql)).collect();
    readings.first()?;
    for statement in
        readings.iter().flat_map(|words| words.split(|word| *word == ";")).filter(|words| !words.is_empty())
    {
        let has = |list: &str| statement.iter().any(|word| is_in(list, word));
        let is_meta = |word: &&str| word.starts_with(['\\', '.']);
        let describes = |word: &&str| word.starts_with("\\d") || DESCRIBES.split(' ').any(|own| own == *word);
        // `ON DELETE` is part of a constraint.
        let is_constraint = |at: usize| at > 0 && is_in("ON", statement[at - 1]) && is_in("DELETE", statement[at]);
        let discards = (0..statement.len()).any(|at| is_in(DISCARDS, statement[at]) && !is_constraint(at));
        if is_in("ATTACH SYSTEM SOURCE", statement[0])
            || has(ESCAPES) && has("COPY INTO SELECT")
            || statement.iter().any(|word| is_meta(word) && !describes(word))
        {
            actions.push(ProgramAction::Run(None));
        }
        let prints = is_in("COPY", statement[0]) && has("STDOUT") && !has(CHANGES) && !discards;
        if prints || is_in("SHOW", statement[0]) {
            continue;
        } else if discards || is_in("UPDATE", statement[0]) && !has("WHERE") {
            actions.push(ProgramAction::DropsData);
        } else if has(CHANGES)
            || statement[0] == "\\copy" && !has("TO")
            || !is_in(READS, statement[0]) && !is_meta(&statement[0])
            || is_in("PRAGMA", statement[0]) && has("=")
        {
            actions.push(ProgramAction::ChangesDatabase);
        }
    }
    actions.extend(sql.lines().filter_map(client_command));
    actions.dedup();
    Some(actions)
}

/// What psql's `\!` and `\copy`, or sqlite3's `.shell`, do on this machine.
fn client_command(line: &str) -> Option<ProgramAction> {
    let line = line.trim();
    if let Some(text) = ["\\!", ".shell ", ".system "].iter().find_map(|start| line.strip_prefix(start)) {
        return Some(ProgramAction::Run(Some(text.trim().to_owned())));
    }
    let copy = line.strip_prefix("\\copy ")?;
    // A query stands in parentheses before the direction.
    let lowered = copy.to_ascii_lowercase();
    let (at, direction) = [" to ", " from "].iter().filter_map(|word| Some((lowered.rfind(word)?, *word))).max()?;
    let place = copy[at + direction.len()..].trim_start();
    let file = match place.split_once('\'') {
        Some((before, rest)) if before.trim().eq_ignore_ascii_case("program") => {
            return Some(ProgramAction::Run(Some(rest.split('\'').next()?.to_owned())));
        }
        Some(("", rest)) => rest.split('\'').next()?,
        _ => place.split([' ', ';']).next().filter(|name| !name.to_ascii_lowercase().contains("std"))?,
    };
    Some(if direction == " to " { ProgramAction::Write(file.to_owned()) } else { ProgramAction::Read(file.to_owned()) })
}

/// Keywords, names, client commands, `=` and `;`, without strings and comments.
fn words(sql: &str, is_mysql: bool) -> Option<Vec<&str>> {
    let mut words = Vec::<&str>::new();
    let mut rest = sql;
    let mut in_client_command = false;
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let before = &sql[..sql.len() - rest.len()];
        let starts_line = || before.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| "\n;".contains(c));
        let starts_statement = words.last().is_none_or(|last| *last == ";");
        let length = if first == '\n' && std::mem::take(&mut in_client_command) {
            words.push(";");
            1
        } else if rest.starts_with("--")
            && (!is_mysql || rest[2..].starts_with(char::is_whitespace) || starts_statement)
        {
            rest.find('\n').unwrap_or(rest.len())
        } else if rest.starts_with("/*") && !rest.starts_with("/*!") {
            rest[2..].find("*/")? + 4
        } else if "'\"`".contains(first) {
            let mut escaped = false;
            let closes = |c: char| {
                let plain = !escaped;
                escaped = plain && is_mysql && c == '\\';
                plain && c == first
            };
            rest[1..].find(closes)? + 2
        } else if is_word(first) || first == '\\' || first == '.' && starts_line() {
            let length = rest[first.len_utf8()..].find(|c| !is_word(c)).map_or(rest.len(), |at| at + first.len_utf8());
            // `truncate(1.5, 0)` and `insert(…)` are functions.
            let is_function = rest[length..].starts_with('(')
                && ["truncate", "insert"].iter().any(|own| own.eq_ignore_ascii_case(&rest[..length]));
            in_client_command |= !is_word(first);
            words.extend((!is_function).then(|| &rest[..length]));
            length
        } else {
            words.extend(";=".contains(first).then(|| &rest[..1]));
            first.len_utf8()
        };
        rest = &rest[length..];
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    use ProgramAction::{ChangesDatabase, DropsData, Run};

    fn actions(sql: &str) -> Vec<ProgramAction> {
        read(sql).unwrap()
    }

    #[test]
    fn statements_are_sorted_by_their_keywords() {
        assert_eq!(actions("select t.drop_rate, 'DROP' from t -- delete\n; \\dt"), []);
        assert_eq!(actions("create table t (a int references u on delete cascade)"), [ChangesDatabase]);
        assert_eq!(actions("select 1; with d as (Delete from t) select 2"), [DropsData]);
        assert_eq!(actions(r"select '\'; drop table t; -- '"), [DropsData]);
        assert_eq!(actions(".shell id"), [Run(None), Run(Some("id".into()))]);
        assert_eq!(actions("update t set a = 1"), [DropsData]);
        assert_eq!(actions("\\copy (select a from t) TO 'a b' csv"), [Run(None), ProgramAction::Write("a b".into())]);
        assert!(actions("\\copy t from a.csv").ends_with(&[ChangesDatabase, ProgramAction::Read("a.csv".into())]));
        assert_eq!(actions(".headers on\ndelete from t;"), [DropsData]);
        assert_eq!(actions("\\timing on\nupdate t set a = 1 where b"), [ChangesDatabase]);
        assert_eq!(actions("--don't keep it\ndrop table t; --isn't it"), [DropsData]);
        assert_eq!(actions("select 1\n--1; drop table t"), [DropsData]);
        assert_eq!(actions("--drop nothing\nselect 1"), []);
        assert_eq!(actions("select 1--1; drop table t"), [DropsData]);
        assert_eq!(actions("select truncate(1.5, 0); show create table a; copy (select 1) to stdout csv"), []);
        assert_eq!(actions("copy (delete from a returning b) to stdout"), [DropsData]);
    }
}
