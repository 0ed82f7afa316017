//! Compiles the `policies/` directory into the one table that `gatectl` embeds.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use shimgate_engine::catalog::{CREDENTIALS_ONLY, Entry, Side};
use shimgate_engine::policy::{HostRule, NetworkLists, PathLists, Preset, Rebuilt, WindowsTables, key};
use shimgate_engine::table::{Table, TableBuilder};
use shimgate_engine::{Effect, Level, Mark};

use crate::agents;
use crate::catalog::Draft;
use crate::catalog::examples::{self, Example};
use crate::source::{Error, Source};

const DEFAULTS: &str = "defaults";
const PRESETS: &str = "presets";
const TOOLS: &str = "tools";

pub struct Builtin {
    pub table: Vec<u8>,
    pub examples: Vec<Example>,
    /// The tools that have no example, in their own entry or under it.
    pub without_examples: Vec<String>,
}

/// A preset, with what it brings to the other parts of a policy.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FullPreset {
    pub preset: Preset,
    /// Its `[[rule]]` tables, as a policy file.
    pub rules: String,
    pub lists_hosts: bool,
    pub scrubs: bool,
}

/// What only compiling a policy needs.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Defaults {
    pub listed_hosts: Vec<HostRule>,
    pub places: PlacesSource,
    pub kept_variables: String,
    pub rebuilt: Rebuilt,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlacesSource {
    pub temp: String,
    pub caches: String,
    pub system: String,
    pub not_system: String,
    #[serde(default)]
    pub caches_of: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PathsSource {
    places: PlacesSource,
    lists: PathLists,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NetworkSource {
    listed: String,
    metadata: String,
    inference: String,
    dangerous_ports: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EnvironmentSource {
    keep: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WindowsSource {
    best_fit: String,
    backslash: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RiskSource {
    thresholds: [u8; 3],
    scores: BTreeMap<Effect, u8>,
    modifiers: HashMap<Mark, u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PresetSource {
    effects: BTreeMap<Level, Vec<Effect>>,
    #[serde(default)]
    denied_marks: Vec<Mark>,
    #[serde(default)]
    unattended: bool,
    lists_hosts: bool,
    scrubs_environment: bool,
    rule: Option<toml::Value>,
}

impl Builtin {
    pub fn compile(policies: &Path) -> Result<Builtin, Error> {
        let read = |name: &str| Source::read(&policies.join(name));
        let mut table = TableBuilder::default();
        let paths: PathsSource = read("paths.toml")?.parse()?;
        table.insert(key::PATHS, &paths.lists);
        let programs = read_or(policies, "programs.toml", include_str!("../../../policies/programs.toml"))?;
        table.insert(key::PROGRAMS, &programs.parse::<shimgate_engine::policy::Programs>()?);
        let devices = read_or(policies, "devices.toml", include_str!("../../../policies/devices.toml"))?;
        table.insert(key::DEVICE_PATHS, &devices.parse::<shimgate_engine::policy::DevicePaths>()?);
        let floor = read_or(policies, "floor.toml", include_str!("../../../policies/floor.toml"))?;
        for (tool, options) in floor.parse::<BTreeMap<String, shimgate_engine::policy::ForbiddenOptions>>()? {
            table.insert(key::forbidden_options(&tool), &options);
        }
        let helpers = include_str!("../../../policies/credential-helpers.toml");
        let helpers: BTreeMap<String, Vec<String>> = read_or(policies, "credential-helpers.toml", helpers)?.parse()?;
        table.insert(key::CREDENTIAL_HELPERS, &helpers);
        table.insert(key::WINDOWS, &windows(&read("windows.toml")?)?);
        let (network, listed_hosts) = network(&read("network.toml")?)?;
        table.insert(key::NETWORK, &network);
        let kept_variables = read("environment.toml")?.parse::<EnvironmentSource>()?.keep;
        let rebuilt = read_or(policies, "undo.toml", include_str!("../../../policies/undo.toml"))?.parse()?;
        table.insert(DEFAULTS, &Defaults { listed_hosts, places: paths.places, kept_variables, rebuilt });

        let risk: RiskSource = read("risk.toml")?.parse()?;
        let presets =
            files(&policies.join("presets"))?.iter().map(|file| preset(file, &risk)).collect::<Result<Vec<_>, _>>()?;
        table.insert(PRESETS, &presets);
        table.insert(agents::KEY, &agents::read(&policies.join("agents"))?);
        agents::adapter::add_to(&mut table, policies)?;
        crate::setup::add_to(&mut table, policies)?;

        let mut examples = Vec::new();
        let mut without_examples = Vec::new();
        let mut draft = |directory: &str| {
            let mut draft = Draft::default();
            files(&policies.join(directory))?.iter().try_for_each(|file| draft.add(file, file.parse()?))?;
            examples.extend(examples::of(&draft)?);
            without_examples.extend(draft.without_examples());
            Ok::<_, Error>(draft)
        };
        let host = draft("tools")?.compile(Side::Host, &|_, _| None)?;
        let on_host = |side, name: &str| {
            let name = if let Some(Entry::SameAs(target)) = host.get(name) { target } else { name };
            if let (Side::Host, Some(Entry::Command(command))) = (side, host.get(name)) {
                Some((**command).clone())
            } else {
                None
            }
        };
        let device = draft("tools/device")?.compile(Side::Device, &on_host)?;
        let of_git = host.keys().filter_map(|name| name.strip_prefix("git ")).filter(|name| !name.contains([' ', '*']));
        table.insert(key::GIT_SUBCOMMANDS, &Vec::from_iter(of_git));
        for (side, entries) in [(Side::Host, &host), (Side::Device, &device)] {
            let tools =
                entries.iter().filter(|(name, entry)| !name.contains(' ') && matches!(entry, Entry::Command(_)));
            table.insert(format!("{TOOLS}/{side:?}"), &Vec::from_iter(tools.map(|(name, _)| name)));
            entries.iter().for_each(|(name, entry)| table.insert(side.key(name), entry));
        }
        for (name, entry) in credentials_only(&policies.join("tools/credentials"))? {
            table.insert(Side::Host.key(&name), &entry);
        }
        Ok(Builtin { table: table.finish(), examples, without_examples })
    }
}

/// The entries that are read for credentials only, under names by which judging never finds them.
fn credentials_only(directory: &Path) -> Result<BTreeMap<String, Entry>, Error> {
    let mut draft = Draft::default();
    // A copy of `policies` from an earlier release has no such directory.
    if directory.exists() {
        for file in files(directory)? {
            draft.add(&file, file.parse()?)?;
        }
    }
    let mut entries = BTreeMap::new();
    for (name, mut entry) in draft.compile(Side::Host, &|_, _| None)? {
        match &mut entry {
            Entry::Command(command) => command.name.insert_str(0, CREDENTIALS_ONLY),
            Entry::SameAs(target) => target.insert_str(0, CREDENTIALS_ONLY),
        }
        entries.insert([CREDENTIALS_ONLY, &name].concat(), entry);
    }
    Ok(entries)
}

/// A copy of `policies/` from a release that did not have the file `name` gets this release's.
fn read_or(policies: &Path, name: &str, built_in: &str) -> Result<Source, Error> {
    let path = policies.join(name);
    if path.exists() { Source::read(&path) } else { Ok(Source::new(name, built_in)) }
}

pub(crate) fn files(directory: &Path) -> Result<Vec<Source>, Error> {
    let failed = |error: std::io::Error| Error { place: directory.display().to_string(), message: error.to_string() };
    let mut paths = std::fs::read_dir(directory)
        .map_err(failed)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>, _>>()
        .map_err(failed)?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();
    paths.iter().map(|path| Source::read(path)).collect()
}

fn preset(file: &Source, risk: &RiskSource) -> Result<FullPreset, Error> {
    let source: PresetSource = file.parse()?;
    let level = |effect: &Effect| match Vec::from_iter(
        source.effects.iter().filter(|(_, effects)| effects.contains(effect)),
    )[..]
    {
        [(level, _)] if risk.scores.contains_key(effect) => Ok(*level),
        _ => Err(file.error(&(0..0), format!("`{effect}` needs exactly one level, and a score"))),
    };
    let preset = Preset {
        name: Path::new(&file.name).file_stem().unwrap_or_default().to_string_lossy().into(),
        levels: Effect::ALL.iter().map(level).collect::<Result<_, _>>()?,
        scores: Effect::ALL.iter().filter_map(|effect| risk.scores.get(effect).copied()).collect(),
        modifiers: Mark::ALL.iter().map(|mark| risk.modifiers.get(mark).copied().unwrap_or(0)).collect(),
        thresholds: (!source.unattended).then_some(risk.thresholds),
        denied_marks: source.denied_marks.into_iter().collect(),
        unattended: source.unattended,
    };
    let rules = toml::Table::from_iter(source.rule.map(|rules| ("rule".to_owned(), rules))).to_string();
    Ok(FullPreset { preset, rules, lists_hosts: source.lists_hosts, scrubs: source.scrubs_environment })
}

fn network(file: &Source) -> Result<(NetworkLists, Vec<HostRule>), Error> {
    let source: NetworkSource = file.parse()?;
    let failed = |message| file.error(&(0..0), message);
    let hosts =
        |list: &str| list.split_whitespace().map(HostRule::parse).collect::<Result<Vec<_>, _>>().map_err(failed);
    let port = |(port, service): (String, String)| {
        Ok((port.parse().map_err(|_| failed(format!("`{port}` is not a port")))?, service))
    };
    let dangerous_ports = source.dangerous_ports.into_iter().map(port).collect::<Result<_, _>>()?;
    Ok((
        NetworkLists { metadata: hosts(&source.metadata)?, inference: hosts(&source.inference)?, dangerous_ports },
        hosts(&source.listed)?,
    ))
}

fn windows(file: &Source) -> Result<WindowsTables, Error> {
    let source: WindowsSource = file.parse()?;
    let failed = |text: &str| file.error(&(0..0), format!("`{text}` is not a number"));
    let point = |text: &str| u32::from_str_radix(text, 16).map_err(|_| failed(text));
    let range = |text: &str| {
        text.split_once('-')
            .map_or_else(|| Ok((point(text)?, point(text)?)), |(low, high)| Ok((point(low)?, point(high)?)))
    };
    let page = |(page, characters): (&String, &String)| {
        Ok((page.parse().map_err(|_| failed(page))?, characters.split_whitespace().collect()))
    };
    Ok(WindowsTables {
        best_fit: source.best_fit.split_whitespace().map(range).collect::<Result<_, _>>()?,
        backslash: source.backslash.iter().map(page).collect::<Result<_, _>>()?,
    })
}

fn stored<T: serde::de::DeserializeOwned + Default>(table: Table, key: &str) -> T {
    table.get(key).ok().flatten().unwrap_or_default()
}

pub(crate) fn presets(table: Table) -> Vec<FullPreset> {
    stored(table, PRESETS)
}

pub(crate) fn defaults(table: Table) -> Defaults {
    stored(table, DEFAULTS)
}

/// The caches that each tool makes in a home that lacks them, with spaces between them.
pub fn tool_caches(table: Table) -> BTreeMap<String, String> {
    defaults(table).places.caches_of
}

pub fn preset_names(table: Table) -> Vec<String> {
    presets(table).into_iter().map(|full| full.preset.name).collect()
}

/// The tools that have a grammar of their own, so without aliases.
pub fn tool_names(table: Table, side: Side) -> Vec<String> {
    stored(table, &format!("{TOOLS}/{side:?}"))
}
