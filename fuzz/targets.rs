//! What the fuzzer tries, one function a parser. Commands are only judged, in a made-up world; nothing runs.

#[path = "../crates/control/src/submit/input.rs"]
#[allow(dead_code)]
mod input;

use std::path::PathBuf;
use std::sync::LazyLock;

use shimgate_adb::protocol::request::Request;
use shimgate_adb::protocol::service::{Service, Shell};
use shimgate_adb::protocol::{frame, packet, sync};
use shimgate_audit::{Link, Log, Redactor, Verifier};
use shimgate_compile::examples::sample_setting;
use shimgate_compile::{Adapter, Builtin, Compiled, LayerFile, Sample, Setting, Source, compile};
use shimgate_control::hooks::payload::{Intent, Payload};
use shimgate_engine::table::{Table, checksum};
use shimgate_engine::{
    Action, Build, Call, Decision, Entrance, Layer, Level, Rulebook, Statement, judge, submitted, text,
};
use shimgate_engine::{Entry, World};
use shimgate_gate::handover::Subject;
use shimgate_gate::{Gate, Settings, layout, snapshot};
use shimgate_undo::{Backup, Checkpoint};

pub type Target = fn(&[u8]);

pub const ALL: [(&str, Target); 13] = [
    ("git", git),
    ("store", store),
    ("wire", shimgate_sandbox::read_untrusted),
    ("adb", adb),
    ("argv", argv),
    ("shell", shell),
    ("device", device),
    ("network", network),
    ("policy", policy),
    ("snapshot", snapshot),
    ("plan", plan),
    ("hook", hook),
    ("log", log),
];

const RULES: &str =
    "[[rule]]\nallow = 'git push origin a*'\n[[rule]]\ndeny = 'pm clear com.b*'\n[paths]\nblocked = ['x/*.pem']";

/// It is run from the checkout's root.
pub static BUILTIN: LazyLock<Builtin> = LazyLock::new(|| Builtin::compile("policies".as_ref()).unwrap());
static PLAIN: LazyLock<Compiled> = LazyLock::new(|| compiled(RULES).unwrap());
static QUOTING: LazyLock<Compiled> = LazyLock::new(|| compiled("device.shell = 'quote'").unwrap());
static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = PathBuf::from(format!("target/fuzz/scratch/{}", std::process::id()));
    std::fs::create_dir_all(&dir).map(|()| dir).unwrap()
});

fn compiled(policy: &str) -> Option<Compiled> {
    let layers = vec![LayerFile { layer: Layer::User, source: Source::new("policy", policy), trusted: true }];
    compile(Table(&BUILTIN.table), &Setting { layers, ..sample_setting() }, &Sample).ok()
}

fn decide_by(book: &Rulebook, input: Action, entrance: Entrance) -> Option<Decision> {
    let decision = judge(book, &Sample, Call::new(input, Some(&book.policy.places.workspace), entrance)).ok()?;
    assert!(decision.reasons[0].level >= decision.level && decision.risk <= 100);
    Some(decision)
}

fn decide(policy: &Compiled, input: Action) -> Decision {
    decide_by(&policy.open(Table(&BUILTIN.table)).unwrap(), input, Entrance::Link).unwrap()
}

fn words(bytes: &[u8]) -> Vec<String> {
    bytes.split(|&byte| byte == 0).map(text::from_bytes).collect()
}

fn after(start: &str, rest: &[String]) -> Vec<String> {
    start.split(' ').map(str::to_owned).chain(rest.iter().cloned()).collect()
}

fn argv(bytes: &[u8]) {
    let argv = words(bytes);
    let decision = decide(&PLAIN, Action::Exec(&argv));
    serde_json::to_vec(&decision).unwrap();
    let found =
        shimgate_engine::credentials(&PLAIN.open(Table(&BUILTIN.table)).unwrap(), Action::Exec(&argv), &decision)
            .unwrap();
    let redactor = Redactor::new(&argv, &found.secrets);
    assert!(argv.iter().all(|word| !text::quote(&redactor.apply(word)).chars().any(text::deceives)));
}

fn shell(bytes: &[u8]) {
    decide(&PLAIN, Action::Shell(&text::from_bytes(bytes)));
}

/// In `quote` mode, whatever is accepted is one command of exactly the words that were given, unless one of them is a
/// known client's fragment.
fn device(bytes: &[u8]) {
    const FRAGMENTS: [&str; 2] = ["|| echo AGENT_DEVICE_NO_HELPER", "|| true"];
    let words = words(bytes);
    let has_fragment = words.iter().any(|word| FRAGMENTS.contains(&word.as_str()));
    for route in ["adb shell echo", "adb exec-out echo", "hdc shell echo"] {
        decide(&PLAIN, Action::Exec(&after(route.trim_end_matches(" echo"), &words)));
        let quoted = decide(&QUOTING, Action::Exec(&after(route, &words)));
        if quoted.level == Level::Deny || has_fragment {
            continue;
        }
        if let Some(device) = quoted.device {
            assert_eq!(device.commands, [after("echo", &words)]);
        }
    }
}

