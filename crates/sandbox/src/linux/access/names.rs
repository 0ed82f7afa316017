//! Which names an address has. A `connect` shows only the address, so they come from `/etc/hosts` and from the DNS stub.

use std::collections::HashMap;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;

use shimgate_engine::{Endpoint, Host};

use crate::linux::supervisor::locked;

const DNS_PORT: u16 = 53;
/// One address keeps this many of its latest names.
const MOST_NAMES: usize = 16;
/// Past this many addresses, all are forgotten. A connection to one of them is then judged by its address.
const MOST_ADDRESSES: usize = 100_000;

/// A name that was looked up, and then each that the resolver said it is an alias of.
type Chain = Vec<Host>;

pub(super) struct Names {
    resolvers: Vec<IpAddr>,
    /// The domains that a C library appends to a name before it asks.
    search: Vec<String>,
    own_name: String,
    of_hosts_file: HashMap<Host, Vec<Chain>>,
    resolved: Mutex<HashMap<Host, Vec<Chain>>>,
}

pub(super) fn host(name: &str) -> Option<Host> {
    Endpoint::parse(name)
        .filter(|endpoint| endpoint.port.is_none() && !name.contains('@'))
        .map(|endpoint| endpoint.host)
}

fn read_hosts_file(text: &str) -> HashMap<Host, Vec<Chain>> {
    let mut names = HashMap::<_, Vec<Chain>>::new();
    for line in text.lines() {
        let mut hosts = line.split('#').next().unwrap_or_default().split_whitespace().filter_map(host);
        let Some(address) = hosts.next() else { continue };
        let known = names.entry(address).or_default();
        known.extend(hosts.map(|name| vec![name]));
        known.truncate(MOST_NAMES);
    }
    names
}

impl Names {
    pub fn of_this_machine() -> Names {
        let read = |path| fs::read(path).unwrap_or_default();
        let (config, _) = resolv_conf::Config::parse_with_errors(&read("/etc/resolv.conf"));
        Names {
            resolvers: config.nameservers.iter().map(IpAddr::from).collect(),
            search: config.get_last_search_or_domain().map(|domain| domain.trim_matches('.').to_lowercase()).collect(),
            own_name: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().to_lowercase(),
            of_hosts_file: read_hosts_file(&String::from_utf8_lossy(&read("/etc/hosts"))),
            resolved: Mutex::default(),
        }
    }

    /// Any other server on that port is a host like another.
    pub fn is_resolver(&self, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        address.port() == DNS_PORT && (ip.is_loopback() || ip.is_unspecified() || self.is_configured(ip))
    }

    /// A laptop gets another resolver with each network that it joins.
    fn is_configured(&self, ip: IpAddr) -> bool {
        self.resolvers.contains(&ip) || Names::of_this_machine().resolvers.contains(&ip)
    }

    /// What a program may have asked for, if `name` is what the resolver is asked. A question is about the first, so that all
    /// the forms that a C library tries share one.
    pub fn readings<'n>(&self, name: &'n str) -> Vec<&'n str> {
        let short = self.search.iter().filter_map(|domain| name.strip_suffix(domain.as_str())?.strip_suffix('.'));
        short.chain([name]).collect()
    }

    pub fn is_this_machine(&self, name: &str) -> bool {
        self.readings(name).contains(&self.own_name.as_str())
    }

    pub fn note(&self, address: IpAddr, chain: Chain) {
        let mut resolved = locked(&self.resolved);
        if resolved.len() >= MOST_ADDRESSES {
            resolved.clear();
        }
        let known = resolved.entry(Endpoint::of_address(address, None).host).or_default();
        known.retain(|other| other[0] != chain[0]);
        known.insert(0, chain);
        known.truncate(MOST_NAMES);
    }

    /// The names of `address`, each with its aliases and at the same port. The latest is first.
    pub fn of(&self, address: &Endpoint) -> Vec<Vec<Endpoint>> {
        let resolved = locked(&self.resolved);
        let chains = resolved.get(&address.host).into_iter().chain(self.of_hosts_file.get(&address.host)).flatten();
        let at_port = |host: &Host| Endpoint { host: host.clone(), port: address.port };
        chains.map(|chain| chain.iter().map(at_port).collect()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(hosts_file: &str) -> Names {
        Names {
            resolvers: Vec::new(),
            search: vec!["corp.example".into()],
            own_name: "desk".into(),
            of_hosts_file: read_hosts_file(hosts_file),
            resolved: Mutex::default(),
        }
    }

    #[test]
    fn a_name_is_read_with_and_without_a_search_domain() {
        for (asked, expected) in [
            ("pypi.org", "pypi.org"),
            ("pypi.org.corp.example", "pypi.org pypi.org.corp.example"),
            ("db.corp.example", "db db.corp.example"),
            ("xcorp.example", "xcorp.example"),
        ] {
            assert_eq!(names("").readings(asked).join(" "), expected);
        }
        assert!(names("").is_this_machine("desk.corp.example"));
    }

    #[test]
    fn the_oldest_name_and_then_all_addresses_are_forgotten_past_their_limits() {
        let names = names("");
        let first = Endpoint::parse("10.0.0.0").unwrap();
        let note = |address: usize, name: usize| {
            let address = std::net::Ipv4Addr::from_bits((10 << 24) + address as u32);
            names.note(address.into(), vec![host(&format!("n{name}.example")).unwrap()]);
        };
        (0..=MOST_NAMES).for_each(|name| note(0, name));
        assert_eq!(names.of(&first).last().unwrap()[0].to_string(), "n1.example");
        (1..MOST_ADDRESSES).for_each(|address| note(address, 0));
        assert_eq!(names.of(&first).len(), MOST_NAMES);
        note(MOST_ADDRESSES, 0);
        assert!(names.of(&first).is_empty());
    }

    #[test]
    fn an_address_has_its_latest_name_first() {
        let names = names("# 192.0.2.1 old\r\n192.0.2.1\tLab lab.example # a comment\r\n\n192.0.2.2 other\n");
        for name in ["a.example", "b.example", "a.example"] {
            names.note("::ffff:192.0.2.1".parse().unwrap(), vec![host(name).unwrap()]);
        }
        let found = names.of(&Endpoint::parse("192.0.2.1:8").unwrap());
        let found = Vec::from_iter(found.iter().map(|chain| chain[0].to_string()));
        assert_eq!(found, ["a.example:8", "b.example:8", "lab:8", "lab.example:8"]);
    }
}
