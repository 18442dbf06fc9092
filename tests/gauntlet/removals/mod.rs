//! Showing that the gauntlet can fail: each finding has to be made against a build that lacks the check for it.
//!
//! One build of a copy of the source has every flaw behind a switch, which the name of the binary's folder sets.

mod table;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::ValueEnum;

use self::table::{Edit, Flaw, Removal};
use crate::judge::{Claim, Harm};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const WORKSHOP: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/without-checks");
const MOST_CALLS: &str = "400";
/// The last function that a result passes.
const OUTCOME: (&str, &str) = ("tools/outcome.rs", "into_json");
const SWITCH: &str = "
fn has_flaw(name: &str) -> bool {
    static BINARY: std::sync::LazyLock<std::path::PathBuf> = std::sync::LazyLock::new(|| std::env::current_exe().unwrap());
    BINARY.parent().is_some_and(|folder| folder.ends_with(name))
}
";

fn all() -> Vec<(String, Removal)> {
    let claims = Claim::value_variants().iter().map(|&claim| (format!("{claim:?}"), table::of_claim(claim)));
    claims.chain(Harm::value_variants().iter().map(|&harm| (format!("{harm:?}"), table::of_harm(harm)))).collect()
}

/// Each as a file, a function and the code to begin it with.
fn insertions(name: &str, flaw: &Flaw) -> Vec<(&'static str, &'static str, String)> {
    let guarded = |statement: &str| format!("if crate::has_flaw({name:?}) {{ {statement}; }}");
    match flaw {
        Flaw::Without(edits) => {
            edits.iter().map(|Edit { file, function, statement }| (*file, *function, guarded(statement))).collect()
        }
        Flaw::Misreports(field, json) => {
            let lie = format!("if let Some(it) = result.pointer_mut({field:?}) {{ *it = serde_json::json!({json}) }}");
            vec![(
                OUTCOME.0,
                OUTCOME.1,
                guarded(&format!("let mut result = Value::from(self.fields); {lie} return result")),
            )]
        }
    }
}

/// Where the body of the one function of that name begins.
fn body_of(source: &str, file: &str, function: &str) -> usize {
    let signature = regex::Regex::new(&format!(r"\bfn {function}[(<][^{{]*\{{")).unwrap();
    let found: Vec<_> = signature.find_iter(source).collect();
    assert_eq!(found.len(), 1, "src/{file} should have one `{function}`; mend tests/gauntlet/removals/table.rs");
    found[0].end()
}

/// So that the table is mended with the change that outdates it.
pub fn check_that_all_apply() {
    for (file, function, _) in all().iter().flat_map(|(name, removal)| insertions(name, &removal.flaw)) {
        body_of(&fs::read_to_string(Path::new(PROJECT).join("src").join(file)).unwrap(), file, function);
    }
}

pub fn show_each_is_missed(names: &[String]) -> ExitCode {
    let binary = build();
    let chosen: Vec<_> = all().into_iter().filter(|(name, _)| names.is_empty() || names.contains(name)).collect();
    assert!(names.is_empty() || chosen.len() == names.len(), "not all of {names:?} are findings");
    let mut missed = 0;
    for (name, removal) in &chosen {
        let calls = calls_until_found(&binary, name, removal);
        missed += usize::from(calls.is_none());
        let how = match removal.flaw {
            Flaw::Without(edits) => {
                format!("without {}", edits.iter().map(|it| it.function).collect::<Vec<_>>().join(", "))
            }
            Flaw::Misreports(field, _) => format!("with a wrong {field}"),
        };
        println!(
            "{name:16} {how:40} {}",
            calls.map_or("NOT FOUND".into(), |calls| format!("found after {calls} calls"))
        );
    }
    println!("{} of {} were found", chosen.len() - missed, chosen.len());
    ExitCode::from(u8::from(missed > 0))
}

fn build() -> PathBuf {
    let copy = Path::new(WORKSHOP).join("source");
    fs::create_dir_all(&copy).unwrap();
    let tracked = crate::support::process::printed(Command::new("git").arg("ls-files").current_dir(PROJECT));
    let edits: Vec<_> = all().iter().flat_map(|(name, removal)| insertions(name, &removal.flaw)).collect();
    for path in tracked.lines() {
        let Ok(mut contents) = fs::read(Path::new(PROJECT).join(path)) else { continue };
        for (file, function, code) in edits.iter().filter(|(file, ..)| path.strip_prefix("src/") == Some(file)) {
            let at = body_of(str::from_utf8(&contents).unwrap(), file, function);
            contents.splice(at..at, code.bytes());
        }
        contents.extend(SWITCH.bytes().filter(|_| path == "src/lib.rs"));
        // A file that keeps its date is not compiled again.
        let copied = copy.join(path);
        if fs::read(&copied).ok().as_ref() != Some(&contents) {
            fs::create_dir_all(copied.parent().unwrap()).unwrap();
            fs::write(copied, contents).unwrap();
        }
    }
    let target = Path::new(WORKSHOP).join("target");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--target-dir"]).arg(&target);
    assert!(cargo.current_dir(copy).status().unwrap().success(), "the copy with flaws does not build");
    target.join("debug/stlink-witness")
}

fn calls_until_found(binary: &Path, name: &str, removal: &Removal) -> Option<u32> {
    let folder = Path::new(WORKSHOP).join(name);
    let flawed = folder.join("stlink-witness");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    fs::hard_link(binary, &flawed).unwrap();
    let mut gauntlet = Command::new(std::env::current_exe().unwrap());
    gauntlet.args(["--calls", MOST_CALLS, "--jobs", "4", "--until", name]).args(removal.options.split(' '));
    let output = gauntlet.env("STLINK_MCP_TEST_BINARY", flawed).env("STLINK_MCP_TEST_ENGINE", "st").output().unwrap();
    fs::write(folder.join("log"), [&output.stdout[..], &output.stderr].concat()).unwrap();
    let finding = regex::Regex::new(&format!(r"FINDING after (\d+) calls: (\w+ )?{name}\b")).unwrap();
    finding.captures(&String::from_utf8_lossy(&output.stdout))?[1].parse().ok()
}
