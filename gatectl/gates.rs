//! Making gates on disk.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use shimgate_audit::{Lock, Log, private};
use shimgate_compile::Compiled;
use shimgate_engine::table::Table;
use shimgate_gate::{Gate, LogPlace, Settings, Variables, layout, snapshot, to_path, to_text};

use crate::policy_spec::{BUILTIN, GateOptions, PolicySpec, absolute};
use crate::{files, links, registry, sdk, unused, warn};

pub const BUILD: u64 = include!(concat!(env!("OUT_DIR"), "/build"));
/// What a gate was made from. Unlike the snapshot, every release can read it.
pub const SPEC: &str = "gate.json";
const SPEC_VERSION: u32 = 1;

#[derive(clap::Args, Default)]
pub struct SpecOptions {
    /// Link only these tools, for use in front of an ordinary PATH
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = tool_name)]
    tools: Option<Vec<String>>,
    /// Leave these tools ungated
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = tool_name)]
    except: Vec<String>,
    /// Mirror this Android SDK inside the gate with adb and fastboot gated, for clients that use ANDROID_HOME
    #[arg(long, value_name = "DIR")]
    android_sdk: Option<PathBuf>,
    /// Ask for approval on the caller's own terminal. It is for people: an agent that owns a terminal could answer
    #[arg(long, conflicts_with = "server")]
    ask_here: bool,
    #[command(flatten)]
    gate: GateOptions,
}

impl From<GateOptions> for SpecOptions {
    fn from(gate: GateOptions) -> SpecOptions {
        SpecOptions { gate, ..SpecOptions::default() }
    }
}

fn tool_name(name: &str) -> Result<String, &'static str> {
    let name = name.trim();
    if matches!(name, "" | "." | ".." | layout::SHIM) || name.contains('/') {
        Err("give a tool's name, without a directory")
    } else {
        Ok(name.into())
    }
}

#[derive(Serialize, Deserialize)]
pub struct GateSpec {
    version: u32,
    #[serde(rename = "recipe")]
    pub policy_spec: PolicySpec,
    pub real_path: Vec<String>,
    pub tools: Option<Vec<String>>,
    pub except: Vec<String>,
    pub android_sdk: Option<String>,
    #[serde(default)]
    pub asks_here: bool,
    #[serde(default)]
    pub is_supervised: bool,
}

impl SpecOptions {
    pub fn spec(&self) -> Result<GateSpec> {
        let mut real_path: Vec<String> = Vec::new();
        for directory in registry::search_path().into_iter().filter(|directory| !directory.as_os_str().is_empty()) {
            let directory = absolute(&directory.components().collect::<PathBuf>())?;
            real_path.extend(Some(directory).filter(|directory| !real_path.contains(directory)));
        }
        ensure!(!real_path.is_empty(), "PATH is empty, so there are no tools to gate");
        let android_sdk = self.android_sdk.as_deref().map(sdk::locate).transpose()?;
        Ok(GateSpec {
            version: SPEC_VERSION,
            policy_spec: self.gate.policy_spec()?,
            real_path,
            tools: self.tools.clone(),
            except: self.except.clone(),
            android_sdk,
            asks_here: self.ask_here,
            is_supervised: false,
        })
    }
}

impl GateSpec {
    pub fn read(dir: &Path) -> Result<GateSpec> {
        let bytes = fs::read(dir.join(SPEC)).with_context(|| format!("{} is not a gate", dir.display()))?;
        let spec: GateSpec = serde_json::from_slice(&bytes)
            .with_context(|| format!("{} is damaged; make the gate again", dir.join(SPEC).display()))?;
        ensure!(spec.version <= SPEC_VERSION, "{} was made by a later version of shimgate", dir.display());
        Ok(spec)
    }

    /// The same for the same workspace, options and real PATH, since `configure` and CMake remember where tools were.
    fn shared_dir(&self) -> Result<PathBuf> {
        Ok(to_path(&self.policy_spec.homes.gates()).join(short_hash(&serde_json::to_vec(self)?)))
    }

