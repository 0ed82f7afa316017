//! Folds one layer's keys into the policy so far, leaving out what that layer may not loosen.

use std::ops::Range;

use bytesize::ByteSize;
use shimgate_engine::path::{self, Files};
use shimgate_engine::policy::{ConfinePolicy, Handling, HostRule, Hosts, Limit, Place, Policy, ShellMode, UndoPolicy};
use shimgate_engine::{Layer, pattern, split, text};

use crate::catalog::Draft;
use crate::policy::layer::{Confine, LayerSource, Size, Texts, Undo};
use crate::policy::{LayerFile, Origin, fill_places};
use crate::source::{At, Error, unknown};

pub(crate) struct Stack<'w> {
    pub policy: Policy,
    pub hosts: Hosts,
    pub confine: ConfinePolicy,
    pub handling: Handling,
    pub undo: UndoPolicy,
    /// Keys that base has set to their strict value, which later layers then cannot loosen.
    pub fixed_by_base: Vec<&'static str>,
    pub tools: Draft,
    pub files: Files<'w>,
    pub origins: Vec<Origin>,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Tightens,
    Loosens,
}

/// A `*` takes slashes too, so it stands for `**/`.
fn wildcard_path(path: &str) -> String {
    path::lexical(&path.replace("/**/", "/*"))
}

