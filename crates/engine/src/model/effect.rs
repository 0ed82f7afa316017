//! The vocabulary that the catalog and policy share: effects, marks, levels and layers.

use serde::{Deserialize, Serialize};

/// An enum whose variants each have one spelling in data files, messages and JSON.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            pub const ALL: &[$name] = &[$($name::$variant,)*];
            pub const NAMES: &[&str] = &[$($text,)*];

            pub fn name(self) -> &'static str {
                Self::NAMES[self.index()]
            }

            /// Its place in `ALL`, and so in any table that is made from that.
            pub fn index(self) -> usize {
                self as usize
            }

            pub fn from_name(name: &str) -> Option<$name> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named;

named! {
    /// Something that a command will do. Effects are ordered only so that every listing has them in the same order.
    #[derive(PartialOrd, Ord)]
    Effect {
        Read = "read",
        ReadSecret = "read.secret",
        Write = "write",
        Discard = "discard",
        WriteOutside = "write.outside",
        Code = "code",
        NetListed = "net.listed",
        NetOther = "net.other",
        NetInference = "net.inference",
        Publish = "publish",
        Destroy = "destroy",
        System = "system",
        Wipe = "wipe",
        Unknown = "unknown",
        DeviceRead = "device.read",
        DeviceUse = "device.use",
        DeviceErase = "device.erase",
        DeviceAdmin = "device.admin",
    }
}

impl Effect {
    /// The effect in plain words, for where the catalog gives no reason of its own.
    pub fn meaning(self) -> &'static str {
        match self {
            Effect::Read => "reads",
            Effect::ReadSecret => "reads credentials",
            Effect::Write => "changes files or local state",
            Effect::Discard => "throws away work or data that may exist nowhere else",
            Effect::WriteOutside => "writes outside the workspace",
            Effect::Code => "runs code that the gate cannot read",
            Effect::NetListed => "fetches from a listed host, or a configured remote or registry",
            Effect::NetOther => "contacts a host that is not listed",
            Effect::NetInference => "contacts a model provider or an inference server",
            Effect::Publish => "sends data or makes a change beyond this machine",
            Effect::Destroy => "deletes or overwrites something beyond this machine",
            Effect::System => "changes this system or acts with other privileges",
            Effect::Wipe => "erases or overwrites a whole disk or device",
            Effect::Unknown => "is not in the catalog, so what it does is unassessed",
            Effect::DeviceRead => "reads from the device",
            Effect::DeviceUse => "operates the device or changes its state",
            Effect::DeviceErase => "erases data on the device",
            Effect::DeviceAdmin => "administers the device",
        }
    }

    pub fn is_on_device(self) -> bool {
        matches!(self, Effect::DeviceRead | Effect::DeviceUse | Effect::DeviceErase | Effect::DeviceAdmin)
    }
}

named! {
    /// A circumstance of an effect. A preset may add to the risk for it, or deny it outright.
    Mark {
        Recursive = "recursive",
        Forced = "forced",
        /// Deleting a tree outside the workspace and temp.
        OutsideTree = "outside-tree",
        /// Writing under `/etc`, `/boot` or `/usr`.
        SystemPath = "system-path",
        ForgedTime = "forged-time",
        /// It takes something away in passing, as Gradle's tests do the app that they installed.
        SideEffect = "side-effect",
        /// `find -exec` and its kin.
        PerFile = "per-file",
    }
}

/// A set of [`Mark`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks(u8);

impl Marks {
    pub const NONE: Marks = Marks(0);

    pub fn with(self, mark: Mark) -> Marks {
        Marks(self.0 | 1 << mark.index())
    }

    pub fn union(self, other: Marks) -> Marks {
        Marks(self.0 | other.0)
    }

    pub fn has(self, mark: Mark) -> bool {
        self.with(mark) == self
    }

    pub fn iter(self) -> impl Iterator<Item = Mark> {
        Mark::ALL.iter().copied().filter(move |&mark| self.has(mark))
    }
}

impl FromIterator<Mark> for Marks {
    fn from_iter<I: IntoIterator<Item = Mark>>(marks: I) -> Marks {
        marks.into_iter().fold(Marks::NONE, Marks::with)
    }
}

named! {
    /// What must happen before a call runs. The stricter of two levels is the greater.
    Level {
        Run = "run",
        /// Runs without waiting, and is pointed out to the operator.
        Plan = "plan",
        Ask = "ask",
        Typed = "typed",
        Deny = "deny",
    }
}

/// Orders an enum by one of its methods, so that no meaning hangs on the order of its variants.
macro_rules! ordered_by {
    ($name:ident, $method:ident) => {
        impl Ord for $name {
            fn cmp(&self, other: &$name) -> std::cmp::Ordering {
                self.$method().cmp(&other.$method())
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &$name) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }
    };
}

ordered_by!(Level, strictness);
ordered_by!(Layer, turn);

impl Level {
    fn strictness(self) -> u8 {
        match self {
            Level::Run => 0,
            Level::Plan => 1,
            Level::Ask => 2,
            Level::Typed => 3,
            Level::Deny => 4,
        }
    }
    /// Whether a call at this level does not run by itself.
    pub fn stops(self) -> bool {
        matches!(self, Level::Ask | Level::Typed | Level::Deny)
    }

    /// The `decision` of a report or a record.
    pub fn decision(self) -> &'static str {
        if self == Level::Deny { "deny" } else { "allow" }
    }

    /// The `confirm` of a report or a record.
    pub fn confirm(self) -> &'static str {
        match self {
            Level::Run | Level::Deny => "none",
            Level::Plan => "plan",
            Level::Ask => "action",
            Level::Typed => "typed",
        }
    }
}

named! {
    /// Where a rule comes from. The layer that applies later is the greater.
    Layer {
        Floor = "floor",
        Jail = "jail",
        Preset = "preset",
        /// A coding agent's built-in profile.
        Agent = "agent",
        Base = "base",
        Project = "project",
        User = "user",
    }
}

impl Layer {
    /// The layers that hold rules, in the order in which they apply.
    pub(crate) const WITH_RULES: [Layer; 5] = [Layer::Preset, Layer::Agent, Layer::Base, Layer::Project, Layer::User];

    fn turn(self) -> u8 {
        match self {
            Layer::Floor => 0,
            Layer::Jail => 1,
            Layer::Preset => 2,
            Layer::Agent => 3,
            Layer::Base => 4,
            Layer::Project => 5,
            Layer::User => 6,
        }
    }
}
