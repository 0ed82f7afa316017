//! Hosts: finding the host in a URL, and giving every spelling of it one form. Nothing is ever resolved.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::policy::{HostPattern, HostRule};
use crate::{limits, pattern, text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub host: Host,
    pub port: Option<u16>,
}

const PRIVATE_DOMAINS: [&str; 11] =
    ["localhost", "local", "localdomain", "internal", "intranet", "lan", "home", "corp", "private", "arpa", "svc"];

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Name(name) => f.write_str(name)?,
            Host::Address(IpAddr::V4(address)) => write!(f, "{address}")?,
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]")?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl Endpoint {
    /// `[user@]host[:port]`, where the host may be an IPv6 address with or without brackets.
    pub fn parse(authority: &str) -> Option<Endpoint> {
        let place = authority.rsplit('@').next()?;
        let (host, port) = match place.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, after)) => (host, after.strip_prefix(':')),
            None if place.matches(':').count() > 1 && ipv6(place).is_some() => (place, None),
            None => place.split_once(':').map_or((place, None), |(host, port)| (host, Some(port))),
        };
        let host = fold(host);
        let host = match ipv6(&host).or_else(|| ipv4(&host).map(IpAddr::V4)) {
            Some(address) => Host::Address(address),
            None if host.is_empty() => return None,
            None => Host::Name(host),
        };
        Some(Endpoint { host, port: port.and_then(|port| port.parse().ok()) })
    }

    /// An IPv6 address that stands for an IPv4 one becomes that.
    pub fn of_address(address: IpAddr, port: Option<u16>) -> Endpoint {
        let address = match address {
            IpAddr::V6(address) => unwrapped(address),
            address => address,
        };
        Endpoint { host: Host::Address(address), port }
    }

    /// Whether its name or its address says that it is on the open internet.
    pub fn is_public(&self) -> bool {
        match &self.host {
            Host::Name(name) => name.rsplit_once('.').is_some_and(|(_, top)| !PRIVATE_DOMAINS.contains(&top)),
            Host::Address(IpAddr::V4(address)) => {
                let is_shared = matches!(address.octets(), [100, 64..=127, ..]);
                !(address.is_private() || address.is_link_local() || is_shared || self.is_loopback())
            }
            Host::Address(IpAddr::V6(address)) => address.segments()[0] & 0xe000 == 0x2000,
        }
    }

    pub fn is_loopback(&self) -> bool {
        match &self.host {
            Host::Name(name) => name == "localhost" || name.ends_with(".localhost"),
            Host::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }
}

/// Undoes percent-encoding, case, trailing dots, and the Unicode forms that IDNA maps to ASCII.
fn fold(host: &str) -> String {
    let narrow = |character: char| match u32::from(character) {
        0xAD | 0x34F | 0x180B..=0x180F | 0x200B..=0x200D | 0x2060..=0x2064 | 0xFE00..=0xFE0F | 0xFEFF | 9 | 10 | 13 => {
            String::new()
        }
        0x3002 | 0xFF61 => ".".into(),
        0x24EA | 0x2070 => "0".into(),
        0xB9 => "1".into(),
        code @ (0xB2 | 0xB3 | 0x2074..=0x2079 | 0x2080..=0x2089) => (code & 0xF).to_string(),
        code @ 0x2460..=0x2473 => (code - 0x245F).to_string(),
        code @ 0x1D7CE..=0x1D7FF => ((code - 0x1D7CE) % 10).to_string(),
        code @ 0x24B6..=0x24E9 => char::from(b'a' + ((code - 0x24B6) % 26) as u8).into(),
        code @ 0x1D400..=0x1D6A3 => char::from(b'a' + ((code - 0x1D400) % 26) as u8).into(),
        code @ 0xFF01..=0xFF5E => char::from((code - 0xFEE0) as u8).into(),
        _ => character.into(),
    };
    let host: String = percent_decode(host).chars().map(narrow).collect();
    host.trim_end_matches('.').to_ascii_lowercase()
}

pub(crate) fn percent_decode(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = text::to_bytes(pieces.next().unwrap_or_default()).into_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| !digits.starts_with('+'));
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(byte.unwrap_or(b'%'));
        bytes.extend(text::to_bytes(if byte.is_some() { &piece[2..] } else { piece }).iter());
    }
    text::from_bytes(&bytes)
}