    /// Makes the gate, or brings it up to date. A policy that does not compile changes nothing.
    pub fn install(&mut self, dir: &Path) -> Result<Compiled> {
        let dir = &files::real(dir)?;
        let bin = dir.join(layout::BIN);
        self.real_path.retain(|directory| to_path(directory).canonicalize().ok().as_ref() != Some(&bin));
        let compiled = self.policy_spec.compile(BUILTIN, Some(&to_text(dir)))?;
        let settings = self.settings(&compiled);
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
        let has_mode = dir.join(SPEC).metadata().is_ok_and(|old| old.mode() & 0o7777 == snapshot::MODE);
        if !has_mode || !fs::read(dir.join(SPEC)).is_ok_and(|old| old == spec) {
            files::replace(&dir.join(SPEC), &spec, snapshot::MODE)?;
        }
        snapshot.map_or(Ok(()), |snapshot| files::commit(snapshot, &dir.join(layout::SNAPSHOT)))?;
        shim.map_or(Ok(()), |shim| files::commit(shim, &dir.join(layout::SHIM)))?;

        links::update(self, dir, links::Stale::Remove)?;
        sdk::mirror(self.android_sdk.as_deref(), dir)?;
        Ok(compiled)
    }

    fn settings(&self, compiled: &Compiled) -> Settings {
        let uid = Uid::current().as_raw();
        Settings {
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
            owner: (uid, account_name(uid)),
        }
    }

    /// Makes the gate that every run with this spec shares, and opens it.
    pub fn open_shared(&mut self) -> Result<Gate> {
        let dir = files::real(&self.shared_dir()?)?;
        warn_of_untrusted(&self.install(&dir)?);
        Ok(Gate::open(&dir, BUILD)?)
    }

    /// PATH inside the gate in `dir`.
    pub fn search_path(&self, dir: &Path) -> String {
        let behind = self.real_path.iter().filter(|_| self.tools.is_some()).cloned();
        Vec::from_iter([to_text(dir.join(layout::BIN))].into_iter().chain(behind)).join(":")
    }

    /// Points a child's variables at the gate in `dir`.
    pub fn enter(&self, dir: &Path, run: &str, variables: &mut Variables) {
        variables.set("PATH", &self.search_path(dir));
        variables.set(layout::RUN_VARIABLE, run);
        for name in ["ANDROID_HOME", "ANDROID_SDK_ROOT"].iter().filter(|_| self.android_sdk.is_some()) {
            variables.set(name, &to_text(sdk::mirror_path(dir)));
        }
    }
}

/// A gate for a process that outlasts a `gatectl sync`.
pub struct Current(Mutex<(Option<Stamp>, Arc<Gate>)>);

/// A file's inode, and when that changed.
type Stamp = (u64, i64, i64);

impl Current {
    pub fn new(gate: Gate) -> Current {
        Current(Mutex::new((None, Arc::new(gate))))
    }

    /// If the snapshot has been replaced by one that this release cannot read, the last good one stays in force.
    pub fn get(&self) -> Arc<Gate> {
        let (seen, gate) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = gate.dir.join(layout::SNAPSHOT).metadata().ok().map(|own| (own.ino(), own.ctime(), own.ctime_nsec()));
        if std::mem::replace(seen, now) != now
            && let Ok(new) = Gate::open(&gate.dir, BUILD)
        {
            *gate = Arc::new(new);
        }
        gate.clone()
    }
}

pub fn account_name(uid: u32) -> String {
    User::from_uid(uid.into()).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

pub fn new_run_id() -> Result<String> {
    Ok(hex::encode(crate::keygen::random::<8>()?))
}

pub fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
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

/// Says which values of a project file do not count yet.
pub fn warn_of_untrusted(compiled: &Compiled) {
    if let Some(first) = compiled.origins.iter().find(|origin| origin.ignored) {
        let count = compiled.origins.iter().filter(|origin| origin.ignored).count();
        warn(format!(
            "{}: ignoring {count} setting(s) that would loosen the policy; see `gatectl policy show` and `gatectl policy trust`",
            first.place
        ));
    }
}
