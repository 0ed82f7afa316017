//! The little of a DNS message that the stub has to understand.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use simple_dns::rdata::RData;
use simple_dns::{Packet, PacketFlag, RCODE};

/// The name that `query` asks about, in lower case. Nothing unless it has one question, about a name that a host can have.
pub fn asked_name(query: &[u8]) -> Option<String> {
    let packet = Packet::parse(query).ok()?;
    let [question] = &packet.questions[..] else { return None };
    let is_plain = |label: &[u8]| label.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
    question.qname.as_bytes().all(is_plain).then(|| question.qname.to_string().to_ascii_lowercase())
}

#[derive(Clone, Copy)]
pub enum Refusal {
    NoSuchName,
    /// The resolver did not answer.
    Failure,
    /// The client is to ask again over TCP.
    Truncated,
}

/// An answer to `query` with no records in it.
pub fn refuse(query: &[u8], refusal: Refusal) -> Option<Vec<u8>> {
    let asked = Packet::parse(query).ok()?;
    let mut reply = Packet::new_reply(asked.id());
    reply.questions = asked.questions;
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    match refusal {
        Refusal::NoSuchName => *reply.rcode_mut() = RCODE::NameError,
        Refusal::Failure => *reply.rcode_mut() = RCODE::ServerFailure,
        Refusal::Truncated => reply.set_flags(PacketFlag::TRUNCATION),
    }
    reply.build_bytes_vec().ok()
}

#[derive(Debug, Default, PartialEq)]
pub struct Resolved {
    pub aliases: Vec<String>,
    pub addresses: Vec<IpAddr>,
}

pub fn resolved(reply: &[u8]) -> Resolved {
    let mut found = Resolved::default();
    for record in Packet::parse(reply).map(|packet| packet.answers).unwrap_or_default() {
        match record.rdata {
            RData::A(record) => found.addresses.push(Ipv4Addr::from(record.address).into()),
            RData::AAAA(record) => found.addresses.push(Ipv6Addr::from(record.address).into()),
            RData::CNAME(name) => found.aliases.push(name.0.to_string()),
            _ => {}
        }
    }
    found
}

/// The address that `name` is the reverse of, if it is an IPv4 one.
pub fn reversed(name: &str) -> Option<Ipv4Addr> {
    let backwards: Ipv4Addr = name.strip_suffix(".in-addr.arpa")?.parse().ok()?;
    Some(Ipv4Addr::from_bits(backwards.to_bits().swap_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(count: u8, question: &[u8]) -> Vec<u8> {
        [&[0, 7, 1, 0, 0, count, 0, 0, 0, 0, 0, 0], &question.repeat(count.into())[..]].concat()
    }

    #[test]
    fn only_one_question_about_a_plain_name_is_passed_on() {
        assert_eq!(asked_name(&query(1, b"\x01A\x07Example\0\0\x01\0\x01")).as_deref(), Some("a.example"));
        assert_eq!(asked_name(&query(2, b"\x01a\x07example\0\0\x01\0\x01")), None);
        assert_eq!(asked_name(&query(1, b"\x0cx@github.com\0\0\x01\0\x01")), None);
        assert_eq!(asked_name(&query(1, b"\x0agithub.com\0\0\x01\0\x01")), None);
        assert_eq!(asked_name(&query(1, b"\xc0\x0c\0\x01\0\x01")), None);
        assert_eq!(asked_name(b"\0"), None);
    }

    #[test]
    fn a_refusal_keeps_the_id_and_the_question() {
        let query = query(1, b"\x01a\0\0\x01\0\x01");
        for (refusal, flags) in
            [(Refusal::NoSuchName, [0x81, 0x83]), (Refusal::Failure, [0x81, 0x82]), (Refusal::Truncated, [0x83, 0x80])]
        {
            assert_eq!(refuse(&query, refusal).unwrap(), [&query[..2], &flags, &query[4..]].concat());
        }
    }

    #[test]
    fn a_reply_gives_its_aliases_and_addresses() {
        let reply = b"\0\x07\x81\x80\0\x01\0\x02\0\0\0\0\x01a\0\0\x01\0\x01\
            \xc0\x0c\0\x05\0\x01\0\0\0\x01\0\x03\x01b\0\x01b\0\0\x01\0\x01\0\0\0\x01\0\x04\xc0\0\x02\x01";
        assert_eq!(resolved(reply), Resolved { aliases: vec!["b".into()], addresses: vec![[192, 0, 2, 1].into()] });
        assert_eq!(reversed("1.2.0.192.in-addr.arpa"), Some([192, 0, 2, 1].into()));
    }
}
