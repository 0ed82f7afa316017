//! The effects of contacting a host.

use super::transport::RemoteCommand;
use super::{Access, Analysis, Scope, Step};
use crate::catalog::Side;
use crate::effect::{Effect, Marks};
use crate::limits;
use crate::net::{self, Target};
use crate::policy::HostRule;
use crate::word::Word;

/// Where a command's requests end up.
pub(crate) enum Reach {
    Far(String),
    Loopback(String),
    Path(Word),
}

fn covers(rules: &[HostRule], target: &Target) -> bool {
    rules.iter().any(|rule| rule.covers(target))
}

impl Analysis<'_> {
    /// A host that the user's own configuration names is `configured`, and counts as listed.
    pub fn contact(&mut self, target: &Target, configured: bool, scope: &Scope) -> Reach {
        let (lists, hosts) = self.book.network();
        let name = target.to_string();
        self.forbid(target);
        for (_, layer) in hosts.denied.iter().filter(|(rule, _)| rule.covers(target)) {
            self.refuse("network.deny", "policy denies this host", &name, "").reason.layer = *layer;
        }
        let effect = if covers(&lists.inference, target) {
            Effect::NetInference
        } else if configured || covers(&hosts.listed, target) {
            Effect::NetListed
        } else {
            Effect::NetOther
        };
        self.find(effect, scope).target = Some(name.clone());
        if let Some((_, service)) = lists.dangerous_ports.iter().find(|(port, _)| target.port == Some(*port)) {
            let finding = self.find(Effect::System, scope);
            finding.target = Some(name.clone());
            finding.reason = format!("talks directly to {service}");
        }
        if target.is_loopback() { Reach::Loopback(name) } else { Reach::Far(name) }
    }

    fn forbid(&mut self, target: &Target) {
        if covers(&self.book.network().0.metadata, target) {
            self.refuse(
                "metadata-endpoint",
                "this is a cloud metadata endpoint, which hands out credentials",
                &target.to_string(),
                "",
            );
        }
    }

    /// Applies only the floor to `text`, which may or may not be an address.
    pub fn forbid_metadata(&mut self, text: &str) {
        net::url_targets(text).iter().for_each(|target| self.forbid(target));
    }
}

impl Step<'_, '_> {
    fn reach(&mut self, target: &Target) {
        let configured = self.remote_command() == RemoteCommand::Carried;
        let reach = self.analysis.contact(target, configured, &self.scope);
        self.reaches.push(reach);
    }

    /// False for a word that names no host of the host's: one on a device, an empty one, or an unread one.
    fn names_host(&mut self, word: &Word) -> bool {
        let authority =
            net::split_scheme(&word.text).map_or(word.text.as_str(), |(_, rest)| rest.trim_start_matches('/'));
        let is_unread =
            word.is_unread() && authority.split('/').next().is_some_and(|host| host.contains(['$', '`', '{', '…']));
        if is_unread {
            self.reaches.push(Reach::Far(word.text.clone()));
        }
        self.scope.side == Side::Host && !is_unread && !word.text.is_empty()
    }

    pub(crate) fn url(&mut self, word: &Word) {
        if !self.names_host(word) {
            return;
        }
        let Some(urls) = net::expand_url(&word.text) else {
            return self
                .analysis
                .over_limit(format!("one URL in it stands for more than {} hosts", limits::EXPANSIONS));
        };
        for url in urls {
            if let Some(path) = net::file_path(&url).map(|path| word.part(&path)) {
                self.analysis.touch(&path, Access::Read, Marks::NONE, &self.scope);
                self.reaches.push(Reach::Path(path));
            } else if !url.starts_with("unix:") && !url.contains(":///") || url.starts_with("http") {
                net::url_targets(&url).iter().for_each(|target| self.reach(target));
            }
        }
    }

    /// `[user@]host[:port]`, several with commas between, or a URL. A path is a local socket.
    pub(super) fn hosts(&mut self, word: &Word) {
        if net::split_scheme(&word.text).is_some() || net::file_path(&word.text).is_some() {
            self.url(word);
        } else if self.names_host(word) && !word.text.starts_with(['/', '.']) {
            // As in `nc HOST PORT`.
            let next = self.parsed.operands.iter().skip_while(|operand| *operand != word).nth(1);
            let port = next.and_then(|next| next.text.parse().ok());
            for target in word.text.split(',').filter_map(|host| Target::parse(host.split(['/', ' ']).next()?)) {
                self.reach(&Target { port: target.port.or(port), ..target });
            }
        }
    }

    /// curl's `HOST:PORT:ADDRESS[,ADDRESS]` and `HOST:PORT:HOST:PORT`: what follows the first port is contacted.
    pub(super) fn resolve(&mut self, word: &Word) {
        let after_host =
            if word.text.starts_with('[') { word.text.split_once("]:") } else { word.text.split_once(':') };
        let Some((port, replacement)) = after_host.and_then(|(_, rest)| rest.split_once(':')) else { return };
        for place in replacement.split(',').filter(|_| !word.is_unread()) {
            let place = if place.starts_with(':') && !place.starts_with("::") {
                format!("localhost{place}")
            } else {
                place.into()
            };
            if let Some(target) = Target::parse(&place) {
                self.reach(&Target { port: target.port.or(port.parse().ok()), ..target });
            }
        }
    }
}
