//! The effects of contacting a host.

use super::{Analysis, Scope, paths};
use crate::catalog::Side;
use crate::limits;
use crate::model::{Access, Circumstance, Effect, Fact, Finding, Marks, Target, Word};
use crate::policy::HostRule;
use crate::syntax::url::{self, Endpoint};

/// Where a command's requests end up.
pub(super) enum Reach {
    Far(Target),
    Loopback(Target),
    Path(Word),
}

/// Who has chosen a host. One that the user's own configuration names counts as listed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ChosenBy {
    Command,
    Configuration,
}

pub(super) fn contact(analysis: &mut Analysis, endpoint: Endpoint, chosen_by: ChosenBy, scope: &Scope) -> Reach {
    let book = analysis.book();
    let is_among = |rules: &[HostRule]| rules.iter().any(|rule| rule.covers(&endpoint));
    let effect = if is_among(&book.network().inference) {
        Effect::NetInference
    } else if chosen_by == ChosenBy::Configuration || is_among(&book.hosts().listed) {
        Effect::NetListed
    } else {
        Effect::NetOther
    };
    let target = Target::Host(endpoint.clone());
    analysis.add(Finding::new(effect).on(target.clone()), scope);
    note_dangerous_port(analysis, &endpoint, scope);
    let reach = if endpoint.is_loopback() { Reach::Loopback(target) } else { Reach::Far(target) };
    analysis.observe(Fact::Host(endpoint));
    reach
}

pub(super) fn note_dangerous_port(analysis: &mut Analysis, endpoint: &Endpoint, scope: &Scope) {
    if let Some(service) = analysis.book().network().dangerous_service(endpoint) {
        let finding = Finding::new(Effect::System).on(Target::Host(endpoint.clone()));
        analysis.add(finding.because(Circumstance::DangerousPort.with(service)), scope);
    }
}

/// Notes `text`, which may or may not be an address.
pub(super) fn suspect(analysis: &mut Analysis, text: &str) {
    for endpoint in url::url_endpoints(text) {
        analysis.observe(Fact::PossibleHost(endpoint));
    }
}

/// Gathers the places that the words of one command reach.
pub(super) struct Requests {
    pub chosen_by: ChosenBy,
    pub reaches: Vec<Reach>,
}

impl Requests {
    fn contact(&mut self, analysis: &mut Analysis, endpoint: Endpoint, scope: &Scope) {
        self.reaches.push(contact(analysis, endpoint, self.chosen_by, scope));
    }

    /// False for a word that names no host of the host's: one on a device, an empty one, or an unread one.
    fn names_host(&mut self, word: &Word, scope: &Scope) -> bool {
        let after_scheme =
            url::split_scheme(&word.text).map_or(word.text.as_str(), |(_, rest)| rest.trim_start_matches('/'));
        let host = after_scheme.split('/').next().unwrap_or_default();
        if word.is_unread() && host.contains(['$', '`', '{', '…']) {
            self.reaches.push(Reach::Far(Target::Word(word.text.clone())));
            return false;
        }
        scope.side == Side::Host && !word.text.is_empty()
    }

    pub fn url(&mut self, analysis: &mut Analysis, word: &Word, scope: &Scope) {
        if !self.names_host(word, scope) {
            return;
        }
        let Some(urls) = url::expand_url(&word.text) else {
            return analysis.over_limit(format!("one URL in it stands for more than {} hosts", limits::EXPANSIONS));
        };
        for url in urls {
            let is_local_socket = url.starts_with("unix:") || url.contains(":///");
            if let Some(path) = url::file_path(&url).map(|path| word.part(&path)) {
                paths::touch(analysis, &path, Access::Read, Marks::NONE, scope);
                self.reaches.push(Reach::Path(path));
            } else if !is_local_socket || url.starts_with("http") {
                url::url_endpoints(&url).into_iter().for_each(|endpoint| self.contact(analysis, endpoint, scope));
            }
        }
    }

    /// A proxy on this machine does not keep a request on it, so only one elsewhere is reached.
    pub fn proxy(&mut self, analysis: &mut Analysis, word: &Word, scope: &Scope) {
        let mut of_proxy = Requests { chosen_by: self.chosen_by, reaches: Vec::new() };
        of_proxy.url(analysis, word, scope);
        self.reaches.extend(of_proxy.reaches.into_iter().filter(|reach| matches!(reach, Reach::Far(_))));
    }

    /// `[user@]host[:port]`, several with commas between, or a URL. A path is a local socket. `next` may be the port, as
    /// in `nc HOST PORT`.
    pub fn hosts(&mut self, analysis: &mut Analysis, word: &Word, next: Option<&Word>, scope: &Scope) {
        if url::split_scheme(&word.text).is_some() || url::file_path(&word.text).is_some() {
            return self.url(analysis, word, scope);
        } else if !self.names_host(word, scope) || word.text.starts_with(['/', '.']) {
            return;
        }
        let port = next.and_then(|next| next.text.parse().ok());
        for endpoint in word.text.split(',').filter_map(|host| Endpoint::parse(host.split(['/', ' ']).next()?)) {
            self.contact(analysis, Endpoint { port: endpoint.port.or(port), ..endpoint }, scope);
        }
    }

    /// curl's `HOST:PORT:ADDRESS[,ADDRESS]` and `HOST:PORT:HOST:PORT`: what follows the first port is contacted.
    pub fn replacement(&mut self, analysis: &mut Analysis, word: &Word, scope: &Scope) {
        let end_of_host = if word.text.starts_with('[') { "]:" } else { ":" };
        let after_host = word.text.split_once(end_of_host).map_or("", |(_, rest)| rest);
        let (Some((port, places)), false) = (after_host.split_once(':'), word.is_unread()) else { return };
        for place in places.split(',') {
            let is_only_a_port = place.starts_with(':') && !place.starts_with("::");
            let host = if is_only_a_port { "localhost" } else { "" };
            if let Some(endpoint) = Endpoint::parse(&format!("{host}{place}")) {
                self.contact(analysis, Endpoint { port: endpoint.port.or(port.parse().ok()), ..endpoint }, scope);
            }
        }
    }

    /// Whether `word` is `host:path` or a URL, and so not a local path.
    pub fn location(&mut self, analysis: &mut Analysis, word: &Word, scope: &Scope) -> bool {
        if url::split_scheme(&word.text).is_some() {
            self.url(analysis, word, scope);
        } else if let Some(endpoint) = url::scp_endpoint(&word.text) {
            self.reaches.push(contact(analysis, endpoint, ChosenBy::Command, scope));
        } else {
            return false;
        }
        true
    }
}
