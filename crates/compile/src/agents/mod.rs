//! Profiles of coding agents, from `policies/agents/`: an `[agent]` table, and the rest a layer of policy.

pub(crate) mod adapter;
mod elsewhere;
mod moves;
pub(crate) mod placing;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use shimgate_engine::policy::rights::Service;
use shimgate_engine::policy::wrapper::Wrapper;
use shimgate_engine::table::Table;
use shimgate_engine::{Layer, path, pattern};

pub use self::elsewhere::{Daemon, Elsewhere};
pub use self::moves::{Moves, NewPlace};
use crate::policy::LayerFile;
use crate::setup::setup;
use crate::source::{Error, Source, unknown};

pub(crate) const KEY: &str = "agents";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    #[serde(default)]
    pub name: String,
    /// These patterns match the names that it is started by, and is known by.
    pub names: Vec<String>,
    /// It writes to these by itself, so `--confine` leaves them open.
    pub state: Vec<String>,
    /// These of its directories hold nothing to lose, and so count as temp.
    #[serde(default)]
    pub scratch: Vec<String>,
    /// Its files of credentials. `paths.toml` lists their usual places, and these follow a move.
    #[serde(default)]
    pub credentials: Vec<String>,
    /// For each variable that moves its files: each usual path, and its place under the variable's directory.
    #[serde(default)]
    pub moved_by: BTreeMap<String, BTreeMap<String, String>>,
    /// What it connects to by itself. `policies/confinement.toml` says what the keys are.
    #[serde(default)]
    pub provider: Service,
    pub daemon: Option<Daemon>,
    #[serde(default)]
    elsewhere: Vec<Elsewhere>,
    /// Options whose value is any name that the user likes, and so may look like a subcommand.
    #[serde(default)]
    naming_options: Vec<String>,
    /// The names that it runs its own file under, and the tool that it then is.
    #[serde(default)]
    pub built_in: BTreeMap<String, String>,
    /// The tools that it starts for itself. It gives the model's commands to a shell.
    #[serde(default)]
    pub housekeeping: Vec<String>,
    #[serde(default)]
    pub wrapper: Wrapper,
    /// The seconds for which it waits for a command, before it goes on without it.
    pub patience: Option<u32>,
    /// It cannot be interrupted until a command's first program has started.
    #[serde(default)]
    pub freezes: bool,
    /// The operator is told this when only calls by name are gated.
    pub path_note: Option<String>,
    /// The operator is told this under `--confine`.
    pub confine_note: Option<String>,
    /// What is known of it comes from its documents or its source, and has not been tried.
    #[serde(default)]
    pub is_untried: bool,
    #[serde(default)]
    policy: String,
}

fn stem(file: &Source) -> String {
    Path::new(&file.name).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn read(directory: &Path) -> Result<Vec<Agent>, Error> {
    #[derive(Deserialize)]
    struct Profile {
        agent: toml::Table,
        #[serde(flatten)]
        policy: toml::Table,
    }
    let one = |file: &Source| {
        let Profile { mut agent, policy } = file.parse()?;
        // The profiles of release 0.1.0 hold their hooks, which are no part of a trial catalog.
        agent.remove("hook");
        let failed = |error: toml::de::Error| Error { place: file.name.clone(), message: error.to_string() };
        let agent: Agent = agent.try_into().map_err(failed)?;
        agent.provider.check().map_err(|message| Error { place: file.name.clone(), message })?;
        Ok(Agent { name: stem(file), policy: policy.to_string(), ..agent })
    };
    crate::builtin::files(directory)?.iter().map(one).collect()
}

/// Where the program is in `argv`, past any starter such as `npx`.
fn program_at(catalog: Table, argv: &[String]) -> Option<usize> {
    if setup(catalog).agent_starters.iter().any(|starter| starter == path::name(&argv[0])) {
        (1..argv.len()).find(|&at| !argv[at].starts_with('-'))
    } else {
        Some(0)
    }
}

impl Agent {
    pub fn all(catalog: Table) -> Vec<Agent> {
        catalog.get(KEY).ok().flatten().unwrap_or_default()
    }

    fn is_called(&self, word: &str) -> bool {
        self.names.iter().any(|name| pattern::matches(name, word) || pattern::matches(name, path::name(word)))
    }

    pub fn named(catalog: Table, name: &str) -> Result<Agent, String> {
        let all = Agent::all(catalog);
        let wanted = name.to_lowercase().replace(['_', ' '], "-");
        let missing = || unknown("agent", name, &Vec::from_iter(all.iter().map(|agent| &agent.name)));
        all.iter().find(|agent| agent.is_called(&wanted)).cloned().ok_or_else(missing)
    }

    pub fn started_by(catalog: Table, argv: &[String]) -> Option<Agent> {
        let program = &argv[program_at(catalog, argv)?];
        Agent::all(catalog).into_iter().find(|agent| agent.is_called(program))
    }

    /// Where its own arguments start in `argv`, which may start it through a launcher or a wrapper.
    pub fn arguments_at(&self, catalog: Table, argv: &[String]) -> Option<usize> {
        let started = program_at(catalog, argv).filter(|&at| self.is_called(&argv[at]));
        let is_text = |at: usize| at > 0 && argv[at - 1].starts_with('-') && argv[at - 1].ends_with('c');
        let wrapped = || (0..argv.len()).find(|&at| self.is_called(&argv[at])).filter(|&at| !(0..=at).any(is_text));
        started.or_else(wrapped).map(|at| at + 1)
    }

    /// The argument of `argv`, which starts this agent, that would have its commands run outside its run.
    pub fn sent_elsewhere_by(&self, catalog: Table, argv: &[String]) -> Option<(&str, &Elsewhere)> {
        let given = &argv[program_at(catalog, argv)? + 1..];
        self.elsewhere.iter().find_map(|way| Some((way.find(given, &self.naming_options)?, way)))
    }

    /// The variables that say where its files are, and that keep it off its daemon.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &String> {
        self.moved_by.keys().chain(self.daemon.iter().map(|daemon| &daemon.variable))
    }

    /// This profile, with each path where it now is.
    pub fn moved(mut self, moves: &Moves) -> Agent {
        if moves.is_empty() {
            return self;
        }
        let lists = [&mut self.state, &mut self.scratch, &mut self.credentials].into_iter().flatten();

        let pid_file = self.daemon.iter_mut().map(|daemon| &mut daemon.pid_file);
        for path in lists.chain(pid_file) {
            if let Some(moved) = moves.path(path) {
                *path = moved;
            }
        }
        self.policy = moves.policy(&self.policy);
        self
    }

    /// One of a profile's paths, with `~` and `{uid}` spelled out.
    pub fn fill(path: &str, home: &str) -> String {
        let path = path.replace("{uid}", &nix::unistd::getuid().to_string());
        match path.strip_prefix('~') {
            Some(rest) => format!("{home}{rest}"),
            None => path,
        }
    }

    pub fn layer(&self) -> LayerFile {
        LayerFile {
            layer: Layer::Agent,
            source: Source::new(format!("the {} profile", self.name), &self.policy),
            trusted: true,
        }
    }
}
