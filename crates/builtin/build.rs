//! Compiles `policies/`, and works out the build's id: a hash of that and of the shim's source.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use shimgate_compile::Builtin;

const SOURCES: [&str; 6] =
    ["shim", "crates/undo/src", "crates/engine/src", "crates/gate/src", "crates/audit/src", "crates/redact/src"];

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for path in SOURCES.iter().chain(&["policies"]) {
        println!("cargo::rerun-if-changed=../../{path}");
    }
    // The compiler names a file by the path that it was given, which should start at the repository.
    env::set_current_dir("../..")?;
    let table = Builtin::compile(Path::new("policies"))?.table;
    fs::write(out.join("id"), id(&table)?.to_string())?;
    Ok(fs::write(out.join("builtin"), table)?)
}

fn id(table: &[u8]) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    hasher.write(table);
    let mut pending = SOURCES.map(PathBuf::from).to_vec();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
            pending.sort();
        } else {
            hasher.write(&fs::read(path)?);
        }
    }
    Ok(hasher.finish())
}
