//! Links the shim statically where that is possible.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=shim/hot.ld");
    link_shim_statically(&out)
}

/// `cargo install --git` ignores `.cargo/config.toml`, and `-static` alone yields a binary that crashes, since rustc
/// asks for the shared libraries by name. So each of those names becomes a linker script for the static ones.
fn link_shim_statically(out: &Path) -> io::Result<()> {
    println!("cargo::rustc-check-cfg=cfg(static_shim)");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|found| found == value);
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
    // The shim holds no privilege, so it does without the hardening that would cost each call.
    for argument in [&format!("-L{}", out.display()), "-static", "-no-pie", "-Wl,-z,norelro"] {
        println!("cargo::rustc-link-arg-bin=gate-shim={argument}");
    }
    // Only the toolchain's own linkers are known to read this kind of script.
    let has_own_linker = env::var("RUSTC_LINKER").is_ok_and(|linker| !linker.ends_with("-linux-gnu-gcc"))
        || env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    if is("PROFILE", "release") && !has_own_linker {
        println!("cargo::rustc-link-arg-bin=gate-shim=-T{}", std::path::absolute("shim/hot.ld")?.display());
    }
    println!("cargo::rustc-cfg=static_shim");
    Ok(())
}
