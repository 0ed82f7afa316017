//! Making gates on disk.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use shimgate_audit::{Lock, Log, private};
use shimgate_compile::Compiled;
use shimgate_engine::table::Table;
use shimgate_gate::{Gate, LogPlace, Settings, layout, snapshot, to_path, to_text};

use super::{account_name, links, sdk, short_hash, unused};
use crate::disk::files;
use crate::spec::{GateSpec, SPEC_FILE, untrusted_warning};
use crate::{BUILD, BUILTIN};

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
        let compiled = self.policy_spec.compile(BUILTIN, Some(&to_text(dir)))?;
        let settings = self.settings(dir, &compiled);
        if settings.server.is_none() {
            prepare_log(&settings.log)?;
        }

        unused::keep(dir)?;
        files::make_private(&bin)?;
        // Two runs may make the same gate at once.
        let _lock = Lock::patiently(File::open(dir)?).with_context(|| format!("cannot lock {}", dir.display()))?;
        let shim = stage_shim(dir)?;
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

        links::update(self, dir, links::Stale::Remove)?;
        sdk::mirror(self.android_sdk.as_deref(), dir)?;
        Ok(compiled)
    }

    fn settings(&self, dir: &Path, compiled: &Compiled) -> Settings {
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
            has_agent: self.policy_spec.agent.is_some(),
            wrapper: self.policy_spec.agent().ok().flatten().and_then(|agent| agent.wrapper),
            owner: (uid, account_name(uid)),
        }
    }

    /// Makes the gate that every run with this spec shares, and opens it.
    pub fn open_shared(&mut self) -> Result<Opened> {
        let dir = files::real(&self.shared_dir()?)?;
        let compiled = self.install(&dir)?;
        Ok(Opened { gate: Gate::open(&dir, BUILD)?, warning: untrusted_warning(&compiled) })
    }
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
    if snapshot::is_in_place(dir, BUILD, settings, policy, BUILTIN) {
        return Ok(None);
    }
    let path = dir.join(layout::SNAPSHOT);
    let modified = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let (start, end) = snapshot::encode(BUILD, modified, settings, policy, BUILTIN);
    let mut staged = files::stage(&path, &start, snapshot::MODE)?;
    staged.write_all(end).with_context(|| format!("cannot write {}", path.display()))?;
    staged.as_file().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(modified))?;
    Ok(Some(staged.into_temp_path()))
}

/// A copy of the shim that came with this `gatectl`, unless the gate has that already.
fn stage_shim(dir: &Path) -> Result<Option<tempfile::TempPath>> {
    let beside = std::env::current_exe()?.with_file_name(layout::SHIM);
    let source = if beside.exists() {
        beside
    } else {
        which::which(layout::SHIM).context("cannot find gate-shim beside gatectl or on PATH")?
    };
    let original = source.metadata()?;
    let target = dir.join(layout::SHIM);
    let stamp = |metadata: &fs::Metadata| (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
    if target.metadata().is_ok_and(|copy| stamp(&copy) == stamp(&original)) {
        return Ok(None);
    }
    let banner = Command::new(&source).output().with_context(|| format!("cannot run {}", source.display()))?.stderr;
    let is_same_build = String::from_utf8_lossy(&banner).contains(&format!("{BUILD:016x}"));
    ensure!(is_same_build, "{} is from another build than this gatectl; install the two together", source.display());
    let staged = files::stage(&target, &fs::read(&source)?, 0o755)?;
    staged.as_file().set_modified(original.modified()?)?;
    // Closed, since a file that is open for writing cannot be run.
    Ok(Some(staged.into_temp_path()))
}
