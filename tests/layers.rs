//! That the source keeps to the layers of docs/design.md.

// A helper's failure is a test's failure.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;

use regex::Regex;

/// From the top. Each may use those after it.
const LAYERS: [&str; 17] = [
    "front", "tools", "ops", "reports", "verify", "session", "streams", "engines", "clt", "openocd", "engine",
    "program", "effects", "svd", "devicedb", "cortexm", "base",
];
const ABOVE_THE_SEAM: usize = 7;

/// Each file's path under `src`, its layer and its text.
fn sources() -> Vec<(String, usize, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut found) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if name.ends_with(".rs") && !["lib.rs", "main.rs", "internals.rs"].contains(&name.as_str()) {
            let layer = LAYERS.iter().position(|layer| name.split(['/', '.']).next() == Some(layer));
            found.push((
                name.clone(),
                layer.unwrap_or_else(|| panic!("{name} is in no layer")),
                fs::read_to_string(path).unwrap(),
            ));
        }
    }
    assert!(found.len() > 200);
    found
}

/// The files that `is_held` to it in which `forbidden` matches, each with the match.
fn offenders(forbidden: &str, is_held: impl Fn(&str, usize) -> bool) -> Vec<String> {
    let forbidden = Regex::new(forbidden).unwrap();
    let held = sources().into_iter().filter(|(name, layer, _)| is_held(name, *layer));
    held.filter_map(|(name, _, text)| Some(format!("{name}: {}", forbidden.find(&text)?.as_str()))).collect()
}

#[test]
fn imports_point_down() {
    for own in 0..LAYERS.len() {
        // A group or a way round by `super` would hide the name of a layer.
        let above =
            LAYERS[..own].iter().map(|layer| format!(r"|\b(crate|super::super)::{layer}\b")).collect::<String>();
        assert_eq!(offenders(&format!(r"crate::\{{|crate::internals{above}"), |_, layer| layer == own), [""; 0]);
    }
}

#[test]
fn nothing_above_the_seam_names_st_s_programs_or_how_they_are_run() {
    let theirs = r"\bclt\b|STM32_Programmer|ST-LINK_gdbserver|-(r32|w32|coreReg|startswv)\b|mode=|(?i:\blaunch)";
    assert_eq!(offenders(theirs, |_, layer| layer < ABOVE_THE_SEAM), [""; 0]);
}

#[test]
fn only_the_ledger_interprets_the_signs_of_a_reset() {
    let is_elsewhere = |name: &str, _| !name.starts_with("session/ledger/") && !name.starts_with("devicedb/");
    assert_eq!(offenders(r"1 << 25\b|S_RESET_ST|\b(layout|flags)\.bits\b", is_elsewhere), [""; 0]);
}
