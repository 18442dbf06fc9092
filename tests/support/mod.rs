//! What the test binaries share.

// Each binary uses its own part of this, and a helper's failure is a test's failure.
#![allow(dead_code, clippy::unwrap_used)]

pub mod client;
pub mod daemon;
pub mod firmware;
pub mod rig;
pub mod session;

use std::path::PathBuf;

/// The folder of captures from ST's tools, which cannot be shipped with the project.
pub fn corpus() -> Option<PathBuf> {
    let corpus = std::env::var_os("STLINK_MCP_TEST_CORPUS").map(PathBuf::from);
    if corpus.is_none() {
        eprintln!("skipped: STLINK_MCP_TEST_CORPUS does not name a folder of captures");
    }
    corpus
}
