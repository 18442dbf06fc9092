//! What the test binaries share.

// Each binary uses its own part of this, and a helper's failure is a test's failure.
#![allow(dead_code, clippy::unwrap_used)]

pub mod advice;
pub mod client;
pub mod cube;
pub mod daemon;
pub mod firmware;
pub mod gdb;
pub mod process;
pub mod rig;
pub mod session;
pub mod suites;

use std::fs::File;
use std::path::{Path, PathBuf};

/// The program under test: the one that cargo built, unless `STLINK_MCP_TEST_BINARY` names another.
pub fn executable() -> PathBuf {
    std::env::var_os("STLINK_MCP_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_stlink-witness").into()).into()
}

/// The folder of captures from ST's tools, which cannot be shipped with the project.
pub fn corpus() -> Option<PathBuf> {
    let corpus = std::env::var_os("STLINK_MCP_TEST_CORPUS").map(PathBuf::from);
    if corpus.is_none() {
        eprintln!("skipped: STLINK_MCP_TEST_CORPUS does not name a folder of captures");
    }
    corpus
}

/// Unpacks the corpus's SVD file for `part` into `folder`.
pub fn unpack_svd(corpus: &Path, part: &str, folder: &Path) {
    let mut xml = flate2::read::GzDecoder::new(File::open(corpus.join(format!("svd/{part}.svd.gz"))).unwrap());
    std::io::copy(&mut xml, &mut File::create(folder.join(format!("{part}.svd"))).unwrap()).unwrap();
}

/// `text` as Windows PowerShell saves it.
pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
