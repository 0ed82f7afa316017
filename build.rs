//! Compiles `policies/` for `gatectl` to embed, and links the shim statically where that is possible.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use shimgate_compile::Builtin;

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=policies");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let written = Builtin::compile(Path::new("policies")).map_err(io::Error::other).and_then(|builtin| {
        fs::write(out.join("builtin"), builtin.table)?;
        fs::write(out.join("build"), build_id()?.to_string())?;
        link_shim_statically(&out)
    });
    written.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// A hash of the shim's source. A snapshot is only read by a shim of the build that it was written for.
fn build_id() -> io::Result<u64> {
    let mut pending = ["shim", "crates/engine/src", "crates/gate/src", "crates/audit/src", "crates/redact/src"]
        .map(PathBuf::from)
        .to_vec();
    let mut hasher = DefaultHasher::new();
    pending.iter().for_each(|path| println!("cargo::rerun-if-changed={}", path.display()));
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

/// `cargo install --git` ignores `.cargo/config.toml`, and `-static` alone yields a binary that crashes, since rustc
/// asks for the shared libraries by name. So each of those names becomes a linker script for the static ones.
fn link_shim_statically(out: &Path) -> io::Result<()> {
    println!("cargo::rustc-check-cfg=cfg(static_shim)");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|own| own == value);
    if !is("CARGO_CFG_TARGET_OS", "linux") || !is("CARGO_CFG_TARGET_ENV", "gnu") {
        return Ok(());
    }
    let linker = env::var("RUSTC_LINKER").unwrap_or("cc".into());
    let has = |library: &str| {
        let output = Command::new(&linker).arg(format!("-print-file-name={library}")).output();
        output.is_ok_and(|output| output.stdout.starts_with(b"/"))
    };
    if !has("libc.a") || !has("libgcc_eh.a") {
        println!(
            "cargo::warning=there is no static C library, so gate-shim is linked dynamically and each call costs more"
        );
        return Ok(());
    }
    for name in ["c", "gcc_s", "m", "dl", "rt", "util", "pthread"] {
        fs::write(out.join(format!("lib{name}.so")), "GROUP(-l:libc.a -l:libgcc_eh.a -l:libgcc.a)\n")?;
    }
    for argument in [&format!("-L{}", out.display()), "-static", "-no-pie"] {
        println!("cargo::rustc-link-arg-bin=gate-shim={argument}");
    }
    // Only the toolchain's own linkers are known to read this kind of script.
    let has_own_linker = env::var("RUSTC_LINKER").is_ok()
        || env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    if is("PROFILE", "release") && !has_own_linker {
        println!("cargo::rustc-link-arg-bin=gate-shim=-T{}", std::path::absolute("shim/hot.ld")?.display());
    }
    println!("cargo::rustc-cfg=static_shim");
    Ok(())
}
