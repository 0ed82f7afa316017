//! A held `open`. Landlock hides the stores of secrets from the whole tree, so a tool that may read one is handed the file.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::libc::{O_CLOEXEC, O_NOFOLLOW, O_NONBLOCK};
use shimgate_engine::path::{self, is_within};
use shimgate_engine::policy::Place;
use shimgate_engine::text::{printable, quote};
use shimgate_gate::event::Event;
use shimgate_gate::sys::seccomp::Response;
use shimgate_gate::{Machine, Stop, to_path};

use super::{Asker, HeldAccess};
use crate::linux::supervisor::locked;

const SSH_AGENT: &str = "ssh-agent";

/// Whether the ssh-agent at `socket` holds a key.
fn holds_keys(socket: &str) -> std::io::Result<bool> {
    const LIST_KEYS: [u8; 5] = [0, 0, 0, 1, 11];
    let mut agent = UnixStream::connect(to_path(socket))?;
    agent.set_read_timeout(Some(Duration::from_secs(1)))?;
    agent.write_all(&LIST_KEYS)?;
    // The answer starts with its length, its type and the number of keys.
    let mut start = [0; 9];
    agent.read_exact(&mut start)?;
    Ok(start[5..] != [0; 4])
}

impl HeldAccess<'_> {
    /// Gives nothing if the caller has got the file.
    pub(super) fn open(&self, path: u64, flags: i32) -> Option<Response> {
        let file = self.target.memory.string(path).ok().and_then(|path| self.file_for(&path));
        let listener = &self.context.supervisor.listener;
        match file.map(|file| listener.return_descriptor(self.notice, file.as_fd(), flags & O_CLOEXEC != 0)) {
            Some(Ok(())) => None,
            _ => Some(Response::Continue),
        }
    }

    fn file_for(&self, path: &str) -> Option<File> {
        let secrets = self.context.reach.guard.secrets.as_ref()?;
        let named = path::lexical(&path::join(if path.starts_with('/') { "" } else { self.target.cwd()? }, path));
        if !secrets.named.iter().chain(&secrets.hidden).any(|store| is_within(&named, store)) {
            return self.beside_a_store(&named);
        }
        let real = self.real_path(path).ok()?;
        let store = secrets.hidden.iter().find(|store| is_within(&real, store))?;
        if secrets.public.iter().any(|public| is_within(&real, public)) || self.is_blocked(&real) {
            return None;
        }
        let file = open_plain(&real)?;
        let asker = self.asker();
        let is_allowed = self.may_read(&asker, &real);
        self.record(&asker, store, is_allowed).then_some(file)
    }

    /// Landlock's rules are for the files that were there at the start. So one beside a store, such as `~/.gitconfig`,
    /// becomes unreadable when it is saved anew from outside the run.
    fn beside_a_store(&self, path: &str) -> Option<File> {
        let guard = &self.context.reach.guard;
        let (directory, name) = path.rsplit_once('/')?;
        let is_beside = directory == self.context.book.policy.places.home
            && !guard.unreadable.iter().any(|hidden| path.starts_with(hidden.as_str()))
            && guard.charter.is_settings_file(name)
            && !self.is_blocked(path);
        if is_beside {
            open_plain(path).filter(|file| file.metadata().is_ok_and(|file| file.nlink() == 1))
        } else {
            None
        }
    }

    fn is_blocked(&self, path: &str) -> bool {
        let places = &self.context.book.policy.places;
        let is_matched =
            |pattern: &str| path::ancestors(path).any(|above| shimgate_engine::pattern::matches(pattern, above));
        places.blocked.iter().any(|(pattern, _)| is_matched(pattern))
            || places.keys.iter().any(|key| is_within(path, key))
    }

    fn may_read(&self, asker: &Asker, path: &str) -> bool {
        let reach = self.context.reach;
        let charter = &reach.guard.charter;
        let rights = asker.rights();
        rights.names(path)
            || rights.is_agent && locked(&reach.tool_uses).iter().any(|used| used.names(path))
            || rights.doubt.is_none() && charter.owns(&Machine, rights, path) && self.runs_installed_program(asker)
    }

    /// A tool that is a script has had its interpreter found on PATH, which anyone can change.
    pub(super) fn runs_installed_program(&self, asker: &Asker) -> bool {
        let places = &self.context.book.policy.places;
        let is_installed = |program: String| !matches!(places.of(&program), Place::Workspace | Place::Temp);
        asker.rights().is_approved || self.target.link("exe").is_some_and(is_installed)
    }

    /// Gives `is_allowed`, unless there can be no record.
    fn record(&self, asker: &Asker, store: &str, is_allowed: bool) -> bool {
        let context = self.context;
        let noted = format!("{is_allowed} {store}");
        if asker.has_noted(&noted) || !is_allowed && self.does_without(asker) {
            return is_allowed;
        }
        let rule = if is_allowed { "own-store" } else { "confine.secrets" };
        if let Err(error) = context.backend.record(&Event::Secret(asker.event(context, store, is_allowed, rule)), false)
        {
            asker.tell(context, &Stop::failure(error).text());
            return false;
        }
        asker.note(noted);
        if !is_allowed {
            asker.tell(context, &self.explanation(asker, store));
        }
        is_allowed
    }

    /// ssh tries each key's file first, and then signs through the agent.
    fn does_without(&self, asker: &Asker) -> bool {
        let charter = &self.context.reach.guard.charter;
        let agent = || charter.configuration().variable("SSH_AUTH_SOCK");
        charter.has_use_for(asker.rights(), SSH_AGENT)
            && agent().is_some_and(|socket| holds_keys(&socket).unwrap_or(false))
    }

    fn explanation(&self, asker: &Asker, store: &str) -> String {
        let charter = &self.context.reach.guard.charter;
        let rights = asker.rights();
        let home = &self.context.book.policy.places.home;
        let shown = store.strip_prefix(home.as_str()).map_or(store.to_owned(), |rest| format!("~{rest}"));
        let program = rights.argv.first().map_or("", String::as_str);
        let tool = quote(path::name(program));
        let is_own = charter.owns(&Machine, rights, store);
        let (why, instead) = match &rights.doubt {
            _ if charter.has_use_for(rights, SSH_AGENT) && !is_own => (
                "keys are only used through ssh-agent, and the run has none that holds a key".to_owned(),
                "ask the user to run `eval \"$(ssh-agent)\"; ssh-add`, and to start the run from that shell".to_owned(),
            ),
            Some(doubt) if is_own => (format!("the tool may read it, but {doubt}"), doubt.remedy().to_owned()),
            _ => (
                "under --confine-secrets, only the tool that a store belongs to may read it".to_owned(),
                "if it is needed, ask the user to name it in the policy's `confine.lend` or `confine.readable`"
                    .to_owned(),
            ),
        };
        format!("shimgate: {} is hidden from {tool}\n  why:      {why}\n  instead:  {instead}\n", printable(&shown))
    }
}

/// Opens a regular file, and nothing that could keep the supervisor waiting.
fn open_plain(path: &str) -> Option<File> {
    let file = File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(to_path(path)).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}
