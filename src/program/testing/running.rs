//! Which test is running, where its framework has not said: from the call stack and the framework's own variables.

use super::{Counts, Tally};
use crate::base::pattern;
use crate::program::code::Functions;
use crate::program::stack::Place;

const MOST_TESTS: u64 = 50_000;
/// The functions that call a Unity test: its own, its fixture's, and that of a generated runner.
const UNITY_RUNNERS: [&str; 3] = ["UnityDefaultTestRun", "UnityTestRunner", "run_test"];

/// Where a framework keeps the name of the running test. It outlasts a tail call, a broken stack and a reset.
#[derive(Debug, Clone, Copy)]
pub enum NameTrail {
    /// The address of a pointer to the name. The name stays there when the test has ended.
    Unity(u32),
    /// The address of a pointer to an object, which has pointers to the group and the name after its first word.
    CppUTest(u32),
}

impl NameTrail {
    pub fn of(functions: &Functions) -> Option<Self> {
        let unity = functions.address_of("Unity").map(|storage| Self::Unity(storage.wrapping_add(4)));
        functions.address_of("_ZN10UtestShell12currentTest_E").map(Self::CppUTest).or(unity)
    }

    /// The variables with the number of tests begun, failed and ignored.
    pub fn counters(self) -> [&'static str; 3] {
        match self {
            Self::Unity(_) => ["Unity.NumberOfTests", "Unity.TestFailures", "Unity.TestIgnores"],
            Self::CppUTest(_) => ["testResult_->runCount_", "testResult_->failureCount_", "testResult_->ignoredCount_"],
        }
    }

    /// The tests before the running one, by the values of those.
    pub fn ended(self, [begun, failed, skipped]: [u64; 3]) -> Option<Counts> {
        let ran = if matches!(self, Self::Unity(_)) { begun.checked_sub(skipped)? } else { begun };
        Some(Counts { passed: ran.checked_sub(1 + failed)?, failed, skipped })
            .filter(|counts| counts.total() < MOST_TESTS)
    }

    /// Whether the test that it names has not ended yet. `frames` are innermost first.
    pub fn is_current(self, name: &str, frames: &[Place], tally: &Tally) -> bool {
        let has = |wanted: &[&str]| names(frames).any(|name| wanted.contains(&name));
        // The fixture prints no name for a test that passes, so there only the stack can tell.
        let may_have_ended = tally.last_named.as_deref() == Some(name) || name.starts_with("TEST(") && has(&["main"]);
        matches!(self, Self::CppUTest(_)) || has(&UNITY_RUNNERS) || !tally.has_ended && !may_have_ended
    }
}

/// `frames` are innermost first.
pub fn test_on_stack(frames: &[Place]) -> Option<String> {
    let names: Vec<&str> = names(frames).collect();
    let of_cpputest = pattern!(r"^TEST_([^_]+)_(\w+)_Test::testBody");
    if let Some(found) = names.iter().find_map(|name| of_cpputest.captures(name)) {
        return Some(format!("TEST({}, {})", &found[1], &found[2]));
    }
    let called = names.windows(2).find(|pair| UNITY_RUNNERS[..2].contains(&pair[1]))?[0];
    (!pattern!(r"^(setUp|tearDown|Unity.*)$").is_match(called)).then(|| called.to_owned())
}

/// The innermost frame that is in the user's own source, or else the innermost with a line.
pub fn blamed_frame(frames: &[Place]) -> Option<&Place> {
    let library =
        pattern!(r"[/\\](\.cargo|\.rustup|rustc|rustlib|newlib|libgloss|libgcc)[-/\\]|library[/\\](core|alloc)[/\\]");
    let is_library = |place: &Place| place.file.as_deref().is_some_and(|file| library.is_match(file));
    let outside_panic = frames.iter().rposition(is_panic).map_or(0, |at| at + 1);
    let mut with_line = frames.iter().filter(|place| place.line.is_some());
    frames[outside_panic..].iter().find(|place| place.line.is_some() && !is_library(place)).or_else(|| with_line.next())
}

/// Whether a Rust panic has led here.
pub fn is_in_panic(frames: &[Place]) -> bool {
    frames.iter().any(is_panic)
}

fn is_panic(place: &Place) -> bool {
    let machinery =
        pattern!(r"(^|::)(rust_begin_unwind|_defmt_panic|__defmt_default_panic)$|^core::panicking::|^panic_probe::");
    place.function.as_deref().is_some_and(|name| machinery.is_match(name))
}

fn names(frames: &[Place]) -> impl Iterator<Item = &str> {
    frames.iter().filter_map(|place| place.function.as_deref())
}
