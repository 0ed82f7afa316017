//! Folds the preset and the layers into one policy.

mod conditions;
mod fold;
mod layer;
mod rule;

use sha2::{Digest, Sha256};
use shimgate_engine::catalog::Side;
use shimgate_engine::path::Files;
use shimgate_engine::policy::{
    ConfinePolicy, DevicePolicy, Environment, Handling, Hosts, Place, Places, Policy, Preset, UndoPolicy, key,
};
use shimgate_engine::table::{Table, TableBuilder};
use shimgate_engine::{Layer, Level, Rulebook, World, rules};

pub use self::layer::json_schema;
use crate::agents::Agent;
use crate::builtin::{self, Defaults, FullPreset};
use crate::catalog::Draft;
use crate::catalog::examples;
use crate::policy::fold::Stack;
use crate::policy::layer::LayerSource;
use crate::source::{Error, Source, unknown};

const DEFAULT_PRESET: &str = "dev_sandbox";
const DEFAULT_UNDO_SIZE: u64 = 2 << 30;
const DEFAULT_UNDO_DAYS: u32 = 14;
const DEFAULT_UNDO_FILE: u64 = 32 << 20;

#[derive(Clone, Debug, Hash)]
pub struct LayerFile {
    pub layer: Layer,
    pub source: Source,
    /// An untrusted file can only tighten.
    pub trusted: bool,
}

/// All that a policy is compiled from, beside the built-in data. Paths are absolute.
#[derive(Clone, Debug, Default, Hash)]
pub struct Setting {
    /// From the command line, which wins over any layer's choice.
    pub preset: Option<String>,
    /// In the order in which they apply.
    pub layers: Vec<LayerFile>,
    /// Where relative paths in the layers start: the first workspace, if there is one.
    pub anchor: String,
    pub workspaces: Vec<String>,
    pub home: String,
    /// Beside the usual ones.
    pub temp: Vec<String>,
    pub jails: Vec<String>,
    pub protected: Vec<String>,
    pub log: String,
    pub keys: Vec<String>,
    /// The store of backups.
    pub backups: String,
    /// The workspaces that the operator chose, without the worktrees that come with them.
    pub chosen_workspaces: Vec<String>,
    /// Files or directories of credentials, beside the usual ones.
    pub secrets: Vec<String>,
    /// The directory of the gate that the policy is for.
    pub gate: Option<String>,
}

/// One value of the resolved policy, and where it comes from.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Origin {
    pub key: String,
    pub value: String,
    /// What narrows a rule, each as `key = value`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
    pub layer: Layer,
    pub place: String,
    /// It would loosen the policy, and its file is not trusted.
    pub ignored: bool,
    /// Why it may not do what its author meant.
    pub warning: Option<String>,
}

pub struct Compiled {
    pub table: Vec<u8>,
    pub origins: Vec<Origin>,
    pub handling: Handling,
}

impl Compiled {
    pub fn open<'t>(&'t self, catalog: Table<'t>) -> Result<Rulebook<'t>, Error> {
        open(&self.table, catalog)
    }
}

fn open<'t>(table: &'t [u8], catalog: Table<'t>) -> Result<Rulebook<'t>, Error> {
    Rulebook::open(Table(table), catalog)
        .map_err(|error| Error { place: "the compiled policy".into(), message: error.to_string() })
}