/// An address as `inet_aton` reads it: one to four numbers, each decimal, octal or hex.
fn ipv4(host: &str) -> Option<Ipv4Addr> {
    let number = |part: &str| match part.strip_prefix("0x") {
        _ if part.contains('+') => None,
        Some("") => Some(0),
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => u32::from_str_radix(part, if part.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let numbers: Vec<u32> = host.split('.').map(number).collect::<Option<_>>()?;
    let (&last, leading) = numbers.split_last()?;
    if leading.len() > 3 || leading.iter().any(|&byte| byte > 255) || u64::from(last) >> (32 - 8 * leading.len()) != 0 {
        return None;
    }
    Some(Ipv4Addr::from(leading.iter().zip([24, 16, 8]).fold(last, |address, (byte, shift)| address | byte << shift)))
}

/// An IPv6 address, or the IPv4 address that it maps, embeds or translates to.
fn ipv6(host: &str) -> Option<IpAddr> {
    host.split('%').next()?.parse().ok().map(unwrapped)
}

fn unwrapped(address: Ipv6Addr) -> IpAddr {
    let embeds = matches!(
        address.segments(),
        [0, 0, 0, 0, 0, 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] | [0, 0, 0, 0, 0, 0, 1..=0xffff, _]
    );
    if embeds { IpAddr::V4(Ipv4Addr::from(address.to_bits() as u32)) } else { IpAddr::V6(address) }
}

/// The scheme of `url` in lower case, and what follows its slashes. curl accepts one to three of them.
pub(crate) fn split_scheme(url: &str) -> Option<(String, &str)> {
    let (scheme, rest) = url.split_once(':')?;
    let scheme = scheme.to_ascii_lowercase();
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let is_known = ["http", "https", "ftp", "file"].contains(&scheme.as_str());
    (is_scheme && (rest.starts_with("//") || is_known && rest.starts_with(['/', '\\']))).then_some((scheme, rest))
}

/// The path of a `file:` URL.
pub(crate) fn file_path(url: &str) -> Option<String> {
    let (_, rest) = url.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file"))?;
    let path = rest.strip_prefix("//").map_or(rest, |rest| rest.find('/').map_or("/", |at| &rest[at..]));
    Some(percent_decode(path.split(['?', '#']).next().unwrap_or(path)))
}

/// Every host that `url` may reach. Parsers disagree on whether `\` ends the host, so both readings count.
pub(crate) fn url_endpoints(url: &str) -> Vec<Endpoint> {
    let url = url.trim_matches(|c: char| c <= ' ');
    let rest = split_scheme(url).map_or(url, |(_, rest)| rest).trim_start_matches(['/', '\\']);
    let reading = |ends: &[char]| Endpoint::parse(rest.split(ends).next()?);
    let mut endpoints: Vec<Endpoint> =
        [reading(&['/', '?', '#']), reading(&['/', '?', '#', '\\'])].into_iter().flatten().collect();
    endpoints.dedup();
    endpoints
}

/// The URLs that curl's `{a,b}` and `[1-9]` stand for, as far as they bear on the host or on a local file.
pub(crate) fn expand_url(url: &str) -> Option<Vec<String>> {
    let mut done = Vec::new();
    let mut pending = vec![(url.to_owned(), 0)];
    let mut steps = 0;
    while let Some((url, from)) = pending.pop() {
        steps += 1;
        if steps > 2 * limits::EXPANSIONS {
            return None;
        }
        let open = url[from..].find(['{', '[']).map(|at| from + at).filter(|&open| {
            let before = &url[..open];
            let after_scheme = split_scheme(before).map_or(before, |(_, rest)| rest).trim_start_matches('/');
            !after_scheme.contains(['/', '?', '#']) || file_path(before).is_some()
        });
        let Some((open, close)) = open.and_then(|open| Some((open, open + url[open..].find(['}', ']'])?))) else {
            done.push(url);
            continue;
        };
        let inside = &url[open + 1..close];
        let choices = if url[open..].starts_with('{') {
            Some(inside.split(',').map(str::to_owned).collect())
        } else {
            range(inside)
        };
        match choices {
            Some(choices) if choices.len() > limits::EXPANSIONS => return None,
            Some(choices) => {
                pending.extend(choices.iter().map(|choice| ([&url[..open], choice, &url[close + 1..]].concat(), open)))
            }
            None => pending.push((url, close)),
        }
    }
    Some(done)
}

fn range(inside: &str) -> Option<Vec<String>> {
    let (first, last) = inside.split(':').next()?.split_once('-')?;
    let most = limits::EXPANSIONS + 1;
    match (first.parse::<u64>(), last.parse::<u64>()) {
        (Ok(low), Ok(high)) => {
            Some((low..=high).take(most).map(|number| format!("{number:0width$}", width = first.len())).collect())
        }
        _ => Some((first.parse::<char>().ok()?..=last.parse().ok()?).take(most).map(String::from).collect()),
    }
}

/// The host of `[user@]host:path`, which is remote when its colon comes before any slash.
pub(crate) fn scp_endpoint(location: &str) -> Option<Endpoint> {
    let start = location.find("]:").filter(|&at| !location[..at].contains('/')).unwrap_or(0);
    let colon = start + location[start..].find(':')?;
    Endpoint::parse(Some(&location[..colon]).filter(|host| !host.contains('/'))?)
}

impl HostRule {
    /// `example.com`, `*.example.com`, `10.0.0.0/8` or an address, each with an optional `:port`.
    pub fn parse(text: &str) -> Result<HostRule, String> {
        if let Ok(network) = text.parse::<IpNet>() {
            return Ok(HostRule { host: HostPattern::Network(network), port: None });
        }
        let text = text.trim_end_matches('/');
        let has_bad_port = |endpoint: &Endpoint| {
            endpoint.port.is_none() && matches!(endpoint.host, Host::Name(_)) && text.contains(':')
        };
        match Endpoint::parse(text).filter(|endpoint| !text.contains(['/', ' ', '@']) && !has_bad_port(endpoint)) {
            Some(Endpoint { host: Host::Name(name), port }) => Ok(HostRule { host: HostPattern::Name(name), port }),
            Some(Endpoint { host: Host::Address(address), port }) => {
                Ok(HostRule { host: HostPattern::Network(address.into()), port })
            }
            None => Err(format!(
                "`{text}` is not a host: write a name such as `*.example.com`, an address or a network such as `10.0.0.0/8`, with no scheme or path"
            )),
        }
    }

    /// The same as [`HostRule::covers`], but a name that is only being looked up fits a rule for any port.
    pub(crate) fn may_cover(&self, endpoint: &Endpoint) -> bool {
        self.covers(endpoint)
            || endpoint.port.is_none() && self.covers(&Endpoint { port: self.port, ..endpoint.clone() })
    }

    pub(crate) fn covers(&self, endpoint: &Endpoint) -> bool {
        let host = match (&self.host, &endpoint.host) {
            (HostPattern::Name(own), Host::Name(name)) => pattern::matches(own, name),
            (HostPattern::Name(own), Host::Address(address)) => {
                own.ends_with('*') && pattern::matches(own, &address.to_string())
            }
            (HostPattern::Network(network), Host::Address(address)) => network.contains(address),
            (HostPattern::Network(network), Host::Name(_)) => {
                endpoint.is_loopback() && network.contains(&IpAddr::from(Ipv4Addr::LOCALHOST))
            }
        };
        host && self.port.is_none_or(|port| endpoint.port == Some(port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(url: &str) -> Vec<String> {
        let urls = expand_url(url).unwrap();
        let mut hosts: Vec<_> =
            urls.iter().flat_map(|url| url_endpoints(url)).map(|endpoint| endpoint.to_string()).collect();
        hosts.sort();
        hosts
    }

    #[test]
    fn every_spelling_of_an_address_is_one_target() {
        for url in [
            "http://192.0.2.7/x",
            "192.0.2.7",
            "HTTP://user:p@ss@192.0.2.7./",
            "http:/3221225991",
            "http://0xC0000207?a@b",
            "http://0300.0.02.07#@b",
            "http://192.0.519",
            "http://%31%39%32.0.2.7",
            "http://[::ffff:192.0.2.7]",
            "http://[::FFFF:c000:207]/",
            "http://[64:ff9b::c000:207]/",
            "http://１９２。⓪.②.7/",
            "http://192.0.2.[7-7]/[1-100000]",
        ] {
            assert_eq!(hosts(url), ["192.0.2.7"], "{url}");
        }
    }

    #[test]
    fn ambiguous_urls_give_every_reading() {
        assert_eq!(hosts(r"http://a.example\@b.example/"), ["a.example", "b.example"]);
        assert_eq!(hosts("http://{a,b}.example:81/"), ["a.example:81", "b.example:81"]);
        assert_eq!(expand_url("http://10.[0-255].[0-255].1/"), None);
    }

    #[test]
    fn a_colon_after_a_slash_is_part_of_a_file_name() {
        assert_eq!(scp_endpoint("git@Example.com:a/b").unwrap().to_string(), "example.com");
        assert_eq!(scp_endpoint("me@[::1]:a").unwrap().to_string(), "[::1]");
        assert_eq!(scp_endpoint("./a:b"), None);
    }
}
