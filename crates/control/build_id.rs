//! The build id is a hash of the shim's source. A snapshot is only read by a shim of the build that it was written for.
//!
//! The build scripts of this crate and of the shim both include this file, so that the shim does not depend on this crate.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

const SOURCES: [&str; 6] =
    ["shim", "crates/undo/src", "crates/engine/src", "crates/gate/src", "crates/audit/src", "crates/redact/src"];

/// Writes the id of the repository at `root` to the file `build` in `out`.
pub fn write(root: &Path, out: &Path) -> io::Result<()> {
    let mut pending = SOURCES.map(|source| root.join(source)).to_vec();
    for path in &pending {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    let mut hasher = DefaultHasher::new();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path)?.flatten().map(|entry| entry.path()));
            pending.sort();
        } else {
            hasher.write(&fs::read(path)?);
        }
    }
    fs::write(out.join("build"), hasher.finish().to_string())
}
