//! Who issued a call.

use super::named;

named! {
    #[derive(Default)]
    Origin {
        /// The launched program: its commands, the shell text that it starts, and wrappers and inline code in that text.
        /// Any call whose origin is in doubt counts as this.
        #[default]
        Agent = "agent",
        /// Something that an admitted call ran from a file of code.
        Program = "program",
        /// The agent for itself, not at the model's request.
        Housekeeping = "housekeeping",
    }
}
