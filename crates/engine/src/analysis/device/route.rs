//! From the words of `adb shell`, `adb exec-out`, `adb raw` or `hdc shell` to the string that the device evaluates.

use shimgate_device_shell::{Command, Fragment, Joined, Route};

use super::statement::is_bare_shell;
use super::{guard, subcommand};
use crate::analysis::{Analysis, Invoked, Scope, command, script};
use crate::model::{Circumstance, DeviceCommand, Effect, Entrance, Fact, Finding, Hazard, Rewrite, Word, word};
use crate::path::is_listed;
use crate::policy::ShellMode;
use crate::syntax::shell::{self, Dialect, Error, Script};
use crate::text;

/// The longest command that `adb shell -x` carries.
const OLD_PROTOCOL_LIMIT: usize = 4090;

/// A tunnel to this leads round the adb server.
const DAEMONS_OWN_SOCKET: &str = "tcp:5555";

/// A command on its way from a client to a device's shell.
struct Sent<'s> {
    client: Invoked<'s>,
    route: Route,
    words: Vec<String>,
    /// The gate has quoted the words.
    is_quoted: bool,
    /// The scope in which it starts on the device.
    scope: Scope,
}

/// Analyses `words`, the end of the client's command.
pub(in crate::analysis) fn run(analysis: &mut Analysis, client: Invoked, words: &[Word]) {
    if !words.iter().all(Word::is_literal) {
        // The client has not started yet. It will meet the gate with its real words.
        return analysis.note_unread();
    } else if subcommand(client.parsed) == "raw" {
        return run_service(analysis, client, &word::join(words).text);
    }
    let mut scope = client.scope.on_device();
    let (route, words) = match (client.parsed.tool(), subcommand(client.parsed), words) {
        ("hdc", _, [option, bundle, words @ ..]) if option.text == "-b" => {
            super::require_safe(analysis, bundle);
            scope.dir = None;
            scope.package = Some(bundle.clone());
            (Route::HdcBundle, words)
        }
        ("hdc", ..) => (Route::HdcShell, words),
        (_, "exec-out" | "exec-in", _) => (Route::AdbExec, words),
        _ => (Route::AdbShell, words),
    };
    let is_outermost = client.scope.depth == 1;
    if is_outermost && !words.is_empty() {
        analysis.describe_device_command(DeviceCommand { route, start: client.words.len() - words.len() });
    }
    // The adb gate is given the string that the words have already become.
    let is_quoted = analysis.book().policy.device.shell == ShellMode::Quote && analysis.entrance() != Entrance::Adb;
    let mut sent =
        Sent { client, route, words: words.iter().map(|word| word.text.clone()).collect(), is_quoted, scope };
    if is_quoted && !words.is_empty() {
        match sent.quoted(analysis, |_| false) {
            Ok(quoted) => sent.words = quoted,
            Err(error) => analysis.hazard(Hazard::UnquotableWord, error.to_string(), "", ""),
        }
        if is_outermost {
            analysis.rewrite(Rewrite { count: words.len(), words: sent.words.clone() });
        }
    }
    sent.analyse(analysis);
}

/// A service of the device's daemon, which may be a shell.
pub(super) fn run_service(analysis: &mut Analysis, client: Invoked, service: &str) {
    let scope = client.scope.on_device();
    if is_listed(&analysis.book().device_paths().sockets, service) && service != DAEMONS_OWN_SOCKET {
        return analysis.add(Finding::new(Effect::DeviceUse), &scope);
    }
    analysis.unreadable(service, Circumstance::RawService, &scope);
    if let Some((name, script)) = service.split_once(':')
        && matches!(name.split(',').next(), Some("shell" | "exec"))
    {
        Sent { client, route: Route::AdbShell, words: vec![script.to_owned()], is_quoted: false, scope }
            .analyse(analysis);
    }
}

/// Analyses a command whose words reach the device intact, as those of `adb abb` and `adb logcat` do.
pub(in crate::analysis) fn run_directly(analysis: &mut Analysis, words: &[Word], host: &Scope) {
    if let Some(view) = analysis.device_view() {
        view.commands.push(words.iter().map(|word| word.text.clone()).collect());
    }
    if words.iter().all(Word::is_literal) {
        command::analyse(analysis, words, &host.on_device());
    }
}

/// The words that are syntax: the policy's, and those of known clients.
fn fragments<'a>(analysis: &Analysis<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let book = analysis.book();
    book.policy.device.fragments.iter().chain(&book.device_paths().fragments).map(String::as_str)
}

