//! Kinds of call that reach beyond the machine, and are a day's ordinary work all the same. A rule can name one.

use super::{Effect, named};

named! {
    Routine {
        /// A push of branches that are neither default nor protected, to a configured remote.
        TopicPush = "topic-push",
        /// Opening or editing a pull request or an issue, in a repository that is one of the workspace's remotes.
        Proposal = "proposal",
        /// Commenting on one there.
        Comment = "comment",
        /// A request to a public host with no body and no credential, whose answer is not run.
        PlainFetch = "plain-fetch",
    }
}

impl Routine {
    /// The effects that belong to it. Any other of the same command is judged as ever.
    pub fn effects(self) -> &'static [Effect] {
        match self {
            // `--force-with-lease` overwrites.
            Routine::TopicPush => &[Effect::Publish, Effect::Destroy],
            Routine::Proposal | Routine::Comment => &[Effect::Publish],
            Routine::PlainFetch => &[Effect::NetOther],
        }
    }
}
