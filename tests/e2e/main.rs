//! End-to-end tests of the built binaries, with real tools on scratch directories and loopback servers.
//!
//! A destructive command or a forbidden address only ever goes to `gatectl check` or to a recording stand-in.

mod adapters;
mod adb_gate;
mod agent_daemons;
mod agent_moves;
mod agent_tools;
mod agents;
mod approval;
mod attached;
mod audit;
mod cases;
mod catalog;
mod check;
mod compatibility;
mod confine;
mod device;
mod docs;
mod failures;
mod gates;
mod git;
mod hook_runners;
mod hooks;
mod install;
mod layers;
mod mcp;
mod mksh;
mod origins;
mod policy_tools;
mod properties;
mod reading;
mod real_tools;
mod rules;
mod secrets;
mod serve;
mod stakes;
mod submit;
mod supervise;
mod support;
mod surroundings;
mod transparency;
mod undo;
mod values;
mod workloads;