impl Stack<'_> {
    /// Notes where a value comes from, and says whether it counts.
    fn admit(&mut self, file: &LayerFile, key: &'static str, value: &str, span: &Range<usize>, way: Way) -> bool {
        let ignored = way == Way::Loosens && (!file.trusted || self.fixed_by_base.contains(&key));
        if way == Way::Tightens && file.layer == Layer::Base {
            self.fixed_by_base.push(key);
        }
        self.origins.push(Origin {
            key: key.into(),
            value: value.into(),
            conditions: Vec::new(),
            layer: file.layer,
            place: file.source.place(span),
            ignored,
            warning: None,
        });
        !ignored
    }

    /// The values of a list that count, each read by `parse`.
    fn list<T>(
        &mut self,
        file: &LayerFile,
        key: &'static str,
        texts: &Texts,
        way: Way,
        parse: impl Fn(&Self, &str) -> Result<T, String>,
    ) -> Result<Vec<T>, Error> {
        let mut values = Vec::new();
        for text in texts.value.iter() {
            let value = parse(self, text.trim()).map_err(|message| file.source.error(&texts.span, message))?;
            values.extend(self.admit(file, key, text, &texts.span, way).then_some(value));
        }
        Ok(values)
    }

    fn path(&self, text: &str) -> Result<String, String> {
        let path = fill_places(text, &self.policy.places);
        if path.is_empty() || path.starts_with(['~', '$', '{', '%']) || path.contains('\\') {
            return Err(format!(
                "`{text}` is not a path: write it with `/`, starting from `/`, `~`, `{{workspace}}` or the workspace"
            ));
        }
        Ok(self.files.real(&if path.starts_with('/') {
            path
        } else {
            format!("{}/{path}", self.policy.places.workspace)
        }))
    }

    fn directory(&self, text: &str) -> Result<String, String> {
        let whole =
            text.strip_suffix('*').and_then(|rest| rest.trim_end_matches('*').strip_suffix('/')).unwrap_or(text);
        if pattern::is_literal(whole) {
            self.path(whole)
        } else {
            Err(format!("`{text}`: only `blocked` takes wildcards; name a directory"))
        }
    }

    pub fn apply(&mut self, file: &LayerFile, source: &mut LayerSource) -> Result<(), Error> {
        let layer = file.layer;
        let plain = |_: &Self, text: &str| Ok(text.to_owned());
        let writable = self.list(file, "paths.write", &source.paths.write, Way::Loosens, Self::directory)?;
        if let Some(read) = &source.paths.read {
            let readable = self.list(file, "paths.read", read, Way::Tightens, Self::directory)?;
            self.policy.places.jails.push((layer, [readable, writable.clone()].concat()));
        }
        self.policy.places.roots.extend(writable.into_iter().map(|root| (root, Place::Workspace)));
        let blocked = self.list(file, "paths.blocked", &source.paths.blocked, Way::Tightens, Self::path)?;
        self.policy.places.blocked.extend(blocked.iter().map(|path| (wildcard_path(path), layer)));

        let branches = self.list(file, "git.protected", &source.git.protected, Way::Tightens, plain)?;
        self.policy.places.protected_branches.extend(branches);

        let listed =
            self.list(file, "network.allow", &source.network.allow, Way::Loosens, |_, text| HostRule::parse(text))?;
        self.hosts.listed.extend(listed);
        let denied =
            self.list(file, "network.deny", &source.network.deny, Way::Tightens, |_, text| HostRule::parse(text))?;
        self.hosts.denied.extend(denied.into_iter().map(|rule| (rule, layer)));

        if let Some(allowed) = &source.tools.allow {
            let tools = self.list(file, "tools.allow", allowed, Way::Tightens, plain)?;
            self.policy.allowlists.push((layer, tools));
        }
        let mut entries = std::mem::take(&mut source.catalog);
        entries.retain(|name, entry| self.admit(file, "catalog", name, &entry.span, Way::Loosens));
        self.tools.add(&file.source, entries)?;

        if let Some(observe) = &source.observe
            && self.admit(
                file,
                "observe",
                &observe.value.to_string(),
                &observe.span,
                if observe.value { Way::Loosens } else { Way::Tightens },
            )
        {
            self.policy.observe = observe.value.then_some(self.policy.observe.unwrap_or(layer));
        }
        if let Some(page) = &source.windows.code_page {
            if ![932, 936, 950].contains(&page.value) {
                return Err(file.source.error(&page.span, "only the code pages 932, 936 and 950 need naming"));
            }
            let way = if self.policy.code_page.is_none() { Way::Tightens } else { Way::Loosens };
            if self.admit(file, "windows.code_page", &page.value.to_string(), &page.span, way) {
                self.policy.code_page = Some(page.value);
            }
        }
        self.apply_handling(file, source)?;
        self.apply_confine(file, &source.confine)?;
        self.apply_undo(file, &source.undo)?;
        self.apply_device(file, source)?;
        self.apply_environment(file, source)
    }

    /// Paths that are opened up, with a warning for each that is likely not what was meant.
    fn stores(&mut self, file: &LayerFile, key: &'static str, texts: &Texts) -> Result<Vec<String>, Error> {
        let first = self.origins.len();
        let paths = self.list(file, key, texts, Way::Loosens, Self::directory)?;
        for (origin, path) in self.origins[first..].iter_mut().zip(&paths) {
            if path::is_within(&self.policy.places.home, path) {
                origin.warning = Some("this holds the whole home, and so opens every store of secrets".into());
            } else if !self.files.exists(path) {
                origin.warning = Some(format!("there is no {path}; a path in the home starts with `~/`"));
            }
        }
        Ok(paths)
    }

    fn apply_confine(&mut self, file: &LayerFile, source: &Confine) -> Result<(), Error> {
        let way = |is_on| if is_on { Way::Tightens } else { Way::Loosens };
        self.confine.network =
            self.single(file, "confine.network", &source.network, way).unwrap_or(self.confine.network);
        self.confine.secrets =
            self.single(file, "confine.secrets", &source.secrets, way).unwrap_or(self.confine.secrets);
        let readable = self.stores(file, "confine.readable", &source.readable)?;
        self.confine.readable.extend(readable);
        for (tool, paths) in &source.lend {
            let tool = match tool.contains('/') {
                true => self.path(tool).map_err(|message| file.source.error(&paths.span, message))?,
                false => tool.clone(),
            };
            let lent = self.stores(file, "confine.lend", paths)?;
            self.confine.lent.extend(lent.into_iter().map(|path| (tool.clone(), path)));
        }
        Ok(())
    }

    /// Keeping less loses work, and keeping more fills a disk, so each of these needs trust.
    fn apply_undo(&mut self, file: &LayerFile, source: &Undo) -> Result<(), Error> {
        let way = |is_on| if is_on && file.trusted { Way::Tightens } else { Way::Loosens };
        self.undo.is_enabled = self.single(file, "undo.enabled", &source.enabled, way).unwrap_or(self.undo.is_enabled);
        if let Some(At { value: 0, span }) = &source.days {
            return Err(file.source.error(span, "a backup is kept for at least 1 day; `enabled = false` keeps none"));
        }
        self.undo.days = self.single(file, "undo.days", &source.days, |_| Way::Loosens).unwrap_or(self.undo.days);
        self.undo.max_size = self.size(file, "undo.max_size", &source.max_size)?.unwrap_or(self.undo.max_size);
        self.undo.max_file = self.size(file, "undo.max_file", &source.max_file)?.unwrap_or(self.undo.max_file);
        let excluded = self.list(file, "undo.exclude", &source.exclude, Way::Loosens, Self::path)?;
        self.undo.excluded.extend(excluded.iter().map(|path| wildcard_path(path)));
        Ok(())
    }

    fn size(&mut self, file: &LayerFile, key: &'static str, size: &Option<At<Size>>) -> Result<Option<u64>, Error> {
        let Some(At { value, span }) = size else { return Ok(None) };
        let bytes = match value {
            Size::Bytes(bytes) => ByteSize(*bytes),
            Size::Text(text) => text
                .trim()
                .parse()
                .map_err(|_| file.source.error(span, format!("`{text}` is not a size such as `500 MB`")))?,
        };
        Ok(self.admit(file, key, &bytes.to_string(), span, Way::Loosens).then_some(bytes.as_u64()))
    }

    fn apply_device(&mut self, file: &LayerFile, source: &LayerSource) -> Result<(), Error> {
        if let Some(shell) = &source.device.shell {
            let wrong = || file.source.error(&shell.span, unknown("mode", &shell.value, ShellMode::NAMES));
            let mode = ShellMode::from_name(&shell.value.trim().to_lowercase()).ok_or_else(wrong)?;
            let tightens = mode == ShellMode::Literal && self.policy.device.shell != ShellMode::Quote;
            if self.admit(
                file,
                "device.shell",
                mode.name(),
                &shell.span,
                if tightens { Way::Tightens } else { Way::Loosens },
            ) {
                self.policy.device.shell = mode;
            }
        }
        for fragment in source.device.fragments.value.iter() {
            if self.admit(file, "device.fragments", fragment, &source.device.fragments.span, Way::Loosens) {
                self.policy.device.fragments.push(fragment.clone());
            }
        }
        Ok(())
    }

    fn apply_environment(&mut self, file: &LayerFile, source: &LayerSource) -> Result<(), Error> {
        if let Some(mode) = &source.environment.mode {
            let scrubs = match mode.value.trim().to_lowercase().as_str() {
                "scrub" => true,
                "inherit" => false,
                _ => return Err(file.source.error(&mode.span, unknown("mode", &mode.value, &["inherit", "scrub"]))),
            };
            // Dropping a variable changes what a command does, so even that needs trust.
            if self.admit(
                file,
                "environment.mode",
                &mode.value,
                &mode.span,
                if scrubs && file.trusted { Way::Tightens } else { Way::Loosens },
            ) {
                self.policy.environment.scrubs = scrubs;
            }
        }
        let kept =
            self.list(file, "environment.keep", &source.environment.keep, Way::Loosens, |_, text| Ok(text.to_owned()))?;
        self.policy.environment.keep.extend(kept.iter().flat_map(|name| [" ", name]));
        for (name, value) in &source.environment.set {
            if name.is_empty() || name == "PATH" || name.contains(['=', '\0']) || value.value.contains('\0') {
                return Err(file.source.error(&value.span, format!("policy cannot set the variable `{name}`")));
            }
            if self.admit(file, "environment.set", name, &value.span, Way::Loosens) {
                self.policy.environment.set.push((name.clone(), value.value.clone()));
            }
        }
        Ok(())
    }

    /// The value, if there is one and it counts.
    fn single<T: Copy + ToString>(
        &mut self,
        file: &LayerFile,
        key: &'static str,
        value: &Option<At<T>>,
        way: impl Fn(T) -> Way,
    ) -> Option<T> {
        let At { value, span } = value.as_ref()?;
        self.admit(file, key, &value.to_string(), span, way(*value)).then_some(*value)
    }

    fn apply_handling(&mut self, file: &LayerFile, source: &LayerSource) -> Result<(), Error> {
        let loosens_if = |loosens: bool| if loosens { Way::Loosens } else { Way::Tightens };
        let audit = &source.audit;
        let approval = &source.approval;
        let limits = &source.limits;
        let fsync = self.single(file, "audit.fsync", &audit.fsync, |is_on| loosens_if(!is_on));
        self.handling.fsync = fsync.unwrap_or(self.handling.fsync);
        let rotate_at = self.single(file, "audit.rotate_at", &audit.rotate_at, |_| Way::Loosens);
        self.handling.rotate_at = rotate_at.or(self.handling.rotate_at);

        let wait = self.single(file, "approval.wait", &approval.wait, |_| Way::Loosens);
        self.handling.wait = wait.or(self.handling.wait);
        let elicit = self.single(file, "approval.elicit", &approval.elicit, loosens_if);
        self.handling.elicit = elicit.unwrap_or(self.handling.elicit);
        let in_agent = self.single(file, "approval.in_agent", &approval.in_agent, loosens_if);
        self.handling.in_agent = in_agent.unwrap_or(self.handling.in_agent);
        let desktop = self.single(file, "approval.desktop", &approval.desktop, loosens_if);
        self.handling.desktop = desktop.unwrap_or(self.handling.desktop);
        if let Some(notify) = &approval.notify {
            let words = match &notify.value[..] {
                [line] => split(line).map_err(|problem| file.source.error(&notify.span, problem))?,
                words => words.to_vec(),
            };
            if self.admit(file, "approval.notify", &text::quote_all(&words), &notify.span, Way::Loosens) {
                self.handling.notify = words.iter().map(|word| fill_places(word, &self.policy.places)).collect();
            }
        }

        if let Some(operators) = &source.exec.operators {
            let is_literal = match operators.value.trim().to_lowercase().as_str() {
                "literal" => true,
                "deny" => false,
                other => return Err(file.source.error(&operators.span, unknown("mode", other, &["deny", "literal"]))),
            };
            if self.admit(file, "exec.operators", &operators.value, &operators.span, loosens_if(is_literal)) {
                self.handling.literal_operators = is_literal;
            }
        }
        if let Some(At { value: 0, span }) = &limits.timeout {
            return Err(file.source.error(span, "a time limit is at least 1 second; leave it out to have none"));
        }
        // Cutting a command short changes what it does, so even that needs trust.
        let seconds = self.single(file, "limits.timeout", &limits.timeout, |_| loosens_if(!file.trusted));
        let bytes = self.single(file, "limits.max_output", &limits.max_output, |_| loosens_if(!file.trusted));
        if seconds.is_some() || bytes.is_some() {
            let tools = limits.tools.as_ref().map_or(vec!["*".into()], |tools| tools.value.to_vec());
            self.handling.limits.push(Limit { tools, seconds, bytes });
        }
        Ok(())
    }
}
