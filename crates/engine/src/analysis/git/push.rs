//! The refs that a `git push` will update on its remote.

use super::context::Context;
use crate::analysis::{Analysis, Invoked, victims};
use crate::model::{Circumstance, Form, Invocation, Routine, Word};
use crate::syntax::argv::Parsed;
use crate::syntax::git::Refspec;
use crate::syntax::git::config::Config;
use crate::syntax::git::refs::{Head, Refs};

/// Subcommands after which HEAD, or where it is pushed to, may no longer be what it is now.
const MAY_MOVE_HEAD: [&str; 9] =
    ["checkout", "switch", "branch", "symbolic-ref", "config", "remote", "rebase", "stash", "bisect"];

#[derive(Clone)]
pub(crate) struct Push {
    /// As the command names it, or as git would choose it.
    pub remote: Word,
    /// Its URLs, and the other remotes that have them.
    pub other_names: Vec<String>,
    pub updates: Vec<Update>,
}

impl Push {
    /// The names by which a rule may be about it.
    pub fn words(&self) -> Vec<Word> {
        let remotes = self.other_names.iter().map(Word::literal).chain([self.remote.clone()]);
        let destinations = self.updates.iter().map(|update| update.destination.clone());
        remotes.chain(destinations.filter(|name| !name.is_unread())).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Update {
    /// The operand or the option that brings it. It is empty if the configuration does.
    pub written: Word,
    /// The full name of the local ref, or whatever else stands for the commit. It is empty for a deletion.
    pub source: String,
    /// The full name on the remote. It is a glob if the repository cannot tell, and unread if only running would.
    pub destination: Word,
    pub is_forced: bool,
    /// False if it follows from a state that an earlier command of the same call may change.
    pub is_sure: bool,
}

/// Shows rules what the push updates. Gives the reason, if the configuration makes it overwrite or delete.
pub(super) fn analyse(
    analysis: &mut Analysis,
    invoked: Invoked,
    context: &Context,
    remote: &Word,
    other_names: Vec<String>,
) -> Option<Circumstance> {
    let earlier = &analysis.invocations()[..invoked.scope.invocation];
    let refs = context.repository.as_ref().map(|repository| Refs::of(analysis.files(), repository));
    let planner = Planner {
        config: &context.config,
        refs: refs.as_ref(),
        head: earlier.iter().rev().find_map(switched_to).unwrap_or(context.head.clone()),
        remote: &remote.text,
        is_settled: !context.is_unread && !earlier.iter().any(may_move_head),
    };
    let updates = planner.updates(invoked.parsed);
    let by_configuration = || updates.iter().filter(|update| !update.written.text.starts_with(['+', ':', '-']));
    let reason = if context.config.unreadable.is_some() {
        Some(Circumstance::UnreadablePush)
    } else if planner.mirrors() || by_configuration().any(|update| update.is_forced) {
        Some(Circumstance::ConfiguredToOverwrite)
    } else if !invoked.parsed.has(1, "-d") && by_configuration().any(|update| update.source.is_empty()) {
        Some(Circumstance::ConfiguredToDelete)
    } else {
        None
    };
    if reason.is_none() && super::routine::is_topic_push(analysis, invoked, context, remote, &updates) {
        analysis.describe_routine(Routine::TopicPush, invoked.scope);
    }
    victims::of_push(analysis, invoked, remote, &updates);
    analysis.describe_push(Push { remote: remote.clone(), other_names, updates }, invoked.scope);
    reason
}

pub(in crate::analysis) fn may_move_head(invocation: &Invocation) -> bool {
    match &invocation.path[..] {
        // It only switches if it is also given the branch to rebase.
        path if path == ["git", "rebase"] && invocation.operands.len() == 1 && invocation.options.is_empty() => false,
        path if path == ["git", "branch"] && invocation.operands.is_empty() => false,
        [tool, subcommand, ..] if tool == "git" => MAY_MOVE_HEAD.contains(&subcommand.as_str()),
        // The forges' clients, as in `gh pr checkout`.
        path => path.last().is_some_and(|verb| verb == "checkout"),
    }
}

/// Where `git checkout` or `git switch` leaves HEAD, if `invocation` is one that moves it.
fn switched_to(invocation: &Invocation) -> Option<Head> {
    let renames = || invocation.options.iter().any(|option| option.is_one_of(&["-m", "-M"]));
    if let [new_name] = &invocation.operands[..]
        && invocation.path == ["git", "branch"]
        && renames()
    {
        return Some(Head::Branch(new_name.text.clone()));
    } else if invocation.path != ["git", "checkout"] && invocation.path != ["git", "switch"] {
        return None;
    }
    let creating = ["-b", "-B", "--create", "--force-create", "--orphan"];
    let created =
        invocation.options.iter().find(|option| option.is_one_of(&creating)).and_then(|option| option.values.first());
    let names_files = invocation.operands.len() > 1 || invocation.words.iter().any(|word| word.text == "--");
    let branch = created.or(if names_files { None } else { invocation.operands.first() })?;
    Some(if branch.is_literal() && branch.text != "-" { Head::Branch(branch.text.clone()) } else { Head::Unknown })
}

struct Planner<'p> {
    config: &'p Config,
    refs: Option<&'p Refs<'p>>,
    head: Head,
    remote: &'p str,
    /// The repository will still be as it is now when the push starts.
    is_settled: bool,
}

impl Planner<'_> {
    fn mirrors(&self) -> bool {
        self.config.last(&format!("remote.{}.mirror", self.remote)).is_some_and(|mirror| mirror.is_true())
    }

