//! `[+]SOURCE[:DESTINATION]`, in a command, in git's configuration or in a rule.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Refspec<'t> {
    pub is_forced: bool,
    /// It is empty for a deletion.
    pub source: &'t str,
    pub destination: Option<&'t str>,
}

impl<'t> Refspec<'t> {
    pub fn parse(text: &'t str) -> Refspec<'t> {
        let is_forced = text.starts_with('+');
        let text = text.strip_prefix('+').unwrap_or(text);
        match text.rsplit_once(':') {
            Some((source, destination)) => Refspec { is_forced, source, destination: Some(destination) },
            None => Refspec { is_forced, source: text, destination: None },
        }
    }

    pub fn is_of_head(&self) -> bool {
        matches!(self.source, "HEAD" | "@")
    }

    /// Where the ref with the full name `name` goes, if the source covers it.
    pub(crate) fn map(&self, name: &str) -> Option<String> {
        let destination = self.destination.unwrap_or(self.source);
        let Some((start, end)) = self.source.split_once('*') else {
            return (self.source == name).then(|| destination.to_owned());
        };
        Some(destination.replacen('*', name.strip_prefix(start)?.strip_suffix(end)?, 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refspec_maps_the_refs_that_it_covers() {
        for (refspec, expected) in [
            ("refs/heads/a", Some("refs/heads/a")),
            ("+refs/heads/a:refs/heads/b", Some("refs/heads/b")),
            ("refs/heads/*:refs/for/*/x", Some("refs/for/a/x")),
            ("refs/*", Some("refs/heads/a")),
            ("refs/tags/*:refs/tags/*", None),
            (":refs/heads/a", None),
        ] {
            assert_eq!(Refspec::parse(refspec).map("refs/heads/a").as_deref(), expected, "{refspec}");
        }
    }
}
