//! What a client asks of the server.

use super::service::{Service, tunnel};
use super::words;

/// Which device is meant.
#[derive(Clone, Debug, PartialEq)]
pub enum Selector {
    Any,
    Usb,
    Emulator,
    /// A serial, or an alias such as `model:Pixel` or an address with no port.
    Serial(String),
    Id(u64),
}

impl Selector {
    /// The request that asks `command` of the server, about this device.
    pub fn request(&self, command: &str) -> String {
        match self {
            Selector::Any => format!("host:{command}"),
            Selector::Usb => format!("host-usb:{command}"),
            Selector::Emulator => format!("host-local:{command}"),
            Selector::Serial(serial) => format!("host-serial:{serial}:{command}"),
            Selector::Id(id) => format!("host-transport-id:{id}:{command}"),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Request {
    /// With `wants_id`, the answer goes on with eight bytes.
    Select {
        selector: Selector,
        wants_id: bool,
    },
    Host(Host),
    Device(Service),
    Unknown,
}

/// A request that the server answers itself.
#[derive(Debug, PartialEq)]
pub struct Host {
    pub selector: Selector,
    /// It is the request without its prefix.
    pub command: String,
    pub kind: Kind,
    /// adb's words for it.
    pub words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A client finds out which forms of the protocol it may use. That is no action, and is not judged.
    Handshake,
    /// It is answered at once.
    Quick,
    /// Its answer may take any time.
    Slow,
    /// It changes something about one device.
    OnDevice,
    Kill,
}

impl Request {
    pub fn parse(request: &str) -> Request {
        if !request.starts_with("host") {
            return Request::Device(Service::parse(request));
        }
        let known = split_prefix(request).filter(|_| !request.contains('\0')).and_then(|(selector, command)| {
            let selection = if selector == Selector::Any { selection(command) } else { None };
            selection.or_else(|| host(selector, command).map(Request::Host))
        });
        known.unwrap_or(Request::Unknown)
    }
}

fn split_prefix(request: &str) -> Option<(Selector, &str)> {
    let (prefix, rest) = request.split_once(':')?;
    Some(match prefix {
        "host" => (Selector::Any, rest),
        "host-usb" => (Selector::Usb, rest),
        "host-local" => (Selector::Emulator, rest),
        "host-transport-id" => {
            let (id, command) = rest.split_once(':')?;
            (Selector::Id(id.parse().ok()?), command)
        }
        "host-serial" => {
            let length = serial_length(rest)?;
            (Selector::Serial(rest[..length].to_owned()), &rest[length + 1..])
        }
        _ => return None,
    })
}

/// A serial may hold colons, so the server goes by its form: a qualifier and a name, or an address and perhaps a port.
fn serial_length(text: &str) -> Option<usize> {
    let colon_from = |start: usize| Some(start + text.get(start..)?.find(':')?);
    let starts_with =
        |prefixes: &[&str]| prefixes.iter().find(|prefix| text.starts_with(**prefix)).map(|prefix| prefix.len());
    if let Some(name) = starts_with(&["usb:", "product:", "model:", "device:", "localfilesystem:"]) {
        return colon_from(name);
    }
    let host = starts_with(&["tcp:", "udp:", "vsock:"]).unwrap_or(0);
    let after_brackets = if text[host..].starts_with('[') { text.find(']') } else { None };
    let end = colon_from(after_brackets.unwrap_or(host))?;
    let is_port = |port_end: &usize| text[end + 1..*port_end].bytes().all(|byte| byte.is_ascii_digit());
    Some(colon_from(end + 1).filter(is_port).unwrap_or(end)).filter(|&length| length > 0)
}

fn selection(command: &str) -> Option<Request> {
    let selector = match command.split_once(':').unwrap_or((command, "")) {
        ("transport-any", "") | ("tport", "any") => Selector::Any,
        ("transport-usb", "") | ("tport", "usb") => Selector::Usb,
        ("transport-local", "") | ("tport", "local") => Selector::Emulator,
        ("transport-id", id) => Selector::Id(id.parse().ok()?),
        ("transport", serial) => Selector::Serial(serial.to_owned()),
        ("tport", rest) => Selector::Serial(rest.strip_prefix("serial:")?.to_owned()),
        _ => return None,
    };
    Some(Request::Select { selector, wants_id: command.starts_with("tport") })
}

fn host(selector: Selector, command: &str) -> Option<Host> {
    let (name, rest) = command.split_once(':').unwrap_or((command, ""));
    let (kind, words) = match (name, rest) {
        ("version" | "features" | "host-features", "") => (Kind::Handshake, words([name])),
        ("devices" | "get-state" | "get-serialno" | "get-devpath" | "server-status", "") => {
            (Kind::Quick, words([name]))
        }
        ("devices-l", "") => (Kind::Quick, words(["devices", "-l"])),
        // An emulator that has started tells the server to look for it.
        ("emulator", port) if port.parse::<u16>().is_ok() => (Kind::Slow, words(["devices", command])),
        ("track-devices" | "track-devices-l" | "track-devices-proto-binary" | "track-devices-proto-text", "") => {
            (Kind::Quick, words(["track-devices"]))
        }
        ("mdns", "check" | "services") => (Kind::Slow, words([name, rest])),
        ("track-mdns-services" | "list-mdns-known-hosts", "") => (Kind::Slow, words(["mdns", name])),
        (_, "") if name.starts_with("wait-for-") => (Kind::Slow, words(["get-state", name])),
        ("connect" | "disconnect", address) => (Kind::Slow, words([name, address])),
        ("pair", rest) => {
            let (password, address) = rest.split_once(':')?;
            (Kind::Slow, words([name, address, password]))
        }
        ("reconnect-offline", "") => (Kind::Slow, words(["reconnect", "offline"])),
        ("reconnect" | "attach" | "detach", "") => (Kind::OnDevice, words([name])),
        ("kill", "") => (Kind::Kill, words(["kill-server"])),
        ("list-forward" | "killforward-all", "") => (Kind::Quick, tunnel("forward", command)?),
        _ => (Kind::OnDevice, tunnel("forward", command)?),
    };
    Some(Host { selector, command: command.to_owned(), kind, words })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_request_is_read_as_the_server_reads_it() {
        for (request, expected) in [
            ("host:version", "Any version"),
            ("host-serial:127.0.0.1:7001:features", r#"Serial("127.0.0.1:7001") features"#),
            ("host-serial:127.0.0.1:forward:tcp:1;tcp:2", r#"Serial("127.0.0.1") forward tcp:1 tcp:2"#),
            ("host-serial:[::1]:5555:get-state", r#"Serial("[::1]:5555") get-state"#),
            ("host-serial:usb:1:get-state", r#"Serial("usb:1") get-state"#),
            ("host-serial:tcp:a:5:killforward:tcp:1", r#"Serial("tcp:a:5") forward --remove tcp:1"#),
            ("host-transport-id:2:wait-for-any-disconnect", "Id(2) get-state wait-for-any-disconnect"),
            ("host:pair:123:a:5", "Any pair a:5 123"),
            ("host:tport:serial:a:5", r#"select Serial("a:5") true"#),
            ("host:transport-local", "select Emulator false"),
            ("host-serial:x:transport:a", "?"),
            ("host-local:tport:serial:a", "?"),
            ("host-serial::features", "?"),
            ("host:version\0", "?"),
            ("host:new", "?"),
        ] {
            let found = match Request::parse(request) {
                Request::Select { selector, wants_id } => format!("select {selector:?} {wants_id}"),
                Request::Host(Host { selector, words, .. }) => format!("{selector:?} {}", words.join(" ")),
                Request::Device(_) | Request::Unknown => "?".into(),
            };
            assert_eq!(found, expected, "{request}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_serial_comes_back_out_of_its_request(serial in r"[A-Z][A-Z0-9.-]{0,8}(:[0-9]{1,5})?|\[[:a-f]{2,6}\]:[0-9]{1,5}|(usb|model):[a-z0-9]{1,4}") {
            let selector = Selector::Serial(serial);
            let Request::Host(host) = Request::parse(&selector.request("forward:tcp:1;tcp:2")) else { panic!("{selector:?}") };
            prop_assert_eq!(host.selector, selector);
        }
    }
}