pub fn compile(catalog: Table, setting: &Setting, world: &dyn World) -> Result<Compiled, Error> {
    let mut layers = setting
        .layers
        .iter()
        .map(|file| Ok((file, file.source.parse()?)))
        .collect::<Result<Vec<(_, LayerSource)>, Error>>()?;
    let defaults = builtin::defaults(catalog);
    let files = Files::new(world);
    let mut origins = Vec::new();
    let full = choose_preset(catalog, setting, &layers, &mut origins)?;
    let of_preset =
        LayerFile { layer: Layer::Preset, source: Source::new(&full.preset.name, &full.rules), trusted: true };
    layers.insert(0, (&of_preset, of_preset.source.parse()?));
    let mut stack = Stack {
        policy: Policy {
            digest: digest(shimgate_engine::table::checksum(catalog.0), setting),
            approval_digest: digest(FIRST_CATALOG, setting),
            preset: full.preset,
            places: places(setting, &defaults, &files),
            device: DevicePolicy::default(),
            environment: Environment { scrubs: full.scrubs, keep: kept_variables(catalog, &defaults), set: Vec::new() },
            allowlists: Vec::new(),
            observe: None,
            code_page: None,
            has_rules: false,
            has_tools: false,
        },
        hosts: Hosts {
            listed: if full.lists_hosts { defaults.listed_hosts.clone() } else { Vec::new() },
            denied: Vec::new(),
        },
        confine: ConfinePolicy::default(),
        handling: Handling::default(),
        undo: UndoPolicy {
            is_enabled: true,
            max_size: DEFAULT_UNDO_SIZE,
            days: DEFAULT_UNDO_DAYS,
            max_file: DEFAULT_UNDO_FILE,
            excluded: Vec::new(),
            roots: setting.chosen_workspaces.clone(),
            rebuilt: defaults.rebuilt.clone(),
        },
        fixed_by_base: Vec::new(),
        tools: Draft::default(),
        files,
        origins,
    };

    for (file, source) in &mut layers {
        stack.apply(file, source)?;
    }
    let Stack { mut policy, hosts, confine, handling, undo, tools, mut origins, .. } = stack;

    let mut table = TableBuilder::default();
    table.insert(key::HOSTS, &hosts);
    table.insert(key::CONFINE, &confine);
    table.insert(key::UNDO, &undo);
    define_tools(catalog, tools, &mut policy, &mut table)?;
    table.insert(key::POLICY, &policy);

    let without_rules = table.finish();
    let book = open(&without_rules, catalog)?;
    let mut all_rules = Vec::new();
    for (file, source) in &layers {
        for written in &source.rule {
            let compiled = rule::compile(&book, &file.source, file.layer, written)?;
            for rule in compiled.rules {
                let ignored = !file.trusted && rule.level == Level::Run;
                let warning = compiled.warning.clone().or_else(|| rule::warning(&book, &rule));
                origins.push(Origin {
                    key: "rule".into(),
                    value: rules::describe(&rule),
                    conditions: conditions::describe(&written.value),
                    layer: file.layer,
                    place: file.source.place(&written.span),
                    ignored,
                    warning,
                });
                all_rules.extend((!ignored).then_some(rule));
            }
        }
    }
    policy.has_rules = !all_rules.is_empty();
    table.insert(key::POLICY, &policy);
    rules::file(all_rules, &mut table);
    Ok(Compiled { table: table.finish(), origins, handling })
}

/// An agent that is started through a link must still find its files and its hook, and still be kept off its daemon.
fn kept_variables(catalog: Table, defaults: &Defaults) -> String {
    let mut kept = defaults.kept_variables.clone();
    let of_hooks = crate::agents::adapter::variables(catalog);
    for variable in Agent::all(catalog).iter().flat_map(Agent::variables).chain(&of_hooks) {
        if !kept.split_whitespace().any(|name| name == variable) {
            kept = format!("{} {variable}", kept.trim_end());
        }
    }
    kept
}

/// The checksum of the catalog of release 0.1.0. It stands in for any catalog in what approvals are bound to, so that
/// requests and grants outlive an upgrade, those of that release too.
const FIRST_CATALOG: u64 = 0xadfe_45dd_70ed_b173;

fn digest(catalog_checksum: u64, setting: &Setting) -> String {
    let layers: Vec<_> = setting.layers.iter().map(|file| (file.layer, file.trusted, &file.source.text)).collect();
    let inputs = (&setting.preset, layers, &setting.workspaces, &setting.jails, catalog_checksum);
    hex::encode(Sha256::digest(serde_json::to_vec(&inputs).unwrap_or_default()))
}

/// The last trusted choice wins. Base's preset, and an untrusted file's, can only make that stricter.
fn choose_preset(
    catalog: Table,
    setting: &Setting,
    layers: &[(&LayerFile, LayerSource)],
    origins: &mut Vec<Origin>,
) -> Result<FullPreset, Error> {
    let presets = builtin::presets(catalog);
    let mut choices = vec![(DEFAULT_PRESET, Layer::Preset, "the default".to_owned(), true)];
    for (file, source) in layers {
        choices.extend(
            source
                .preset
                .iter()
                .map(|name| (name.value.as_str(), file.layer, file.source.place(&name.span), file.trusted)),
        );
    }
    choices.extend(setting.preset.iter().map(|name| (name.as_str(), Layer::Preset, "--preset".to_owned(), true)));
    let chosen = choices.iter().rposition(|(.., trusted)| *trusted).unwrap_or(0);
    let mut used = Vec::new();
    for (index, (name, layer, place, trusted)) in choices.into_iter().enumerate() {
        let wanted = name.trim().to_lowercase().replace(['-', ' '], "_");
        let missing =
            || Error { place: place.clone(), message: unknown("preset", name, &builtin::preset_names(catalog)) };
        let full = presets.iter().find(|full| full.preset.name == wanted).ok_or_else(missing)?;
        if index == chosen || layer == Layer::Base || !trusted {
            origins.push(Origin {
                key: if index == chosen { "preset" } else { "preset, at least" }.into(),
                value: wanted,
                conditions: Vec::new(),
                layer,
                place,
                ignored: false,
                warning: None,
            });
            used.insert(
                if index == chosen { 0 } else { used.len() },
                FullPreset { scrubs: full.scrubs && trusted, ..full.clone() },
            );
        }
    }
    Ok(used.into_iter().reduce(stricter).expect("one choice is the chosen one"))
}

