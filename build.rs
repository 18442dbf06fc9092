//! Works out the version: Cargo.toml's, and in a release build the commits since the last version tag.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Following git would rebuild the crate after every commit, so a debug build does not.
    let is_release = std::env::var("PROFILE").is_ok_and(|profile| profile == "release");
    // Unpacked sources may lie inside someone else's repository.
    let suffix = if is_release && Path::new(".git").exists() { since_tag() } else { None };
    let version = std::env::var("CARGO_PKG_VERSION").unwrap_or_default();
    println!("cargo::rustc-env=STLINK_WITNESS_VERSION={version}{}", suffix.unwrap_or_default());
}

/// Such as `+12.g1a2b3c4`. `None` at a tag, and where there is no tag or no git.
fn since_tag() -> Option<String> {
    for name in ["HEAD", "refs/heads", "refs/tags", "packed-refs"] {
        // Cargo takes a missing path for one that has always changed.
        if let Some(path) = git(&["rev-parse", "--git-path", name]).filter(|path| Path::new(path).exists()) {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    let described = git(&["describe", "--tags", "--long", "--match", "v[0-9]*"])?;
    let mut parts = described.rsplit('-');
    let (commit, count) = (parts.next()?, parts.next()?);
    (count != "0").then(|| format!("+{count}.{commit}"))
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}