impl Sent<'_> {
    fn analyse(&self, analysis: &mut Analysis) {
        let joined = self.route.join(&self.words);
        let string = String::from_utf8_lossy(&joined.string);
        let view = analysis.device_view().get_or_insert_default();
        view.string.extend([if view.string.is_empty() { "" } else { "\n" }, &string]);

        if let Some(message) = self.excess(analysis) {
            return analysis.over_limit(message);
        } else if self.scope.meets_adb_gate && is_bare_shell(analysis.book(), &string) {
            // The adb gate judges what the shell is then given.
            analysis.note_unread();
            return analysis.add(Finding::new(Effect::DeviceRead), &self.scope);
        } else if self.words.is_empty() || string.is_empty() && self.route.string_limit().is_some() {
            return analysis.unreadable("", Circumstance::InteractiveShell, &self.scope);
        } else if string.trim_start().starts_with(['-', '+']) {
            return analysis.unreadable(&self.words[0], Circumstance::ShellOption, &self.scope);
        }
        self.analyse_script(analysis, &joined, &shell::read(&string, Dialect::Mksh));

        // Which daemon the device runs cannot be seen from here, so what an old one would run has to pass too.
        let Some(old) = self.route.join_for_old_daemon(&self.words).filter(|old| old.string != joined.string) else {
            return;
        };
        let old_script = shell::read(&String::from_utf8_lossy(&old.string), Dialect::Mksh);
        if old_script.error.is_none() {
            let shown = analysis.device_view().clone();
            self.analyse_script(analysis, &old, &old_script);
            *analysis.device_view() = shown;
        }
    }

    /// Says so if the command is more than its route carries.
    fn excess(&self, analysis: &Analysis) -> Option<String> {
        // The limits count bytes, and the guard compares offsets in text. Joining only looks at ASCII, so both agree.
        let bytes = Vec::from_iter(self.words.iter().map(|word| text::to_bytes(word)));
        let length = self.route.join(&bytes).string.len();
        if let Some(limit) = self.string_limit(analysis).filter(|&limit| length > limit) {
            return Some(format!(
                "its command for the device is {length} bytes long, and the protocol carries {limit}"
            ));
        }
        let limit = self.route.spaced_word_limit()?;
        let is_dropped = bytes.iter().any(|word| word.len() > limit && word.contains(&b' '));
        is_dropped.then(|| format!("hdc silently drops a word of more than {limit} bytes that holds a space"))
    }

    fn string_limit(&self, analysis: &Analysis) -> Option<usize> {
        if self.route != Route::AdbShell {
            return self.route.string_limit();
        } else if self.client.parsed.has(1, "-x") {
            return Some(OLD_PROTOCOL_LIMIT);
        }
        let for_term = analysis.variable("TERM", self.client.scope).map_or(0, |term| ",TERM=".len() + term.text.len());
        Some(self.route.string_limit()?.saturating_sub(for_term))
    }

    /// Notes shell syntax that the caller did not plainly mean, and then reads the script.
    fn analyse_script(&self, analysis: &mut Analysis, joined: &Joined, script: &Script) {
        let fragments = &Vec::from_iter(fragments(analysis));
        let unguarded =
            if self.is_quoted { None } else { guard::first_unguarded(&self.words, joined, script, fragments) };
        if let Some((word, problem)) = unguarded {
            let message = format!(
                "the device's shell would not take this word as it is: {problem}. If that is meant, `device.fragments` can list it"
            );
            let corrected = self.corrected(analysis).unwrap_or_default();
            analysis.hazard(Hazard::UnguardedWord, message, word, &corrected);
        } else if let Some(error @ (Error::Unclosed(_) | Error::Unexpected(_))) = &script.error {
            analysis.hazard(
                Hazard::ShellSyntax,
                format!("the device's shell cannot read this command: {error}"),
                "",
                "",
            );
        } else if !guard::is_literal(script) {
            analysis.observe(Fact::CompoundDeviceCommand);
        }
        let earlier = analysis.device_state().earlier_statements;
        script::analyse_parsed(analysis, earlier, script, &self.scope);
    }

    /// The client's whole command, with each word quoted that is not just an operator.
    fn corrected(&self, analysis: &Analysis) -> Option<String> {
        let before = &self.client.words[..self.client.words.len() - self.words.len()];
        let quoted = self.quoted(analysis, guard::is_plain_syntax).ok()?;
        Some(text::quote_all(&Vec::from_iter(before.iter().map(|word| word.text.clone()).chain(quoted))))
    }

    /// The words, quoted for the route. Policy's fragments stay syntax, and so does any word that `is_syntax`.
    fn quoted(
        &self,
        analysis: &Analysis,
        is_syntax: fn(&str) -> bool,
    ) -> Result<Vec<String>, shimgate_device_shell::Error> {
        let mut command = Command::new(text::to_bytes(&self.words[0]));
        for word in &self.words[1..] {
            let fragments = fragments(analysis);
            command =
                match Fragment::declared(word.as_bytes(), fragments.chain(is_syntax(word).then_some(word.as_str()))) {
                    Some(fragment) => command.fragment(fragment),
                    None => command.word(text::to_bytes(word)),
                };
        }
        Ok(command.argv(self.route)?.bytes().iter().map(|word| text::from_bytes(word)).collect())
    }
}