fn stricter(first: FullPreset, second: FullPreset) -> FullPreset {
    let a = first.preset;
    let b = second.preset;
    let preset = Preset {
        name: if a.name == b.name { a.name } else { format!("{}+{}", a.name, b.name) },
        levels: a.levels.iter().zip(&b.levels).map(|(a, b)| *a.max(b)).collect(),
        thresholds: a.thresholds.or(b.thresholds),
        denied_marks: a.denied_marks.union(b.denied_marks),
        unattended: a.unattended || b.unattended,
        ..a
    };
    // A preset's rules only allow, so they count if both have them.
    let rules = if first.rules == second.rules { first.rules } else { String::new() };
    FullPreset {
        preset,
        rules,
        lists_hosts: first.lists_hosts && second.lists_hosts,
        scrubs: first.scrubs || second.scrubs,
    }
}

fn places(setting: &Setting, defaults: &Defaults, files: &Files) -> Places {
    let real = |paths: &[String]| paths.iter().map(|path| files.real(path)).collect::<Vec<_>>();
    let listed =
        |list: &str| list.split_whitespace().map(|path| path.replacen('~', &setting.home, 1)).collect::<Vec<_>>();
    let home = files.real(&setting.home);
    let lists = &defaults.places;
    // A TMPDIR of `/` or of the home directory would make everything temp.
    let temp = real(&[listed(&lists.temp), listed(&lists.caches), setting.temp.clone()].concat());
    let temp = temp.into_iter().filter(|temp| *temp != home && temp != "/").collect();
    let kinds = [
        (real(&setting.workspaces), Place::Workspace),
        (temp, Place::Temp),
        (real(&[listed(&lists.not_system), vec![home.clone()]].concat()), Place::Outside),
        (listed(&lists.system), Place::System),
    ];
    Places {
        workspace: files.real(&setting.anchor),
        roots: kinds.into_iter().flat_map(|(roots, place)| roots.into_iter().map(move |root| (root, place))).collect(),
        blocked: Vec::new(),
        protected_branches: Vec::new(),
        jails: Vec::from_iter((!setting.jails.is_empty()).then(|| (Layer::Jail, real(&setting.jails)))),
        protected: real(&setting.protected),
        log: if setting.log.is_empty() { String::new() } else { files.real(&setting.log) },
        keys: real(&setting.keys),
        backups: if setting.backups.is_empty() { String::new() } else { files.real(&setting.backups) },
        secrets: real(&setting.secrets),
        gate: setting.gate.clone(),
        home,
    }
}

/// `text` with a leading `~`, `{home}` or `{workspace}` spelled out.
pub(crate) fn fill_places(text: &str, places: &Places) -> String {
    let names =
        [("~", &places.home), ("{home}", &places.home), ("$HOME", &places.home), ("{workspace}", &places.workspace)];
    let filled = names.iter().find_map(|(name, path)| {
        text.strip_prefix(name)
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .map(|rest| format!("{path}{rest}"))
    });
    filled.unwrap_or_else(|| text.to_owned())
}

/// Adds the layers' own catalog entries, once their examples hold.
fn define_tools(catalog: Table, tools: Draft, policy: &mut Policy, table: &mut TableBuilder) -> Result<(), Error> {
    if tools.0.is_empty() {
        return Ok(());
    }
    let written = examples::of(&tools)?;
    let sample = compile(catalog, &examples::sample_setting(), &crate::sample::Sample)?;
    let builtin = sample.open(catalog)?;
    let entries =
        tools.compile(Side::Host, &|side, name| builtin.command(side, name).map(|command| (*command).clone()))?;
    let mut trial = TableBuilder::default();
    for (name, entry) in &entries {
        table.insert(Side::Host.key(name), entry);
        trial.insert(Side::Host.key(name), entry);
    }
    policy.has_tools = true;
    trial.insert(key::POLICY, &Policy { has_tools: true, ..builtin.policy.clone() });
    trial.insert(key::HOSTS, &Table(&sample.table).get::<Hosts>(key::HOSTS).ok().flatten().unwrap_or_default());
    examples::failures_in(&open(&trial.finish(), catalog)?, &written).into_iter().next().map_or(Ok(()), Err)
}
