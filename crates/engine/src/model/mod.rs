//! The types that analysis, policy and the gate share.

mod access;
mod action;
mod cause;
pub(crate) mod connection;
mod decision;
mod effect;
mod facts;
mod finding;
mod origin;
mod routine;
mod tool_use;
mod victim;
pub(crate) mod word;

pub use access::Access;
pub use action::{Action, Call, DeviceState, Entrance, Obstacle};
pub use cause::{Cause, Circumstance};
pub(crate) use cause::{Explanation, Trigger};
pub use connection::{Connection, Destination, Ground};
pub use decision::{Decision, DeviceView, EffectView, JudgedFinding, Reason, Stake};
pub(crate) use effect::named;
pub use effect::{Effect, Layer, Level, Mark, Marks};
pub use facts::DeviceCommand;
pub(crate) use facts::{
    Fact, Facts, GivenOption, Hazard, Invocation, ProgramUse, Rewrite, Sweep, TouchedPath, WindowsCall,
};
pub use finding::{Finding, Target};
pub use origin::Origin;
pub use routine::Routine;
pub use tool_use::{MCP_PREFIX, ToolUse, Usage, Verb};
pub use victim::{Loss, Outlook, Threat, Victim, WhichFiles, WhichRefs};
pub(crate) use word::{Form, Word};
