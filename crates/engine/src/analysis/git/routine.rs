//! What makes a push or a call to a forge routine: it stays with the workspace's own remotes, and off their main lines.

use super::context::Context;
use super::push::Update;
use crate::analysis::{Analysis, Invoked};
use crate::model::{Invocation, Word};
use crate::pattern;
use crate::policy::Place;
use crate::syntax::git::Repository;
use crate::syntax::git::refs::Refs;

const DEFAULT_BRANCHES: [&str; 3] = ["main", "master", "HEAD"];

fn is_of_workspace(analysis: &Analysis, context: &Context) -> bool {
    let Some(repository) = &context.repository else { return false };
    let around = |root| Repository::around(analysis.files(), root);
    let own = Vec::from_iter(analysis.book().policy.places.workspaces().filter_map(around));
    // A repository inside the workspace's own is somebody else's. A workspace with none of its own may hold several.
    let is_own = own.iter().any(|own| own.common_dir == repository.common_dir)
        || own.is_empty() && analysis.place(&repository.root) == Place::Workspace;
    is_own && !context.is_unread && context.config.unreadable.is_none()
}

pub(super) fn is_topic_push(
    analysis: &Analysis,
    invoked: Invoked,
    context: &Context,
    remote: &Word,
    updates: &[Update],
) -> bool {
    let Some(repository) = context.repository.as_ref().filter(|_| is_of_workspace(analysis, context)) else {
        return false;
    };
    let start = format!("refs/remotes/{}/", remote.text);
    let remotes_head = Refs::of(analysis.files(), repository).resolve(&format!("{start}HEAD"));
    let is_protected = |branch: &str| {
        DEFAULT_BRANCHES.contains(&branch)
            || remotes_head.strip_prefix(&start) == Some(branch)
            || pattern::matches_any(&analysis.book().policy.places.protected_branches, branch)
    };
    let is_topic = |update: &Update| {
        let branch = update.destination.text.strip_prefix("refs/heads/").filter(|_| update.destination.is_literal());
        update.is_sure
            && !update.is_forced
            && !update.source.is_empty()
            && branch.is_some_and(|name| !is_protected(name))
    };
    let follows_tags = context.config.last("push.followtags").is_some_and(|setting| setting.is_true());
    // A setting on the command line could make up the remote.
    let sets_remote =
        context.options.iter().any(|setting| setting.key.starts_with("remote.") || setting.key.starts_with("url."));
    let is_configured = remote.is_literal() && context.config.get(&format!("remote.{}.url", remote.text)).is_some();
    let does_more = invoked.parsed.has(1, "-f") || invoked.parsed.has(1, "-o") || follows_tags;
    // A name that is no ref yet is taken for a branch.
    let makes_tag = |earlier: &Invocation| earlier.path.last().is_some_and(|verb| verb == "tag" || verb == "version");
    let does_more = does_more || analysis.invocations().iter().any(makes_tag);
    is_configured && !sets_remote && !does_more && !updates.is_empty() && updates.iter().all(is_topic)
}

/// Whether each of `named` is a remote of the workspace's repository. With none, a forge's client picks one of those.
pub(in crate::analysis) fn is_own_repository(analysis: &Analysis, invoked: Invoked, named: &[Word]) -> bool {
    let context = Context::of(analysis, invoked);
    let remotes = Vec::from_iter(context.config.subsections("remote", "url").map(|(_, url)| url));
    let is_remote = |name: &Word| {
        let is_current = matches!(&*name.text, "{owner}/{repo}" | ":owner/:repo");
        name.is_literal() && (is_current || remotes.iter().any(|url| names_remote(&name.text, url)))
    };
    is_of_workspace(analysis, &context) && !remotes.is_empty() && named.iter().all(is_remote)
}

/// `name` is `OWNER/NAME`, `HOST/OWNER/NAME` or a URL.
fn names_remote(name: &str, url: &str) -> bool {
    let parts = |text: &str| {
        let place = text.rsplit("://").next().and_then(|rest| rest.rsplit('@').next()).unwrap_or_default();
        Vec::from_iter(place.trim_end_matches('/').trim_end_matches(".git").split(['/', ':']).map(str::to_lowercase))
    };
    let name = parts(name);
    name.len() >= 2 && parts(url).ends_with(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_named_by_the_end_of_its_url() {
        for (name, url, expected) in [
            ("team/app", "https://git.example.com/team/app.git", true),
            ("Team/App", "git@git.example.com:team/app.git", true),
            ("https://git.example.com/team/app", "ssh://git@git.example.com/team/app", true),
            ("other.example.com/team/app", "https://git.example.com/team/app", false),
            ("am/app", "https://git.example.com/team/app", false),
            ("app", "https://git.example.com/team/app", false),
        ] {
            assert_eq!(names_remote(name, url), expected, "{name} {url}");
        }
    }
}
