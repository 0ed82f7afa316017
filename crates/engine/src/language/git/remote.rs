//! From a remote's name, URL or path to the places that git will reach.

use super::config::Config;
use super::context::Context;
use super::push;
use super::refs::Head;
use crate::analysis::{Access, Reach, Step};
use crate::catalog::DeclaredEffect;
use crate::effect::{Effect, Marks};
use crate::word::Word;
use crate::{net, path};

/// The catalog's spelling of "the remote that git would choose".
const DEFAULT_REMOTE: &str = "@default";

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Fetch,
    Push,
}

/// Judges an operand that is a remote's name, a URL or a local path.
pub(crate) fn remote(step: &mut Step, word: &Word) {
    let direction =
        if step.parsed.path.last().is_some_and(|verb| verb == "push") { Direction::Push } else { Direction::Fetch };
    let is_default = word.text == DEFAULT_REMOTE;
    if is_default && direction == Direction::Push && step.parsed.given(1, "--repo").next().is_some() {
        return;
    }
    let context = Context::of(step);
    let config = &context.config;
    let remote =
        if is_default { Word::literal(default_remote(config, &context.head, direction)) } else { word.clone() };
    if step.parsed.path == ["git", "push"] {
        push::judge(step, &context, &remote, other_names(config, &remote.text));
    }
    if remote.is_unread() {
        return step.reaches.push(Reach::Far(remote.text));
    }
    if let Some(source) = &config.unreadable {
        let finding = step.analysis.find(Effect::NetOther, &step.scope);
        finding.target = Some(source.clone());
        finding.reason = "may contact any host, since part of git's configuration cannot be read".into();
    }
    let group =
        if direction == Direction::Fetch { config.all(&format!("remotes.{}", remote.text)) } else { Vec::new() };
    if group.is_empty() {
        reach(step, config, &remote.text, direction);
    }
    for member in group.iter().flat_map(|members| members.split_whitespace()) {
        reach(step, config, member, direction);
    }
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

fn reach(step: &mut Step, config: &Config, name: &str, direction: Direction) {
    let has = |key: &str| !listed(config, name, key).is_empty();
    let is_named = has("url") || direction == Direction::Push && has("pushurl");
    let is_url_of = |key| config.subsections("remote", key).any(|(_, url)| url == name);
    let is_configured = is_named || is_url_of("url") || is_url_of("pushurl");
    let urls = urls(config, name, direction);
    let is_file = || step.scope.dir.as_ref().is_some_and(|dir| step.analysis.files.exists(&path::join(dir, name)));
    if !is_named && urls == [name] && !name.contains(['/', ':']) && !is_file() {
        // A remote that is not configured yet, as after `git remote add` earlier in the same script.
        step.analysis.find(Effect::NetListed, &step.scope).target = Some(name.into());
        return step.reaches.push(Reach::Far(name.into()));
    }
    for url in urls {
        let helper = url.split_once("::").filter(|(helper, _)| !helper.contains(['/', '[', ':']));
        let address = helper.map_or(url.as_str(), |(_, address)| address);
        if helper.is_some() {
            step.does(DeclaredEffect::Plain(Effect::Code), "reaches the remote through a helper program");
        }
        let local = net::file_path(address);
        let targets = match net::split_scheme(address) {
            Some(_) => net::url_targets(address),
            None => Vec::from_iter(net::scp_target(address)),
        };
        if local.is_some() || targets.is_empty() {
            let path = Word::literal(local.as_deref().unwrap_or(address));
            step.analysis.touch(&path, Access::Look, Marks::NONE, &step.scope);
            step.reaches.push(Reach::Path(path));
            continue;
        }
        for target in targets {
            let reach = step.analysis.contact(&target, is_configured, &step.scope);
            step.reaches.push(if is_named && matches!(reach, Reach::Far(_)) { Reach::Far(name.into()) } else { reach });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::config_syntax::Setting;
    use super::*;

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
