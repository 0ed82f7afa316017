//! Where a command's database is, when its words name no host.

use super::Step;
use crate::analysis::network::Reach;
use crate::catalog::Language;
use crate::model::{Target, Word};
use crate::path;
use crate::policy::Place;
use crate::syntax::dotenv;
use crate::syntax::url::{self, Endpoint};

impl Step<'_, '_> {
    /// A value may hold a password, so only the variable's name is ever a target.
    pub(super) fn databases_named_by_variables(&self) -> Vec<Reach> {
        let declared = self.parsed.entries.iter().flat_map(|entry| entry.database.split_ascii_whitespace());
        // As in `psql "$DATABASE_URL"`.
        let given = self.words.iter().filter(|word| word.is_unread()).filter_map(|word| word.text.strip_prefix('$'));
        let names = declared.chain(given.filter(|name| name.ends_with("URL") || name.ends_with("URI")));
        let mut file = None;
        let mut reaches = Vec::new();
        for name in names {
            let from_file = || Some(Word::literal(dotenv::value(file.get_or_insert_with(|| self.dotenv()), name)?));
            let Some(value) = self.analysis.variable(name, &self.scope).or_else(from_file) else { continue };
            if is_elsewhere(&value) {
                reaches.push(Reach::Far(Target::Variable(name.into())));
            }
        }
        reaches
    }

    fn dotenv(&self) -> String {
        let file = self.scope.dir.as_ref().and_then(|dir| self.analysis.files().read(&path::join(dir, ".env")));
        crate::text::from_bytes(&file.unwrap_or_default())
    }

    /// Whether it is SQLite on a file in temp, or in memory, with no other attached.
    pub(super) fn is_scratch_database(&self) -> bool {
        let is_sqlite = self.parsed.entries[0].language == Some(Language::Sqlite);
        let Some(file) = self.parsed.operands.first().filter(|_| is_sqlite) else { return false };
        let input = self.scope.input.as_ref().and_then(|input| input.text());
        let opens_other = |word: &Word| ["attach", ".open"].iter().any(|verb| word.text.to_lowercase().contains(verb));
        let resolved = self.scope.start_of(file).map(|dir| self.analysis.files().resolve(dir, &file.text, true).path);
        let is_in_temp =
            !file.text.starts_with("file:") && resolved.is_some_and(|path| self.analysis.place(&path) == Place::Temp);
        (file.text == ":memory:" || is_in_temp) && !self.words.iter().chain(input).any(opens_other)
    }
}

/// `value` is a URL or a host. One that is made of other variables tells nothing.
fn is_elsewhere(value: &Word) -> bool {
    let host = match url::split_scheme(value.text.trim_start_matches("jdbc:")) {
        Some((scheme, _)) if scheme.starts_with("sqlite") || scheme == "file" => return false,
        Some((_, rest)) => rest.strip_prefix("//").unwrap_or(rest).rsplit('@').next().unwrap_or_default(),
        None if value.text.starts_with("file:") || value.text.starts_with("sqlite") => return false,
        None => &value.text,
    };
    let host = host.split(['/', '?', ',', ';']).next().unwrap_or_default();
    !host.starts_with('.')
        && !host.contains(['$', '`'])
        && Endpoint::parse(host).is_some_and(|host| !host.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_is_elsewhere_if_its_host_is() {
        for (value, expected) in [
            ("postgres://app:a/b@db.example.com:5432/shop?ssl=1", true),
            ("jdbc:mysql://10.0.0.5/shop", true),
            ("db.example.com", true),
            ("postgresql+psycopg://app@localhost/shop", false),
            ("postgres:///shop", false),
            ("postgres://app@${HOST}/shop", false),
            ("127.0.0.1", false),
            ("file:./dev.db", false),
            ("sqlite://data/dev.db", false),
            ("/var/run/postgresql", false),
            ("", false),
        ] {
            assert_eq!(is_elsewhere(&Word::literal(value)), expected, "{value}");
        }
    }
}
