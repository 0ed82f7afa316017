//! Gives each fuzz target its seeds, and every input that once broke one. The seeds are left for scripts/fuzz.

#[path = "../fuzz/targets.rs"]
mod targets;

use std::fs;

use shimgate_adb::protocol::{frame, sync};

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let lines = targets::BUILTIN.examples.iter().map(|example| example.line.as_str());
    let words = lines.clone().filter_map(shlex::split);
    let files = |paths: &[&str]| paths.iter().map(|path| fs::read(path).unwrap()).collect();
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
