//! Which gate this shim belongs to, and which tool it stands for. Neither comes from the environment.

use std::path::{Path, PathBuf};

use shimgate_builtin::BUILD;
use shimgate_engine::{limits, text};
use shimgate_gate::{Gate, Stop, layout, snapshot, sys, to_path, to_text};

/// The gate, and the tool's name.
pub fn open(argv: &[String]) -> Result<(Gate, String), Stop> {
    // Without this path, the tool is found from `argv[0]` alone.
    let called = sys::exec_path().ok().map(|path| to_path(&text::from_bytes(path.to_bytes())));
    if let Some(found) = called.as_deref().and_then(by_own_link) {
        return Ok(found);
    }
    let (dir, tool) = by_own_file(called, argv)?;
    let gate = Gate::open(&dir, BUILD).map_err(|error| explain(&dir, &tool, error))?;
    Ok((gate, tool))
}

/// The usual case, which needs no look into `/proc`: one of a gate's links was called by its real path.
fn by_own_link(called: &Path) -> Option<(Gate, String)> {
    let dir = called.parent().filter(|bin| bin.is_absolute() && bin.ends_with(layout::BIN))?.parent()?;
    if called.read_link().ok()? != Path::new("..").join(layout::SHIM) {
        return None;
    }
    let gate = Gate::open(dir, BUILD).ok()?;
    (gate.settings.dir == to_text(dir)).then_some((gate, to_text(called.file_name()?)))
}

/// The gate's directory, and the tool's name.
fn by_own_file(called: Option<PathBuf>, argv: &[String]) -> Result<(PathBuf, String), Stop> {
    let shim = std::env::current_exe().or_else(|error| called.as_deref().map_or(Err(error), Path::canonicalize));
    let mut dir = shim.map_err(|error| Stop::failure(format!("gate-shim cannot find its own file: {error}")))?;
    dir.pop();

    let named = argv.first().map(|name| to_path(name.trim_start_matches('-'))).unwrap_or_default();
    // When a `#!` line names a link, the path that was run is the script's, and only `argv[0]` leads here.
    let link =
        called.and_then(|path| last_link(path, &dir)).or_else(|| last_link(named.clone(), &dir)).unwrap_or(named);
    match link.file_name().map(to_text).filter(|name| name != layout::SHIM) {
        Some(tool) => Ok((dir, tool)),
        None => Err(Stop::failure(format!(
            "gate-shim {} (build {:016x}) only works through a link in a gate; see `gatectl run` and `gatectl init`",
            env!("CARGO_PKG_VERSION"),
            BUILD.id
        ))),
    }
}

/// Follows links from `path` to the one that points at the shim. A user's own link may have any name.
fn last_link(mut path: PathBuf, dir: &Path) -> Option<PathBuf> {
    let bin = dir.join(layout::BIN);
    for _ in 0..limits::LINKS {
        if path.parent() == Some(&bin) {
            return Some(path);
        }
        let target = path.parent()?.join(path.read_link().ok()?);
        if target.ends_with(layout::SHIM) {
            return Some(path);
        }
        path = target;
    }
    None
}

fn explain(dir: &Path, tool: &str, error: snapshot::Error) -> Stop {
    if dir.join(layout::BIN).is_dir() || dir.join(layout::SNAPSHOT).exists() {
        return Stop::failure(error);
    }
    Stop::failure(format!(
        "this link named `{tool}` is not part of a gate: {} has no snapshot; make a gate with `gatectl init DIR`",
        dir.display()
    ))
}
