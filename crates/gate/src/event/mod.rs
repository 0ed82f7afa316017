//! What the log holds. Writers and readers share these types, and `docs/audit.md` lists their keys.
//!
//! A struct's fields are written in the order in which they are declared. A reader passes over keys that it does not
//! know, and takes a missing key as empty.

mod call;
mod fields;
mod kind;
mod name;

use serde::Serialize;
use serde_json::from_slice;
pub use shimgate_audit::event::{Gap, Prune, Repair, Restart};

pub use self::call::{Begins, Call, CallBackup, CallEffect, Outcome};
pub use self::fields::{
    Answer, AnswerKind, Backup, CallResult, Helper, Plan, Reach, Removal, Restore, Retract, Serve, Start, Unknown,
};
pub use self::kind::Kind;
pub use self::name::Name;
use crate::approval::Request;

/// One event. It serializes as its fields alone, since the chain writes the name.
#[derive(Serialize)]
#[serde(untagged)]
#[allow(clippy::large_enum_variant, reason = "nearly every event is a call")]
pub enum Event<'a> {
    Call(Call<'a>),
    Result(CallResult),
    Retract(Retract),
    Helper(Helper),
    Connect(Reach),
    Secret(Reach),
    Backup(Backup),
    Restore(Restore),
    Run(Start),
    Init(Start),
    Serve(Serve),
    Plan(Plan),
    Request(Request),
    Answer(Answer),
    Revoke(Removal),
    Withdraw(Removal),
    Repair(Repair),
    Gap(Gap),
    Prune(Prune),
    Restart(Restart),
    /// Only a reader makes this one, and it cannot be written.
    #[serde(skip)]
    Unknown(Box<Unknown>),
}

impl Event<'_> {
    pub fn kind(&self) -> Name<Kind> {
        Name::Known(match self {
            Event::Call(_) => Kind::Call,
            Event::Result(_) => Kind::Result,
            Event::Retract(_) => Kind::Retract,
            Event::Helper(_) => Kind::Helper,
            Event::Connect(_) => Kind::Connect,
            Event::Secret(_) => Kind::Secret,
            Event::Backup(_) => Kind::Backup,
            Event::Restore(_) => Kind::Restore,
            Event::Run(_) => Kind::Run,
            Event::Init(_) => Kind::Init,
            Event::Serve(_) => Kind::Serve,
            Event::Plan(_) => Kind::Plan,
            Event::Request(_) => Kind::Request,
            Event::Answer(_) => Kind::Answer,
            Event::Revoke(_) => Kind::Revoke,
            Event::Withdraw(_) => Kind::Withdraw,
            Event::Repair(_) => Kind::Repair,
            Event::Gap(_) => Kind::Gap,
            Event::Prune(_) => Kind::Prune,
            Event::Restart(_) => Kind::Restart,
            Event::Unknown(unknown) => return unknown.kind.clone(),
        })
    }

    pub fn encode(&self) -> serde_json::Result<Encoded> {
        let Name::Known(kind) = self.kind() else {
            return Err(serde::ser::Error::custom("an unknown event cannot be written"));
        };
        let mut fields = Vec::with_capacity(1024);
        serde_json::to_writer(&mut fields, self)?;
        Ok(Encoded { kind, fields })
    }

    /// Reads the JSON object of a record. One that does not fit its kind is read as [`Unknown`].
    pub fn decode(kind: Name<Kind>, json: &[u8]) -> serde_json::Result<Event<'static>> {
        if let Name::Known(kind) = kind
            && let Ok(event) = Event::decode_as(kind, json)
        {
            return Ok(event);
        }
        Ok(Event::Unknown(Box::new(Unknown { kind, call: from_slice(json)?, ..from_slice(json)? })))
    }

    fn decode_as(kind: Kind, json: &[u8]) -> serde_json::Result<Event<'static>> {
        match kind {
            Kind::Call => from_slice(json).map(Event::Call),
            Kind::Result => from_slice(json).map(Event::Result),
            Kind::Retract => from_slice(json).map(Event::Retract),
            Kind::Helper => from_slice(json).map(Event::Helper),
            Kind::Connect => from_slice(json).map(Event::Connect),
            Kind::Secret => from_slice(json).map(Event::Secret),
            Kind::Backup => from_slice(json).map(Event::Backup),
            Kind::Restore => from_slice(json).map(Event::Restore),
            Kind::Run => from_slice(json).map(Event::Run),
            Kind::Init => from_slice(json).map(Event::Init),
            Kind::Serve => from_slice(json).map(Event::Serve),
            Kind::Plan => from_slice(json).map(Event::Plan),
            Kind::Request => from_slice(json).map(Event::Request),
            Kind::Answer => from_slice(json).map(Event::Answer),
            Kind::Revoke => from_slice(json).map(Event::Revoke),
            Kind::Withdraw => from_slice(json).map(Event::Withdraw),
            Kind::Repair => from_slice(json).map(Event::Repair),
            Kind::Gap => from_slice(json).map(Event::Gap),
            Kind::Prune => from_slice(json).map(Event::Prune),
            Kind::Restart => from_slice(json).map(Event::Restart),
        }
    }
}

