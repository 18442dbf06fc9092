//! Ways in which a tool might get `verified` without a check, or read past the read-effect gate.
//! None may compile, and each file's first line says what the compiler must object to.

// A helper's failure is a test's failure.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The library as cargo last built it. Using it spares a second build of every dependency.
fn built_library(deps: &Path) -> PathBuf {
    let is_library = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libstlink_witness-") && name.ends_with(".rlib")
    };
    let files = fs::read_dir(deps).unwrap().map(|entry| entry.unwrap().path());
    files.filter(is_library).max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap()
}

#[test]
fn forgeries_do_not_compile() {
    let deps = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let library = built_library(&deps);
    let output_folder = tempfile::tempdir().unwrap();
    let forgeries: Vec<_> =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/forgeries")).unwrap().flatten().collect();
    assert!(!forgeries.is_empty());
    // Whether a type is given with its path is the compiler's choice.
    let path = regex::Regex::new(r"(\w+::)+").unwrap();

    for forgery in forgeries.iter().map(fs::DirEntry::path) {
        let source = fs::read_to_string(&forgery).unwrap();
        let objection = source.lines().next().and_then(|line| line.strip_prefix("// ")).unwrap();
        let compiler = Command::new("rustc")
            .args(["--edition=2024", "--emit=metadata", "--error-format=short", "--out-dir"])
            .args([output_folder.path(), &forgery])
            .arg(format!("-Ldependency={}", deps.display()))
            .arg(format!("--extern=stlink_witness={}", library.display()))
            .output()
            .unwrap();
        let said = path.replace_all(&String::from_utf8_lossy(&compiler.stderr), "").into_owned();
        assert!(
            said.contains(objection) && said.contains("due to 1 previous error"),
            "{} should fail only with {objection:?}:\n{said}",
            forgery.display()
        );
    }
}
