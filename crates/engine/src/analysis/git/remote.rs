//! From a remote's name, URL or path to the places that git will reach.

use super::context::Context;
use super::push;
use crate::analysis::network::{self, ChosenBy, Reach};
use crate::analysis::{Analysis, Invoked, Scope, paths};
use crate::catalog::{DeclaredEffect, Placed};
use crate::model::{Access, Circumstance, Effect, Finding, Marks, Target, Word};
use crate::path;
use crate::syntax::git::config::Config;
use crate::syntax::git::refs::Head;
use crate::syntax::url;

/// The catalog's spelling of "the remote that git would choose".
const DEFAULT_REMOTE: &str = "@default";

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Fetch,
    Push,
}

/// Where a command reaches through a remote, and the effects that the remote's configuration adds.
#[derive(Default)]
pub(in crate::analysis) struct Remote {
    pub reaches: Vec<Reach>,
    pub effects: Vec<(DeclaredEffect, Circumstance)>,
}

/// Analyses an operand that is a remote's name, a URL or a local path.
pub(in crate::analysis) fn remote(analysis: &mut Analysis, invoked: Invoked, word: &Word) -> Remote {
    let Invoked { parsed, scope, .. } = invoked;
    let mut remote = Remote::default();
    let direction =
        if parsed.path.last().is_some_and(|verb| verb == "push") { Direction::Push } else { Direction::Fetch };
    let is_default = word.text == DEFAULT_REMOTE;
    if is_default && direction == Direction::Push && parsed.has(1, "--repo") {
        return remote;
    }
    let context = Context::of(analysis, invoked);
    let config = &context.config;
    let name = if is_default { Word::literal(default_remote(config, &context.head, direction)) } else { word.clone() };
    if parsed.path == ["git", "push"]
        && let Some(why) = push::analyse(analysis, invoked, &context, &name, other_names(config, &name.text))
    {
        remote.effects.push((DeclaredEffect::Placed(Placed::SendDelete), why));
    }
    if name.is_unread() {
        remote.reaches.push(Reach::Far(Target::Word(name.text)));
        return remote;
    }
    if let Some(source) = &config.unreadable {
        let finding = Finding::new(Effect::NetOther).on(Target::Word(source.clone()));
        analysis.add(finding.because(Circumstance::UnreadableRemote), scope);
    }
    let group = if direction == Direction::Fetch { config.all(&format!("remotes.{}", name.text)) } else { Vec::new() };
    if group.is_empty() {
        remote.reach(analysis, config, &name.text, direction, scope);
    }
    for member in group.iter().flat_map(|members| members.split_whitespace()) {
        remote.reach(analysis, config, member, direction, scope);
    }
    remote
}

fn default_remote<'c>(config: &'c Config, head: &Head, direction: Direction) -> &'c str {
    let of_branch = |name: &str| config.get(&format!("branch.{}.{name}", head.branch()?));
    let for_pushing = match direction {
        Direction::Push => of_branch("pushremote").or(config.get("remote.pushdefault")),
        Direction::Fetch => None,
    };
    let mut names = Vec::from_iter(config.subsections("remote", "url").map(|(name, _)| name));
    names.dedup();
    let only = if let [only] = names[..] { Some(only) } else { None };
    for_pushing.or(of_branch("remote")).or(only).unwrap_or("origin")
}

/// The URLs that a push to `remote` goes to, and the remotes that share one of them.
fn other_names(config: &Config, remote: &str) -> Vec<String> {
    let tidy = |url: &String| url.trim_end_matches('/').trim_end_matches(".git").to_owned();
    let mut names = urls(config, remote, Direction::Push);
    let own = Vec::from_iter(names.iter().map(tidy));
    for (name, _) in config.subsections("remote", "url") {
        if urls(config, name, Direction::Push).iter().any(|url| own.contains(&tidy(url))) {
            names.push(name.to_owned());
        }
    }
    names
}

/// The values of `remote.NAME.KEY`. An empty one drops those before it.
fn listed<'c>(config: &'c Config, name: &str, key: &str) -> Vec<&'c str> {
    config.all(&format!("remote.{name}.{key}")).rsplit(|url| url.is_empty()).next().unwrap_or_default().to_vec()
}