/// An event as it goes to the chain or to the daemon. The daemon keeps a client's bytes, whatever its release.
pub struct Encoded {
    pub kind: Kind,
    /// A JSON object with at least one key.
    pub fields: Vec<u8>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(kind: &str, fields: &str) -> Event<'static> {
        Event::decode(Name::parse(kind), fields.as_bytes()).unwrap()
    }

    #[test]
    fn an_event_is_written_as_it_was_read() {
        let call = concat!(
            r#"{"argv":["adb",{"hex":"ff"}],"cwd":null,"decision":"allow","confirm":"action","outcome":"not-found","#,
            r#""risk":5,"understood":true,"rule":"r","layer":"preset","message":"m","observed":"deny","#,
            r#""effects":[{"effect":"read"},{"effect":"of.tomorrow","target":"t","more":2}],"device_string":"ls","#,
            r#""serial":"s","rewritten":true,"dropped":["A"],"request":"1","approved_by":"me","via":"mcp","#,
            r#""origin":"program","parent":7,"backup":{"id":"b","checkpoint":true,"files":1,"refs":0,"bytes":2},"#,
            r#""real":null,"uid":1,"user":null,"pid":2,"run":null,"policy":"p"}"#
        );
        let start = concat!(
            r#"{"argv":[],"level":"path","gate":"/g","preset":"p","agent":null,"workspaces":[],"only":null,"#,
            r#""ungated":[],"uid":1,"user":"me","run":null,"policy":"p"}"#
        );
        let result =
            r#"{"call":1,"real":"/x","status":0,"signal":null,"timed_out":false,"truncated":false,"duration_ms":1}"#;
        for (kind, fields) in [
            ("call", call),
            ("result", result),
            ("retract", r#"{"call":1}"#),
            ("connect", r#"{"target":"a.example","allowed":true,"rule":"r","call":1,"pid":2,"run":"r"}"#),
            ("secret", r#"{"target":"/x","allowed":false,"rule":"r","call":null,"pid":2,"run":"r"}"#),
            (
                "backup",
                r#"{"backup":"b","command":"rm","deleted":1,"overwritten":0,"refs":0,"unsaved":0,"bytes":2,"run":null}"#,
            ),
            ("restore", r#"{"backup":"b","paths":[],"files":1,"refs":0,"saved_as":"c","user":"me","run":null}"#),
            ("run", start),
            ("init", start),
            ("serve", r#"{"operators":[1],"operator_groups":["g"]}"#),
            ("plan", r#"{"goal":"g","strategy":"fail_fast","source":"agent","actions":1,"run":"r"}"#),
            ("answer", r#"{"request":"1","argv":["x"],"answer":"while","by":"me","seconds":9,"note":null}"#),
            ("revoke", r#"{"request":"1","argv":["x"],"by":"me"}"#),
            ("withdraw", r#"{"request":"1","argv":["x"],"by":null}"#),
            ("repair", r#"{"bytes":1,"saved":"/x"}"#),
            ("gap", r#"{"found":null}"#),
            ("prune", r#"{"through":"1:0","files":1}"#),
            ("restart", r#"{"reason":"r","old_head":null,"moved_to":"/x"}"#),
        ] {
            let encoded = decode(kind, fields).encode().unwrap();
            assert_eq!(encoded.kind.name(), kind);
            assert_eq!(String::from_utf8(encoded.fields).unwrap(), fields);
        }
    }

    #[test]
    fn a_reader_passes_over_what_it_does_not_know() {
        let Event::Call(call) = decode("call", r#"{"outcome":"deferred","later":[1]}"#) else { panic!() };
        assert_eq!(call.outcome.to_string(), "deferred");

        let event = decode("tomorrow", r#"{"argv":["rm"],"reason":"why","files":3}"#);
        assert!(event.encode().is_err());
        let Event::Unknown(unknown) = event else { panic!() };
        assert_eq!(unknown.kind.to_string(), "tomorrow");
        assert_eq!([&*unknown.call.argv[0], &*unknown.reason], ["rm", "why"]);
    }
}
