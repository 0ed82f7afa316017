//! The hosts that a tool's configuration names, such as a private registry or a cluster.

use super::data::Hint;
use super::{Service, exactly};
use crate::policy::HostRule;
use crate::syntax::url::{self, Endpoint};
use crate::{path, pattern};

/// The values of these keys are hosts, or git's `host:path`, where they are no URLs.
const HOST_KEYS: [&str; 3] = ["hostname", "proxyjump", "url"];

/// The machine as the operator had set it up when the run began. What the run has changed since names no host.
pub trait Configuration: Send + Sync {
    fn variable(&self, name: &str) -> Option<String>;
    fn read(&self, path: &str) -> Option<String>;
    fn uid(&self) -> u32;
}

/// The paths that `template` stands for, with `~`, `$NAME` and `{uid}` spelled out. A variable may hold several.
pub(super) fn expand(template: &str, configuration: &dyn Configuration) -> Vec<String> {
    let template = template.replace("{uid}", &configuration.uid().to_string());
    let (start, rest) = template.split_at(template.find('/').unwrap_or(template.len()));
    let name = if start == "~" { Some("HOME") } else { start.strip_prefix('$') };
    let Some(name) = name else { return vec![template] };
    let value = configuration.variable(name).unwrap_or_default();
    value
        .split(':')
        .filter(|start| start.starts_with('/'))
        .map(|start| path::lexical(&[start, rest].concat()))
        .collect()
}

impl Service {
    /// A file with a relative path is looked for in `cwd`, and in each directory above it.
    pub(super) fn hosts(&self, configuration: &dyn Configuration, cwd: Option<&str>) -> Vec<HostRule> {
        let mut named = Vec::new();
        for value in self.variables.split_whitespace().filter_map(|name| configuration.variable(name)) {
            named.extend(in_variable(&value));
        }
        for file in self.files.split_whitespace().flat_map(|template| expand(template, configuration)) {
            let places = match cwd {
                Some(cwd) if !file.starts_with('/') => path::ancestors(cwd).map(|dir| path::join(dir, &file)).collect(),
                _ => vec![file],
            };
            for text in places.iter().filter_map(|place| configuration.read(place)) {
                named.extend(text.lines().flat_map(in_line));
            }
        }
        let usual = self.hosts.split_whitespace().filter_map(|host| HostRule::parse(host).ok());
        usual.chain(named.iter().map(exactly)).collect()
    }
}

impl Hint {
    pub(super) fn applies(&self, configuration: &dyn Configuration) -> bool {
        let text =
            String::from_iter(expand(&self.file, configuration).iter().filter_map(|file| configuration.read(file)));
        let has = |wanted: &str| text.lines().any(|line| pattern::matches(wanted, &line.trim().to_lowercase()));
        self.with.as_deref().is_none_or(has) && !self.without.as_deref().is_some_and(has)
    }
}

fn in_variable(value: &str) -> Vec<Endpoint> {
    value.split([' ', ',', '|']).flat_map(url::url_endpoints).collect()
}

/// The files are in many formats. All of them spell a URL alike, so none is parsed.
fn in_line(line: &str) -> Vec<Endpoint> {
    let trimmed = line.trim_matches([' ', '\t', '\r', '\u{feff}']);
    if trimmed.starts_with(['#', ';']) {
        return Vec::new();
    }
    if trimmed.contains("://") {
        let after_schemes = trimmed.split("://").skip(1);
        let authority = |rest: &str| Endpoint::parse(rest.split(|c: char| "/?#\"'<>,;|) \t".contains(c)).next()?);
        return after_schemes.filter_map(authority).collect();
    }
    // In gh's `hosts.yml`, each host is a key.
    if let Some(host) = trimmed.strip_suffix(':').filter(|host| host.contains('.') && !host.contains(' ')) {
        return Vec::from_iter(Endpoint::parse(host));
    }
    let Some((key, value)) = trimmed.split_once([' ', '\t', '=']) else { return Vec::new() };
    if !HOST_KEYS.iter().any(|known| known.eq_ignore_ascii_case(key)) {
        return Vec::new();
    }
    let values = value.split([' ', '\t', '=', ',', '"']).filter(|value| !value.starts_with(['.', '/', '#']));
    values.filter_map(Endpoint::parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_any_format_gives_its_hosts() {
        for (line, expected) in [
            ("registry=https://npm.example/", "npm.example"),
            ("\u{feff}@team:registry = \"https://me:pw@npm.example:8443\"\r", "npm.example:8443"),
            ("    https://a.example/simple https://b.example", "a.example b.example"),
            ("index = 'sparse+http://[2001:db8::1]:81/index/'", "[2001:db8::1]:81"),
            ("<url>https://maven.example</url>", "maven.example"),
            ("# registry=https://old.example/", ""),
            ("  HostName Git.Example", "git.example"),
            ("ProxyJump=me@a.example:2222,b.example", "a.example:2222 b.example"),
            ("\turl = git@git.example:team/lib.git", "git.example"),
            ("\turl = ../lib.git", ""),
            ("forge.example:", "forge.example"),
            ("User git", ""),
        ] {
            let hosts = Vec::from_iter(in_line(line).iter().map(Endpoint::to_string));
            assert_eq!(hosts.join(" "), expected, "{line}");
        }
    }
}
