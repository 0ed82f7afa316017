//! Making gates on disk.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use serde::{Deserialize, Serialize};
use shimgate_audit::{Lock, Log, private};
use shimgate_compile::{Agent, Compiled, Setting};
use shimgate_engine::table::Table;
use shimgate_gate::{Gate, Habits, LogPlace, Machine, Settings, layout, snapshot, to_path, to_text};

use super::{account_name, links, sdk, shim, short_hash, unused};
use crate::disk::files;
use crate::hooks::attach;
use crate::spec::{GateSpec, SPEC_FILE, untrusted_warning};
use crate::{BUILD, BUILTIN};

/// It holds a [`Made`], and its time is when the gate was last brought up to date.
const MADE_FILE: &str = "made.json";
/// A policy also rests on links and accounts, which no fingerprint holds. So it is compiled again after this long.
const RECENT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Made {
    from: u64,
    warning: Option<String>,
}

/// A gate that has just been made or brought up to date.
pub struct Opened {
    pub gate: Gate,
    /// The operator should be told this, if part of the policy does not count yet.
    pub warning: Option<String>,
}

impl GateSpec {
    /// The directory is the same for the same workspace, options and real PATH, since `configure` and CMake remember where tools were.
    fn shared_dir(&self) -> Result<PathBuf> {
        Ok(to_path(&self.policy_spec.homes.gates()).join(short_hash(&serde_json::to_vec(self)?)))
    }

    /// Makes the gate, or brings it up to date. A policy that does not compile changes nothing.
    pub fn install(&mut self, dir: &Path) -> Result<Compiled> {
        let dir = &files::real(dir)?;
        let bin = dir.join(layout::BIN);
        self.real_path.retain(|directory| to_path(directory).canonicalize().ok().as_ref() != Some(&bin));
        let setting = self.policy_spec.setting_now(Some(&to_text(dir)))?;
        let fingerprint = fingerprint(&setting);
        let compiled = shimgate_compile::compile(BUILTIN, &setting, &Machine)?;
        let agent = self.policy_spec.agent()?;
        let settings = self.settings(dir, &compiled, agent.as_ref());
        if settings.server.is_none() {
            prepare_log(&settings.log)?;
        }

        unused::keep(dir)?;
        files::make_private(&bin)?;
        // Two runs may make the same gate at once.
        let _lock = Lock::patiently(File::open(dir)?).with_context(|| format!("cannot lock {}", dir.display()))?;
        let shim = shim::stage(dir, &self.policy_spec.homes)?;
        let snapshot = stage_snapshot(dir, &settings, Table(&compiled.table))?;
        let spec = serde_json::to_vec_pretty(self)?;
        let has_mode = dir.join(SPEC_FILE).metadata().is_ok_and(|old| old.mode() & 0o7777 == snapshot::MODE);
        if !has_mode || !fs::read(dir.join(SPEC_FILE)).is_ok_and(|old| old == spec) {
            files::replace(&dir.join(SPEC_FILE), &spec, snapshot::MODE)?;
        }
        if let Some(snapshot) = snapshot {
            files::commit(snapshot, &dir.join(layout::SNAPSHOT))?;
        }
        if let Some(shim) = shim {
            files::commit(shim, &dir.join(layout::SHIM))?;
        }

        if agent.is_some() {
            attach::link(dir)?;
        }
        links::update(self, dir, links::Stale::Remove)?;
        sdk::mirror(self.android_sdk.as_deref(), dir)?;
        let made = Made { from: fingerprint, warning: untrusted_warning(&compiled) };
        files::replace(&dir.join(MADE_FILE), &serde_json::to_vec(&made)?, snapshot::MODE)?;
        Ok(compiled)
    }

    fn settings(&self, dir: &Path, compiled: &Compiled, agent: Option<&Agent>) -> Settings {
        let uid = Uid::current().as_raw();
        Settings {
            dir: to_text(dir),
            real_path: self.real_path.clone(),
            pinned: self.android_sdk.as_deref().map(sdk::gated_tools).unwrap_or_default(),
            log: LogPlace {
                path: self.policy_spec.log.clone(),
                key: self.policy_spec.key.clone(),
                rotate_at: compiled.handling.rotate_at.unwrap_or(Log::DEFAULT_ROTATE_AT),
                fsync: compiled.handling.fsync,
            },
            approvals: self.policy_spec.homes.approvals(),
            server: self.policy_spec.server.clone(),
            handling: compiled.handling.clone(),
            asks_here: self.asks_here,
            is_supervised: self.is_supervised,
            agent: agent.map(|agent| Habits {
                wrapper: agent.wrapper.clone(),
                patience: agent.patience,
                freezes: agent.freezes,
            }),
            owner: (uid, account_name(uid)),
        }
    }

    /// Opens the shared gate without making it again, if it has just been made from the same policy files. That is for a
    /// hook, which comes often, and needs no links.
    pub fn open_recent(&mut self) -> Result<Opened> {
        let dir = files::real(&self.shared_dir()?)?;
        let file = dir.join(MADE_FILE);
        let age = file.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age < RECENT)
            && let Some(made) = fs::read(file).ok().and_then(|bytes| serde_json::from_slice::<Made>(&bytes).ok())
            && made.from == fingerprint(&self.policy_spec.setting_now(Some(&to_text(&dir)))?)
            && let Ok(gate) = Gate::open(&dir, BUILD)
        {
            return Ok(Opened { gate, warning: made.warning });
        }
        self.open_shared()
    }

    /// Makes the gate that every run with this spec shares, and opens it.
    pub fn open_shared(&mut self) -> Result<Opened> {
        let dir = files::real(&self.shared_dir()?)?;
        let compiled = self.install(&dir)?;
        Ok(Opened { gate: Gate::open(&dir, BUILD)?, warning: untrusted_warning(&compiled) })
    }
}

fn fingerprint(setting: &Setting) -> u64 {
    let mut hasher = DefaultHasher::new();
    setting.hash(&mut hasher);
    hasher.finish()
}

/// Finds out now, not at the agent's first command, if the log or its key cannot be used.
pub fn prepare_log(place: &LogPlace) -> Result<()> {
    let log = place.open()?.path;
    let usable = log.parent().map_or(Ok(()), files::make_private).and_then(|()| {
        ensure!(!log.metadata().is_ok_and(|metadata| !metadata.is_file()), "it is not a regular file");
        Ok(private::open(File::options().append(true), &log)?)
    });
    usable.map(drop).with_context(|| format!("cannot write the audit log {}", log.display()))
}

/// A new snapshot, unless the gate has that one already.
fn stage_snapshot(dir: &Path, settings: &Settings, policy: Table) -> Result<Option<tempfile::TempPath>> {
    if snapshot::is_in_place(dir, BUILD, settings, policy) {
        return Ok(None);
    }
    let path = dir.join(layout::SNAPSHOT);
    let modified = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let staged = files::stage(&path, &snapshot::encode(BUILD, modified, settings, policy), snapshot::MODE)?;
    staged.as_file().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(modified))?;
    Ok(Some(staged.into_temp_path()))
}