    fn configured(&self) -> Vec<&str> {
        self.config.all(&format!("remote.{}.push", self.remote))
    }

    fn updates(&self, parsed: &Parsed) -> Vec<Update> {
        let has = |option| parsed.has(1, option);
        let mut updates = Vec::new();
        let mut operands = parsed.operands.iter().skip(1);
        while let Some(operand) = operands.next() {
            let tag = if operand.text == "tag" { operands.next() } else { None };
            let text = tag.map_or(operand.text.clone(), |tag| format!("refs/tags/{}", tag.text));
            let text = if has("-d") { format!(":{text}") } else { text };
            updates.extend(self.of_operand(tag.unwrap_or(operand), &text));
        }
        let names_refs = parsed.operands.len() > 1 || has("--all") || has("--tags") || has("--mirror");
        for (option, refspec) in [
            ("--all", "refs/heads/*"),
            ("--tags", "refs/tags/*"),
            ("--follow-tags", "refs/tags/*"),
            ("--mirror", "+refs/*"),
        ] {
            if has(option) || option == "--mirror" && self.mirrors() {
                updates.extend(self.of_refspec(&Word::literal(option), Refspec::parse(refspec)));
            }
        }
        if !names_refs {
            updates.extend(self.by_default());
        }
        // What the remote has and this repository lacks is deleted, and that could be any ref.
        if let Some(option) =
            ["--prune", "--mirror"].into_iter().find(|option| has(option)).or(self.mirrors().then_some("--mirror"))
        {
            updates.push(self.update(&Word::literal(option), "", any_of("refs/*"), false));
        }
        if self.config.unreadable.is_some() {
            updates.push(self.update(&Word::literal(""), "HEAD", any_of("refs/*"), false));
        }
        updates
    }

    fn update(&self, written: &Word, source: &str, destination: Word, is_forced: bool) -> Update {
        Update { written: written.clone(), source: source.to_owned(), destination, is_forced, is_sure: true }
    }

    /// With no refspec, git takes the remote's own, or else goes by `push.default`.
    fn by_default(&self) -> Vec<Update> {
        let written = Word::literal("");
        let mut refspecs = Vec::from_iter(self.configured().into_iter().map(str::to_owned));
        if refspecs.is_empty() {
            let upstream = self.head.branch().and_then(|branch| self.upstream(branch));
            refspecs.push(match (self.config.get("push.default"), upstream) {
                (Some("matching"), _) => ":".into(),
                (_, Some(upstream)) => format!("HEAD:{upstream}"),
                _ => "HEAD".into(),
            });
        }
        let updates = refspecs.iter().flat_map(|refspec| self.of_refspec(&written, Refspec::parse(refspec)));
        updates.map(|update| Update { is_sure: self.is_settled, ..update }).collect()
    }

