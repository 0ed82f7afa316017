//! The compiled `policies/`, which both programs carry, and the id of their build.

use shimgate_engine::Build;
use shimgate_engine::table::Table;

static BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/builtin"));

/// The catalog, the presets and the other built-in data.
pub const BUILTIN: Table = Table(BYTES);

pub const BUILD: Build = Build { id: include!(concat!(env!("OUT_DIR"), "/id")), catalog: BUILTIN };
