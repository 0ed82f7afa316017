//! Gives each fuzz target its seeds, and every input that once broke one. The seeds are left for scripts/fuzz.

#[path = "../fuzz/targets.rs"]
mod targets;

use std::fs;

use shimgate_adb::protocol::{frame, sync};

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let lines = targets::BUILTIN.examples.iter().map(|example| example.line.as_str());
    let words = lines.clone().filter_map(shlex::split);
    let files = |paths: &[&str]| -> Vec<Vec<u8>> { paths.iter().map(|path| fs::read(path).unwrap()).collect() };
    match target {
        "argv" => words.map(|argv| argv.join("\0").into()).collect(),
        "shell" => lines.map(Into::into).collect(),
        "device" => words
            .filter(|argv| argv.get(1).is_some_and(|own| own == "shell"))
            .map(|argv| argv[2..].join("\0").into())
            .collect(),
        "network" => words.flatten().filter(|word| word.contains([':', '@'])).map(Into::into).collect(),
        "plan" => {
            lines.step_by(20).map(|line| serde_json::json!({"actions": [{"cmd": line}]}).to_string().into()).collect()
        }
        "adb" => {
            let encode = |request: &String| match Vec::from_iter(request.split(' '))[..] {
                ["sync", id, path, ..] => sync::message(id.as_bytes().try_into().unwrap(), path),
                _ => frame::of(request),
            };
            let connections = |row: &str| {
                let row: serde_json::Value = serde_json::from_str(row).unwrap();
                serde_json::from_value::<Vec<Vec<String>>>(row["services"].clone()).unwrap()
            };
            let rows = fs::read_to_string("tests/data/adb-services.jsonl").unwrap();
            let all = rows.lines().flat_map(connections).map(|requests| requests.iter().flat_map(encode).collect());
            Vec::from_iter(std::collections::BTreeSet::<Vec<u8>>::from_iter(all))
        }
        "git" => [
            &b"\0[remote \"origin\"]\n\turl = git@a.example:b\n\tpush = +refs/heads/*:refs/x/*\n[alias]\na = !rm \"$1\" # c\n"[..],
            b"\0[includeIf \"gitdir:~/**\"]\npath = config\n[url \"a:\"]\npushInsteadOf = b\\\n[help]\nautocorrect\n",
            &[&b"\x01DIRC\0\0\0\x02\0\0\0\x01"[..], &[0; 62], b"src/main.rs", &[0; 8]].concat(),
            b"\x02# pack-refs with: peeled\n0123456789012345678901234567890123456789 refs/heads/src\n",
            b"\x03ref: refs/heads/topic\n",
            &[&b"\x04REFT\x01\0\x10\0"[..], &[0; 16], b"r\0\0\x38\0\x23HEAD\0\x0frefs/heads/main\0\0\x1c\0\x01", &[0; 68]].concat(),
        ]
        .map(<[u8]>::to_vec)
        .into(),
        "store" => {
            let checkpoint = shimgate_undo::Checkpoint::empty("/a").encode().unwrap();
            [files(&["tests/data/backup.jsonl"]), vec![checkpoint[..checkpoint.len() - 8].to_vec()]].concat()
        }
        "wire" => [
            &b"\0\x07\x01\0\0\x01\0\0\0\0\0\0\x01a\x07example\0\0\x01\0\x01"[..],
            b"\0\x07\x81\x80\0\x01\0\x01\0\0\0\0\x01a\0\0\x01\0\x01\xc0\x0c\0\x05\0\x01\0\0\0\x01\0\x03\x01b\0",
            b"CONNECT a.example:443 HTTP/1.1\r\nHost: a.example\r\n\r\n",
            b"PUT http://[::1]:8/a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
        ]
        .map(<[u8]>::to_vec)
        .into(),
        "hook" => {
            let files =
                fs::read_dir("tests/data/hooks").unwrap().map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
            let payload =
                |row: &str| serde_json::from_str::<serde_json::Value>(row).unwrap()["payload"].to_string().into();
            String::from_iter(files).lines().map(payload).collect()
        }
        "policy" => {
            let template = fs::read_to_string("policies/template.toml").unwrap();
            let keys = template
                .lines()
                .filter_map(|line| line.strip_prefix("# "))
                .filter(|line| line.contains(" = ") || line.starts_with('['));
            let pages = ["docs/policy.md", "docs/approval.md", "docs/submitting.md"]
                .map(|page| fs::read_to_string(page).unwrap());
            let blocks = pages
                .iter()
                .flat_map(|page| page.split("```toml\n").skip(1))
                .map(|block| block.split("```").next().unwrap().into());
            let tool = "[catalog.t]\noptions = '-a|--all=read'\nwhen = [{ option = '-a', adds = 'write' }]\nexamples = 'read: t'";
            let examples: Vec<Vec<u8>> = files(&["policies/examples/team.toml", "policies/examples/devices.toml"]);
            blocks.chain([Vec::from_iter(keys).join("\n").into(), tool.into()]).chain(examples).collect()
        }
        _ => files(&["tests/data/v1/plain/audit.jsonl", "tests/data/v1/keyed/audit.jsonl", "/dev/null"]),
    }
}

#[test]
fn seeds_and_old_faults_pass() {
    for (name, target) in targets::ALL {
        let corpus = format!("target/fuzz/corpus/{name}");
        fs::create_dir_all(&corpus).unwrap();
        for (number, seed) in seeds(name).iter().enumerate() {
            target(seed);
            fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
        }
        for fault in fs::read_dir(format!("fuzz/faults/{name}")).into_iter().flatten() {
            target(&fs::read(fault.unwrap().path()).unwrap());
        }
    }
    fs::remove_dir_all(format!("target/fuzz/scratch/{}", std::process::id())).unwrap();
}
