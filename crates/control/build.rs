//! Compiles `policies/` for this crate to embed, and works out the id of the shim that goes with it.

mod build_id;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use shimgate_compile::Builtin;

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
    let root = Path::new("../..");
    println!("cargo::rerun-if-changed={}", root.join("policies").display());
    build_id::write(root, &out)?;
    // The compiler names a file by the path that it was given, which should start at the repository.
    env::set_current_dir(root)?;
    fs::write(out.join("builtin"), Builtin::compile(Path::new("policies"))?.table)?;
    Ok(())
}
