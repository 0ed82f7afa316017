//! The bounds on judging one call. Input past one is refused, never judged in part.

/// Commands inside commands, and compound statements or substitutions inside one another.
pub const NESTING: usize = 40;
/// Commands in one call, counting every inner one.
pub const COMMANDS: usize = 20_000;
/// File look-ups for one call. One plain path component costs one.
pub const LOOKUPS: usize = 200_000;
/// Names of a directory's listing that cost one look-up.
pub const NAMES_IN_A_LOOKUP: usize = 8;
/// Symbolic links followed in one path, as in the kernel.
pub const LINKS: usize = 40;
/// Words that one brace expansion, or hosts that one URL pattern, may stand for.
pub const EXPANSIONS: usize = 256;
/// Bytes of shell text in one script.
pub const SCRIPT_BYTES: usize = 1 << 20;
/// Targets of one effect that a report or a record lists. All of them are judged.
pub const LISTED_TARGETS: usize = 32;
/// Variables that one script sets.
pub const VARIABLES: usize = 512;
/// Bytes of a variable's value that is followed. A longer one counts as unread, which refuses nothing.
pub const VALUE_BYTES: usize = 64 << 10;
/// Statements that following `for` loops value by value may come to. Past that a loop's variable counts as unread.
pub const LOOP_STATEMENTS: usize = 2000;
