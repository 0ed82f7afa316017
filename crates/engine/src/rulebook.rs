//! The compiled policy and catalog, decoded a piece at a time as a call needs them.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::catalog::{Command, Entry, Side};
use crate::policy::{
    ConfinePolicy, DevicePaths, ForbiddenOptions, Hosts, NetworkLists, PathLists, Policy, Programs, UndoPolicy,
    WindowsTables, key,
};
use crate::table::{Damaged, Table};

/// One build of shimgate. A policy is only read by the build that has compiled it.
#[derive(Clone, Copy)]
pub struct Build {
    pub id: u64,
    pub catalog: Table<'static>,
}

pub struct Rulebook<'a> {
    pub policy: Policy,
    /// The policy's table: its rules, hosts and the tools that it defines.
    policy_table: Table<'a>,
    catalog: Table<'a>,
    commands: RefCell<BTreeMap<String, Rc<Command>>>,
    paths: OnceCell<PathLists>,
    programs: OnceCell<Programs>,
    device_paths: OnceCell<DevicePaths>,
    network: OnceCell<NetworkLists>,
    hosts: OnceCell<Hosts>,
    /// A look-up met damage. It then gives nothing, and [`Rulebook::intact`] voids whatever was judged from that.
    damaged: Cell<bool>,
}

impl<'a> Rulebook<'a> {
    pub fn open(policy_table: Table<'a>, catalog: Table<'a>) -> Result<Rulebook<'a>, Damaged> {
        Ok(Rulebook {
            policy: policy_table.get(key::POLICY)?.ok_or(Damaged)?,
            policy_table,
            catalog,
            commands: RefCell::default(),
            paths: OnceCell::new(),
            programs: OnceCell::new(),
            device_paths: OnceCell::new(),
            network: OnceCell::new(),
            hosts: OnceCell::new(),
            damaged: Cell::new(false),
        })
    }

    pub(crate) fn intact(&self) -> Result<(), Damaged> {
        if self.damaged.get() { Err(Damaged) } else { Ok(()) }
    }

    fn get<T: DeserializeOwned>(&self, table: Table, key: &str) -> Option<T> {
        table.get(key).inspect_err(|_| self.damaged.set(true)).ok().flatten()
    }

    pub(crate) fn of_policy<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.get(self.policy_table, key)
    }

    pub(crate) fn paths(&self) -> &PathLists {
        self.paths.get_or_init(|| self.get(self.catalog, key::PATHS).unwrap_or_default())
    }

    pub fn programs(&self) -> &Programs {
        self.programs.get_or_init(|| self.get(self.catalog, key::PROGRAMS).unwrap_or_default())
    }

    pub(crate) fn device_paths(&self) -> &DevicePaths {
        self.device_paths.get_or_init(|| self.get(self.catalog, key::DEVICE_PATHS).unwrap_or_default())
    }

    pub(crate) fn forbidden_options(&self, tool: &str) -> Option<ForbiddenOptions> {
        self.get(self.catalog, &key::forbidden_options(tool))
    }

    pub(crate) fn network(&self) -> &NetworkLists {
        self.network.get_or_init(|| self.get(self.catalog, key::NETWORK).unwrap_or_default())
    }

    pub(crate) fn hosts(&self) -> &Hosts {
        self.hosts.get_or_init(|| self.of_policy(key::HOSTS).unwrap_or_default())
    }

    pub fn undo(&self) -> Result<UndoPolicy, Damaged> {
        self.policy_table.get(key::UNDO)?.ok_or(Damaged)
    }

    pub fn confine(&self) -> Result<ConfinePolicy, Damaged> {
        self.policy_table.get(key::CONFINE).map(Option::unwrap_or_default)
    }

    /// For each list of programs, the commands that print credentials for them.
    pub(crate) fn credential_helpers(&self) -> BTreeMap<String, Vec<String>> {
        self.get(self.catalog, key::CREDENTIAL_HELPERS).unwrap_or_default()
    }

    pub(crate) fn windows(&self) -> WindowsTables {
        self.get(self.catalog, key::WINDOWS).unwrap_or_default()
    }

    pub(crate) fn git_subcommands(&self) -> Vec<String> {
        self.get(self.catalog, key::GIT_SUBCOMMANDS).unwrap_or_default()
    }

    /// The entry with exactly this name, or the one that it is another spelling of.
    pub fn command(&self, side: Side, name: &str) -> Option<Rc<Command>> {
        let key = side.key(name);
        if let Some(known) = self.commands.borrow().get(&key) {
            return Some(known.clone());
        }
        let defined = self.policy.has_tools.then(|| self.of_policy(&key)).flatten();
        let command = match defined.or_else(|| self.get(self.catalog, &key))? {
            Entry::Command(command) => Rc::from(command),
            Entry::SameAs(other) => self.command(side, &other)?,
        };
        self.commands.borrow_mut().insert(key, command.clone());
        Some(command)
    }

    /// The entry for a program, however it is spelled: `/usr/bin/GIT`, `git.exe`, `python3.12`, `arm-none-eabi-gcc-13`.
    pub fn tool(&self, side: Side, program: &str) -> Option<Rc<Command>> {
        let name = program.rsplit('/').next().filter(|name| !name.contains([' ', '*']))?;
        match self.command(side, name) {
            None if side == Side::Host => self.respelled_tool(&tool_name(name)),
            found => found,
        }
    }

    fn respelled_tool(&self, name: &str) -> Option<Rc<Command>> {
        let find = |name: &str| self.command(Side::Host, name);
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').trim_end_matches('-');
        let by_stem = || name.split_once('.').and_then(|(stem, _)| find(&format!("{stem}.*")));
        let by_ending = || unversioned.match_indices('-').find_map(|(at, _)| find(&format!("*{}", &unversioned[at..])));
        find(name).or_else(|| find(unversioned)).or_else(by_stem).or_else(by_ending)
    }
}

/// A program's name without its directory, its case or `.exe`.
pub(crate) fn tool_name(program: &str) -> String {
    let name = program.rsplit('/').next().unwrap_or(program).to_ascii_lowercase();
    name.strip_suffix(".exe").map(str::to_owned).unwrap_or(name)
}