fn network(bytes: &[u8]) {
    for tool in ["curl", "curl x --resolve", "curl x --connect-to", "ssh", "scp a", "git clone", "nc", "adb -H"] {
        decide(&PLAIN, Action::Exec(&after(tool, &[text::from_bytes(bytes).replace('\0', "")])));
    }
}

/// The sample machine, with one file of its repository replaced.
struct WithFile<'w> {
    name: &'w str,
    bytes: &'w [u8],
}

impl WithFile<'_> {
    fn is_it(&self, path: &str) -> bool {
        path.strip_prefix("/home/user/project/.git/") == Some(self.name)
    }

    fn own(&self, path: &str) -> Option<&[u8]> {
        match path.strip_prefix("/home/user/project/.git/") {
            _ if self.is_it(path) => Some(self.bytes),
            Some("HEAD") => Some(b"ref: refs/heads/main\n"),
            Some("reftable/tables.list") if self.name.starts_with("reftable") => Some(b"a.ref\n"),
            _ => None,
        }
    }
}

impl World for WithFile<'_> {
    fn entry(&self, path: &str) -> Entry {
        match self.own(path) {
            Some(_) => Entry::File,
            None if self.own(&format!("{path}/tables.list")).is_some() => Entry::Directory,
            None => Sample.entry(path),
        }
    }

    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.own(path).map(<[u8]>::to_vec).or_else(|| Sample.read(path))
    }

    fn list(&self, path: &str) -> Option<Vec<String>> {
        Sample.list(path)
    }

    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn variables(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    fn uid(&self) -> u32 {
        Sample.uid()
    }

    fn gids(&self) -> Vec<u32> {
        Sample.gids()
    }

    fn has_terminal(&self) -> bool {
        false
    }

    fn ancestor_programs(&self) -> Vec<String> {
        Vec::new()
    }

    fn now(&self) -> i64 {
        0
    }
}

/// Whatever git's own files hold, a forced push is stopped. The first byte picks the file.
fn git(bytes: &[u8]) {
    const FILES: [&str; 5] = ["config", "index", "packed-refs", "HEAD", "reftable/a.ref"];
    let Some((which, bytes)) = bytes.split_first() else { return };
    let world = &WithFile { name: FILES[usize::from(*which) % FILES.len()], bytes };
    let book = PLAIN.open(Table(&BUILTIN.table)).unwrap();
    let level = |line| {
        let call = Call::new(Action::Shell(line), Some(&book.policy.places.workspace), Entrance::Link);
        judge(&book, world, call).unwrap().level
    };
    level("git a; git push; git fetch; git checkout src; git push --all; rm -r src");
    assert!(level("git push --force --no-verify https://a.example/b main; rm -r ~/Documents").stops());
}

/// A backup that can be read is the same once it has been written again. A checkpoint is given a checksum that fits.
fn store(bytes: &[u8]) {
    let path = SCRATCH.join("store");
    std::fs::write(&path, bytes).unwrap();
    if let Ok(backup) = Backup::read(&path) {
        backup.totals();
        std::fs::write(&path, backup.encode().unwrap()).unwrap();
        assert_eq!(Backup::read(&path).unwrap().encode().unwrap(), backup.encode().unwrap());
    }
    std::fs::write(&path, [bytes, &checksum(bytes).to_le_bytes()].concat()).unwrap();
    if let Some(checkpoint) = Checkpoint::read(&path) {
        checkpoint.coverage();
    }
}

fn policy(bytes: &[u8]) {
    if let Some(policy) = compiled(&String::from_utf8_lossy(bytes)) {
        decide(&policy, Action::Shell("git push origin a; curl example.com; adb shell pm clear a; cat ../a"));
        assert_eq!(decide(&policy, Action::Shell("date -r a")).level, Level::Deny);
    }
}

/// `original`, with a byte changed for each three of `edits`, and cut by a last one.
fn edited(original: &[u8], edits: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    let (changes, cut) = edits.as_chunks();
    for &[high, low, change] in changes {
        bytes[usize::from(u16::from_be_bytes([high, low])) % original.len()] ^= change;
    }
    bytes.truncate(original.len() - cut.first().map_or(0, |&cut| usize::from(cut)));
    bytes
}

/// Damage is noticed, or changes no decision.
fn snapshot(bytes: &[u8]) {
    let line = Action::Shell("git push origin a; git push origin b; adb shell pm clear com.b; curl github.com");
    let table = edited(&PLAIN.table, bytes);
    let book = Rulebook::open(Table(&table), Table(&BUILTIN.table));
    if let Some(decision) = book.ok().and_then(|book| decide_by(&book, line, Entrance::Link)) {
        assert_eq!(decision.reasons, decide(&PLAIN, line).reasons);
    }
    let build = Build { id: 1, catalog: Table(&BUILTIN.table) };
    let whole = snapshot::encode(build, 1, &Settings::default(), Table(&PLAIN.table));
    let file = edited(&whole, bytes);
    std::fs::write(SCRATCH.join(layout::SNAPSHOT), &file).unwrap();
    // Its time is only a short cut to the checksum.
    assert_eq!(
        Gate::open(&SCRATCH, build).is_ok(),
        file.len() == whole.len() && file[..16] == whole[..16] && file[24..] == whole[24..]
    );
}

