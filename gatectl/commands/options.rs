//! The options that several subcommands share, and what they are to the library.

use std::path::PathBuf;

use anyhow::Result;
use shimgate_control::disk::files::absolute;
use shimgate_control::runs::{Enforcement, Extras, Wishes};
use shimgate_control::spec::{GateOptions, GateSpec, PolicyOptions, PolicySpec};
use shimgate_gate::layout;

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Gate options")]
pub struct PolicyArgs {
    /// read_only, ops_safe, dev_sandbox (the default), dev_auto, ci_build, ci_deploy, ci_admin or danger_zone
    #[arg(long, value_name = "NAME")]
    pub preset: Option<String>,
    /// Where writing is routine; may repeat [default: the enclosing repository, else the current directory]
    #[arg(long, value_name = "DIR")]
    pub workspace: Vec<PathBuf>,
    /// The user layer, in place of the one in the config directory
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Deny every command that names a path outside DIR; may repeat
    #[arg(long, value_name = "DIR")]
    pub jail: Vec<PathBuf>,
    /// The log to append to [default: under the state directory]
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
    /// Seal the log with HMAC-SHA256 under the key in FILE
    #[arg(long, value_name = "FILE")]
    pub audit_key: Option<PathBuf>,
    /// Leave the log, its key and approvals to the `gatectl serve` on this socket
    #[arg(long, value_name = "SOCKET", conflicts_with_all = ["audit_log", "audit_key"])]
    pub server: Option<PathBuf>,
    /// Use this agent's profile: claude, codex, gemini, copilot, qwen, opencode, pi, cline, crush, droid, aider, cursor, vscode,
    /// goose, kiro or windsurf [default: by the program that `run` starts]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
}

impl From<PolicyArgs> for PolicyOptions {
    fn from(args: PolicyArgs) -> PolicyOptions {
        PolicyOptions {
            preset: args.preset,
            workspaces: args.workspace,
            policy: args.policy,
            jails: args.jail,
            audit_log: args.audit_log,
            audit_key: args.audit_key,
            server: args.server,
            agent: args.agent,
        }
    }
}

impl PolicyArgs {
    /// The options as words that mean the same in any directory.
    pub fn words(&self) -> Result<Vec<String>> {
        let lists = [
            ("--workspace", &self.workspace[..]),
            ("--policy", self.policy.as_slice()),
            ("--jail", &self.jail),
            ("--audit-log", self.audit_log.as_slice()),
            ("--audit-key", self.audit_key.as_slice()),
            ("--server", self.server.as_slice()),
        ];
        let mut words = Vec::from_iter(self.preset.iter().flat_map(|name| ["--preset".into(), name.clone()]));
        for (option, paths) in lists {
            for path in paths {
                words.extend([option.to_owned(), absolute(path)?]);
            }
        }
        Ok(words)
    }

    pub fn policy_spec(&self) -> Result<PolicySpec> {
        PolicyOptions::from(self.clone()).policy_spec()
    }
}

#[derive(clap::Args)]
pub struct GateArgs {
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
    policy: PolicyArgs,
}

impl GateArgs {
    pub fn spec(self) -> Result<GateSpec> {
        let options = GateOptions {
            policy: self.policy.into(),
            tools: self.tools,
            except: self.except,
            android_sdk: self.android_sdk,
            asks_here: self.ask_here,
        };
        options.spec()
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

#[derive(clap::Args)]
pub struct EnforcementArgs {
    /// Judge every exec of the process tree, by whatever path [default for a known agent]
    #[arg(long, conflicts_with = "ask_here")]
    supervise: bool,
    /// Only judge calls by name, even for a known agent
    #[arg(long, conflicts_with_all = ["supervise", "confine", "confine_network", "confine_secrets"])]
    no_supervise: bool,
    /// Supervise, and let the kernel refuse writes that policy does not allow
    #[arg(long, conflicts_with = "ask_here")]
    confine: bool,
    /// Confine, and judge each connection: a call gets the hosts that it was admitted for, and code gets loopback
    #[arg(long, conflicts_with = "ask_here")]
    confine_network: bool,
    /// Confine, and hide the home's credentials from all but the tools that they belong to
    #[arg(long, conflicts_with = "ask_here")]
    confine_secrets: bool,
    /// Do not attach a known agent's hook, so that its file tools and MCP calls go unseen
    #[arg(long)]
    no_hook: bool,
    /// Supervise, and judge each request that a program makes of an adb server, also with no `adb` command
    #[arg(long, conflicts_with_all = ["no_supervise", "ask_here"])]
    adb_gate: bool,
}

impl EnforcementArgs {
    pub fn wishes(&self) -> Wishes {
        let extras = Extras { network: self.confine_network, secrets: self.confine_secrets };
        Wishes { enforcement: self.asked(), hook: !self.no_hook, adb_gate: self.adb_gate, extras, is_doctors: false }
    }

    fn asked(&self) -> Option<Enforcement> {
        if self.confine || self.confine_network || self.confine_secrets {
            Some(Enforcement::Confined)
        } else if self.supervise || self.adb_gate {
            Some(Enforcement::Supervised)
        } else if self.no_supervise {
            Some(Enforcement::Path)
        } else {
            None
        }
    }
}