    /// The ref that `push.default = upstream` sends `branch` to.
    fn upstream(&self, branch: &str) -> Option<&str> {
        let goes_upstream = matches!(self.config.get("push.default"), Some("upstream" | "tracking"));
        if goes_upstream { self.config.get(&format!("branch.{branch}.merge")) } else { None }
    }

    /// An operand that only names a local ref goes where the configuration maps it.
    fn of_operand(&self, written: &Word, text: &str) -> Vec<Update> {
        let refspec = Refspec::parse(text);
        if !written.is_literal() {
            return vec![self.update(written, refspec.source, Word::unread(text), refspec.is_forced)];
        }
        if refspec.destination.is_some() || refspec.is_forced || refspec.is_of_head() || text.contains('*') {
            return self.of_refspec(written, refspec);
        }
        let source = self.full_name(text);
        let configured = self.configured().into_iter().map(Refspec::parse).filter(|own| own.destination.is_some());
        let mapped = configured.into_iter().find_map(|own| Some((own.map(&source)?, own.is_forced)));
        let upstream = || Some((self.upstream(source.strip_prefix("refs/heads/")?)?.to_owned(), false));
        match mapped.or_else(upstream) {
            Some((to, is_forced)) => {
                self.of_refspec(written, Refspec { is_forced, source: &source, destination: Some(&to) })
            }
            None => self.of_refspec(written, refspec),
        }
    }

    fn of_refspec(&self, written: &Word, refspec: Refspec) -> Vec<Update> {
        if refspec.source.starts_with('^') {
            return Vec::new();
        } else if refspec.source.is_empty() && refspec.destination == Some("") {
            return self.of_pattern(written, Refspec { source: "refs/heads/*", destination: None, ..refspec });
        } else if refspec.source.contains('*') {
            return self.of_pattern(written, refspec);
        }
        let source = match &self.head {
            Head::Branch(branch) if refspec.is_of_head() => format!("refs/heads/{branch}"),
            _ if refspec.is_of_head() || refspec.source.is_empty() => refspec.source.to_owned(),
            _ => self.full_name(refspec.source),
        };
        let destination = match (refspec.destination, &self.head) {
            (Some(name), _) => Word::literal(qualified(name, source.starts_with("refs/tags/"))),
            (None, Head::Unreadable) if refspec.is_of_head() => any_of("refs/heads/*"),
            (None, Head::Unknown | Head::Detached) if refspec.is_of_head() => Word::unread("HEAD"),
            (None, _) => Word::literal(self.refs.map_or(source.clone(), |refs| refs.resolve(&source))),
        };
        let is_sure = self.is_settled || !refspec.is_of_head() || refspec.destination.is_some();
        vec![Update { is_sure, ..self.update(written, &source, destination, refspec.is_forced) }]
    }

    /// Each local ref that the pattern covers, and one unread update for those that may yet be made.
    fn of_pattern(&self, written: &Word, refspec: Refspec) -> Vec<Update> {
        let pattern = refspec.destination.unwrap_or(refspec.source);
        let update = |source: &str, destination| self.update(written, source, destination, refspec.is_forced);
        let Some(names) = self.refs.map_or(Some(Vec::new()), Refs::all) else {
            return vec![update(refspec.source, any_of(pattern))];
        };
        let known = names.iter().filter_map(|name| Some(update(name, Word::literal(refspec.map(name)?))));
        known.chain([update(refspec.source, Word::unread(pattern))]).collect()
    }

    /// The local ref that `name` is short for. One that does not exist yet is taken for a branch.
    fn full_name(&self, name: &str) -> String {
        let candidates = ["refs/", "refs/heads/", "refs/tags/", "refs/remotes/"].map(|start| format!("{start}{name}"));
        let existing = candidates.into_iter().find(|full| self.refs.is_some_and(|refs| refs.has(full)));
        existing.unwrap_or_else(|| qualified(name, false))
    }
}

fn any_of(pattern: &str) -> Word {
    Word { text: pattern.to_owned(), form: Form::Glob(pattern.to_owned()) }
}

/// The full name that a short one has on the remote.
fn qualified(name: &str, is_tag: bool) -> String {
    match name.split_once('/') {
        Some(("refs", _)) => name.to_owned(),
        Some(("heads" | "tags", _)) => format!("refs/{name}"),
        _ if is_tag => format!("refs/tags/{name}"),
        _ => format!("refs/heads/{name}"),
    }
}