fn plan(bytes: &[u8]) {
    let book = PLAIN.open(Table(&BUILTIN.table)).unwrap();
    let actions = serde_json::from_slice::<input::Steps>(bytes).map(|steps| steps.actions).unwrap_or_default();
    for command in actions.into_iter().filter_map(|action| action.cmd).chain([text::from_bytes(bytes)]) {
        match submitted::split(&command, false) {
            Ok(argv) if argv.concat().chars().any(text::deceives) => {}
            Ok(argv) => {
                assert_eq!(submitted::split(&text::quote_all(&argv), false).as_ref(), Ok(&argv));
                decide_by(&book, Action::Exec(&argv), Entrance::Exec);
            }
            Err(error) => assert_eq!(
                decide_by(&book, Action::Unsplit(&command, &error), Entrance::Exec).unwrap().level,
                Level::Deny
            ),
        }
    }
}

/// These adapters have every kind of key between them.
fn hook(bytes: &[u8]) {
    static ADAPTERS: LazyLock<[Adapter; 6]> = LazyLock::new(|| {
        ["claude", "codex", "gemini", "cline", "cursor", "windsurf"]
            .map(|name| Adapter::of(Table(&BUILTIN.table), name).unwrap())
    });
    for adapter in &*ADAPTERS {
        match Payload::read(adapter, bytes).and_then(|payload| payload.intent("/home/a")) {
            Ok(Some(Intent { subject: Subject::Line(line), .. })) => drop(decide(&PLAIN, Action::Shell(&line))),
            Ok(Some(Intent { subject: Subject::Tool(tool_use), .. })) => {
                assert_eq!(tool_use.acts().count() + 1, tool_use.words.len());
                decide(&PLAIN, Action::Tool(&tool_use));
            }
            Ok(None) => {}
            Err(error) => assert!(!error.to_string().is_empty()),
        }
    }
}

/// Whatever a client of the adb server sends is read or refused, and what is read can be judged.
fn adb(bytes: &[u8]) {
    let judge = |words: Vec<String>| {
        assert!(!words.iter().any(|word| word.contains('\0')));
        decide(&PLAIN, Action::Exec(&[vec!["adb".into()], words].concat()));
    };
    let input = &mut &bytes[..];
    while let Ok(text) = frame::read(input) {
        assert!(frame::read(&mut &frame::of(&text)[..]).is_ok_and(|again| again == text));
        match Request::parse(&text) {
            Request::Host(host) => judge(host.words),
            Request::Device(Service::Other(words)) => judge(words),
            Request::Device(Service::Shell(shell)) => {
                judge(Shell::words(&shell.command));
                while let Ok(packet) = packet::read(input) {
                    Statement::read(&PLAIN.open(Table(&BUILTIN.table)).unwrap(), &text::from_bytes(&packet.data));
                }
            }
            Request::Device(Service::Sync) => {
                while let (start, Ok(request)) = (*input, sync::Request::read(input)) {
                    assert!(start.starts_with(&request.bytes) || request.operation == sync::Operation::Quit);
                    if request.operation != sync::Operation::Unknown {
                        judge(request.words());
                    }
                    while request.has_data() && sync::Chunk::read(input).is_ok_and(|chunk| chunk.length.is_some()) {}
                }
            }
            Request::Select { .. } | Request::Unknown | Request::Device(Service::Unknown) => {}
        }
    }
}

/// A log is intact only if it is unchanged. Whatever its tail holds, an append ends.
fn log(bytes: &[u8]) {
    static CHAIN: LazyLock<(Vec<u8>, Link)> = LazyLock::new(|| {
        let log = Log::new(SCRATCH.join("chain"), None);
        for n in 0..4 {
            log.append("call", &serde_json::json!({"argv": [n]})).unwrap();
        }
        (std::fs::read(&log.path).unwrap(), shimgate_audit::open_chain(&log.path).unwrap().head.unwrap())
    });
    for file in [edited(&CHAIN.0, bytes), bytes.to_vec()] {
        let mut verifier = Verifier::new(&[], vec![CHAIN.1]);
        verifier.read("log", &file[..]).unwrap();
        assert_eq!(verifier.finish().is_ok(), file == CHAIN.0);
    }
    let log = Log::new(SCRATCH.join("tail"), None);
    ["tail.head", "tail.torn"].iter().for_each(|name| drop(std::fs::remove_file(SCRATCH.join(name))));
    std::fs::write(&log.path, bytes).unwrap();
    if log.append_json("call", b"{}").is_err() {
        assert_eq!(std::fs::read(&log.path).unwrap(), bytes);
    }
}
