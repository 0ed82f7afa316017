//! The words that a shell carries out by itself, and the variables that it acts on.

/// These touch nothing but the shell's own state.
const INERT: &str = ": true false echo printf pwd set unset shift exit return break continue read wait type hash umask \
    shopt alias unalias getopts let jobs fg bg disown times dirs mapfile readarray complete compgen bind enable help \
    ulimit setopt unsetopt emulate test [ [[";
const DECLARING: &str = "export readonly local declare typeset";
const OTHERS: &str = "cd pushd popd eval exec command builtin trap source .";
const LOADERS: &str = "PATH LD_PRELOAD LD_AUDIT LD_LIBRARY_PATH BASH_ENV ENV FPATH PS4 EXECSHELL";

/// These set variables that their arguments name.
const SETTING: &str = "read unset mapfile readarray getopts let wait";
/// The shell changes these by itself.
const RESTLESS: &str = "_ PWD OLDPWD REPLY OPTARG OPTIND MAPFILE COPROC RANDOM SRANDOM SECONDS LINENO EPOCHSECONDS \
    EPOCHREALTIME PIPESTATUS FUNCNAME DIRSTACK GROUPS HISTCMD UID EUID PPID SHELLOPTS";

pub(crate) fn sets_variables(name: &str) -> bool {
    is_in(SETTING, name) || declares(name)
}

pub(crate) fn is_restless(variable: &str) -> bool {
    is_in(RESTLESS, variable) || variable.starts_with("BASH")
}

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub(crate) fn is_builtin(name: &str) -> bool {
    is_inert(name) || declares(name) || is_in(OTHERS, name)
}

pub(crate) fn is_inert(name: &str) -> bool {
    is_in(INERT, name)
}

/// Whether the builtin's operands are assignments.
pub(crate) fn declares(name: &str) -> bool {
    is_in(DECLARING, name)
}

pub(crate) fn is_test(name: &str) -> bool {
    matches!(name, "test" | "[" | "[[")
}

/// Whether the builtin only runs the command that follows it.
pub(crate) fn is_prefix(name: &str) -> bool {
    matches!(name, "command" | "builtin")
}

/// Whether the variable changes which program a name runs, or loads code into it.
pub(crate) fn is_loader(variable: &str) -> bool {
    is_in(LOADERS, variable)
}