/// `url` after the longest `url.BASE.KEY` that fits it, if one does.
fn rewritten(config: &Config, key: &str, url: &str) -> Option<String> {
    let fitting = config.subsections("url", key).filter_map(|(base, start)| Some((base, url.strip_prefix(start)?)));
    fitting.min_by_key(|(_, rest)| rest.len()).map(|(base, rest)| [base, rest].concat())
}

/// `pushInsteadOf` counts only for a remote with no `pushurl`, and then only the URLs that it fits are pushed to.
fn urls(config: &Config, name: &str, direction: Direction) -> Vec<String> {
    let plain = |url: &&str| rewritten(config, "insteadof", url).unwrap_or(url.to_string());
    let mut urls = listed(config, name, "url");
    if urls.is_empty() {
        urls.push(name);
    }
    if direction == Direction::Push {
        let mut for_pushing = Vec::from_iter(listed(config, name, "pushurl").iter().map(plain));
        if for_pushing.is_empty() {
            for_pushing.extend(urls.iter().filter_map(|url| rewritten(config, "pushinsteadof", url)));
        }
        if !for_pushing.is_empty() {
            return for_pushing;
        }
    }
    urls.iter().map(plain).collect()
}

impl Remote {
    fn reach(&mut self, analysis: &mut Analysis, config: &Config, name: &str, direction: Direction, scope: &Scope) {
        let has = |key: &str| !listed(config, name, key).is_empty();
        let is_named = has("url") || direction == Direction::Push && has("pushurl");
        let is_url_of = |key| config.subsections("remote", key).any(|(_, url)| url == name);
        let is_configured = is_named || is_url_of("url") || is_url_of("pushurl");
        let chosen_by = if is_configured { ChosenBy::Configuration } else { ChosenBy::Command };
        let by_name = Target::Remote(name.into());
        let urls = urls(config, name, direction);
        let is_file = || scope.dir.as_ref().is_some_and(|dir| analysis.files().exists(&path::join(dir, name)));
        if !is_named && urls == [name] && !name.contains(['/', ':']) && !is_file() {
            // The remote is not configured yet, as after `git remote add` earlier in the same script.
            analysis.add(Finding::new(Effect::NetListed).on(by_name.clone()), scope);
            return self.reaches.push(Reach::Far(by_name));
        }
        for url in urls {
            let address = self.without_helper(&url);
            let local = url::file_path(address);
            let endpoints = match url::split_scheme(address) {
                Some(_) => url::url_endpoints(address),
                None => Vec::from_iter(url::scp_endpoint(address)),
            };
            if local.is_some() || endpoints.is_empty() {
                let path = Word::literal(local.as_deref().unwrap_or(address));
                paths::touch(analysis, &path, Access::Look, Marks::NONE, scope);
                self.reaches.push(Reach::Path(path));
                continue;
            }
            for endpoint in endpoints {
                self.reaches.push(match network::contact(analysis, endpoint, chosen_by, scope) {
                    Reach::Far(_) if is_named => Reach::Far(by_name.clone()),
                    reach => reach,
                });
            }
        }
    }

    /// The address in `HELPER::ADDRESS`, or all of any other URL.
    fn without_helper<'u>(&mut self, url: &'u str) -> &'u str {
        let Some((_, address)) = url.split_once("::").filter(|(helper, _)| !helper.contains(['/', '[', ':'])) else {
            return url;
        };
        self.effects.push((DeclaredEffect::Plain(Effect::Code), Circumstance::RemoteHelper));
        address
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::git::config_syntax::Setting;

    #[test]
    fn a_push_goes_where_git_sends_it() {
        let rewrites = "url.fetch:.insteadOf=a: url.push:.pushInsteadOf=a: url.long:.insteadOf=a:b/";
        for (settings, expected) in [
            ("remote.o.url=a:x", &["push:x"][..]),
            ("remote.o.url=b:x remote.o.pushurl=a:x", &["fetch:x"]),
            ("remote.o.url=b:x remote.o.pushurl=a:b/x", &["long:x"]),
            ("remote.o.url=b:x remote.o.url=a:y", &["push:y"]),
            ("remote.o.url=b:x remote.o.url=c:y", &["b:x", "c:y"]),
            ("remote.o.url=b:x remote.o.url= remote.o.url=c:y", &["c:y"]),
        ] {
            let all = rewrites.split(' ').chain(settings.split(' '));
            let config = Config { settings: all.map(Setting::from_option).collect(), unreadable: None };
            assert_eq!(urls(&config, "o", Direction::Push), expected, "{settings}");
        }
    }
}
