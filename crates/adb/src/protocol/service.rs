//! What a client opens on a device, once it has selected one.

use super::words;

#[derive(Debug, PartialEq)]
pub enum Service {
    Shell(Shell),
    Sync,
    /// Anything else, with adb's words for it.
    Other(Vec<String>),
    Unknown,
}

#[derive(Debug, PartialEq)]
pub struct Shell {
    pub command: String,
    /// It has packets, and so a standard error and an exit status.
    pub is_v2: bool,
    /// With no packets a device always uses a pty.
    pub has_pty: bool,
}

impl Shell {
    pub fn words(command: &str) -> Vec<String> {
        match command {
            "" => words(["shell"]),
            _ if command.starts_with('-') => words(["shell", "--", command]),
            _ => words(["shell", command]),
        }
    }
}

const SOCKETS: [&str; 7] = ["tcp", "local", "localabstract", "localreserved", "localfilesystem", "jdwp", "vsock"];

impl Service {
    pub fn parse(request: &str) -> Service {
        // adbd drops these too.
        let request = request.trim_end_matches('\0');
        let (head, rest) = request.split_once(':').unwrap_or((request, ""));
        let has_colon = head != request;
        let with_words = |first: &str, separator: char| {
            let others = rest.split(separator).filter(|word| !word.is_empty() || separator == '\0');
            std::iter::once(first).chain(others).map(str::to_owned).collect()
        };
        let mut options = head.split(',');
        Service::Other(match (options.next().unwrap_or_default(), rest) {
            ("abb" | "abb_exec", _) if has_colon && !head.contains(',') => with_words("abb", '\0'),
            _ if request.contains('\0') => return Service::Unknown,
            ("shell", command) if has_colon => {
                let is_v2 = options.clone().any(|option| option == "v2");
                let wants_pty = options.rfind(|option| matches!(*option, "pty" | "raw")).map(|kind| kind == "pty");
                let has_pty = !is_v2 || wants_pty.unwrap_or(command.is_empty());
                return Service::Shell(Shell { command: command.to_owned(), is_v2, has_pty });
            }
            _ if head.contains(',') => return Service::Unknown,
            (name @ ("jdwp" | "track-jdwp" | "track-app"), "") => words([name]),
            ("reconnect", "") => words(["reconnect", "device"]),
            _ if !has_colon => return Service::Unknown,
            ("sync", "") => return Service::Sync,
            ("exec", "") => words(["exec-out"]),
            ("exec", command) => words(["exec-out", command]),
            ("reverse", command) => return tunnel("reverse", command).map_or(Service::Unknown, Service::Other),
            (name @ ("root" | "unroot" | "usb"), "") => words([name]),
            (name @ ("reboot" | "tcpip" | "remount" | "disable-verity" | "enable-verity"), _) => with_words(name, ' '),
            // adbd gives these words to a shell.
            ("backup", arguments) => words(["exec-out", &format!("bu backup {arguments}")]),
            ("restore", "") => words(["restore", "-"]),
            ("framebuffer", "") => words(["exec-out", "screencap"]),
            ("sideload" | "sideload-host", _) => words(["sideload", "-"]),
            ("rescue-install", _) => words(["rescue", "install", "-"]),
            ("rescue-getprop", _) => words(["rescue", "getprop"]),
            ("rescue-wipe", _) => words(["rescue", "wipe", "userdata"]),
            (name, _) if SOCKETS.contains(&name) => words(["raw", request]),
            _ => return Service::Unknown,
        })
    }
}

/// The words of `adb forward` or `adb reverse`, whose requests have the same forms.
pub(super) fn tunnel(subcommand: &str, command: &str) -> Option<Vec<String>> {
    let (name, rest) = command.split_once(':').unwrap_or((command, ""));
    let is_end = |end: &&str| !end.starts_with('-') && !end.is_empty();
    Some(match (name, rest) {
        ("list-forward", "") => words([subcommand, "--list"]),
        ("killforward-all", "") => words([subcommand, "--remove-all"]),
        ("killforward", end) if is_end(&end) => words([subcommand, "--remove", end]),
        ("forward", ends) => {
            let (near, far) = ends.strip_prefix("norebind:").unwrap_or(ends).split_once(';')?;
            [near, far].iter().all(is_end).then(|| words([subcommand, near, far]))?
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_has_its_words() {
        for (request, expected) in [
            ("shell:ls", "pty ls"),
            ("shell,v2,TERM=xterm,raw:ls /a:b\0", "v2 ls /a:b"),
            ("shell,v2:ls", "v2 ls"),
            ("shell,v2:", "v2 pty "),
            ("shell,v2,raw,pty:sh", "v2 pty sh"),
            ("shell,raw:", "pty "),
            ("shell:ls\0; reboot", "?"),
            ("shell", "?"),
            ("exec,v2:ls", "?"),
            ("abb_exec:package\0clear\0a\0", "abb|package|clear|a"),
            ("reverse:forward:norebind:tcp:1;tcp:2", "reverse|tcp:1|tcp:2"),
            ("reverse:forward:--list;x", "?"),
            ("reboot:", "reboot"),
            ("backup:-all;reboot", "exec-out|bu backup -all;reboot"),
            ("tcp:9008", "raw|tcp:9008"),
            ("dev:/dev/block/sda", "?"),
            ("sync:", "sync"),
            ("", "?"),
        ] {
            let found = match Service::parse(request) {
                Service::Shell(Shell { command, is_v2, has_pty }) => {
                    format!("{}{}{command}", if is_v2 { "v2 " } else { "" }, if has_pty { "pty " } else { "" })
                }
                Service::Sync => "sync".into(),
                Service::Other(words) => words.join("|"),
                Service::Unknown => "?".into(),
            };
            assert_eq!(found, expected, "{request:?}");
        }
    }
}
