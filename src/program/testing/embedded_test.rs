//! embedded-test, whose programs print no results: the host lists the tests, and starts the chip once for each.

use object::{Object, ObjectSection, ObjectSymbol};
use serde::Deserialize;

use crate::base::{ErrorKind, Failure, Span, word_of};
use crate::program::image::{Image, named_symbols};

const SECTION: &str = ".embedded_test";
const VERSION: &str = "EMBEDDED_TEST_VERSION";
const LONGEST_PATH: u32 = 1024;
/// libtest's options that take a value and mean nothing on a target.
const IDLE_OPTIONS: [&str; 5] = ["--color", "--format", "--logfile", "--test-threads", "-Z"];

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Test {
    pub name: String,
    pub should_panic: bool,
    pub ignored: bool,
    /// In seconds.
    pub timeout: Option<u32>,
    #[serde(skip)]
    address: Option<u32>,
}

impl Test {
    pub fn command_line(&self) -> String {
        self.address.map_or_else(|| format!("run {}", self.name), |address| format!("run_addr {address}"))
    }
}

/// The tests that the ELF lists. `None` for a version before 0.7, where only the running program can tell.
pub fn listed(image: &Image) -> Result<Option<Vec<Test>>, Failure> {
    let unreadable = |why: &str| {
        Failure::new(ErrorKind::Unsupported, format!("this ELF's list of tests cannot be read: {why}"))
            .next("Build it with embedded-test 0.4 to 0.7, and link it with -Tembedded-test.x.")
    };
    let file = image.parsed().ok_or_else(|| unreadable("it is no ELF"))?;
    let section = file.section_by_name(SECTION).ok_or_else(|| unreadable("it has no section .embedded_test"))?;
    let bytes = |address, len| section.data_range(address, len).ok().flatten();
    let symbols = || named_symbols(&file).filter(|(_, symbol)| symbol.section_index() == Some(section.index()));
    let version = symbols().find(|(name, _)| *name == VERSION).and_then(|(_, it)| bytes(it.address(), 4)).map(word_of);
    match version.ok_or_else(|| unreadable("it gives no version"))? {
        0 => return Ok(None),
        1 => {}
        other => return Err(unreadable(&format!("its format has version {other}, and 0 and 1 are known"))),
    }
    let test_at = |json: &str, address| {
        let test: Test = serde_json::from_str(json).ok()?;
        let words: Vec<u32> = bytes(address, 12)?.chunks(4).map(word_of).collect();
        let path = std::str::from_utf8(image.bytes.get(Span::new(words[1], words[2].min(LONGEST_PATH)))?).ok()?;
        // libtest leaves out the name of the crate.
        let name = path.split_once("::").map_or(test.name.clone(), |(_, modules)| format!("{modules}::{}", test.name));
        Some(Test { name, address: Some(words[0]), ..test })
    };
    let described = file.symbols().filter(|symbol| symbol.section_index() == Some(section.index()));
    let described =
        described.filter_map(|symbol| Some((symbol.name().ok().filter(|name| name.starts_with('{'))?, symbol)));
    let tests: Option<Vec<Test>> = described.map(|(json, symbol)| test_at(json, symbol.address())).collect();
    let mut tests = tests.ok_or_else(|| unreadable("one of its entries is damaged"))?;
    tests.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Some(tests))
}

/// The list that a program before 0.7 hands over.
pub fn parse_list(json: &[u8]) -> Option<Vec<Test>> {
    #[derive(Deserialize)]
    struct List {
        tests: Vec<Test>,
    }
    serde_json::from_slice::<List>(json).ok().map(|list| list.tests)
}

/// What libtest's arguments ask for.
#[derive(Debug, Default)]
pub struct Selection {
    filters: Vec<String>,
    skips: Vec<String>,
    is_exact: bool,
    only_ignored: bool,
    runs_ignored: bool,
    pub only_lists: bool,
}

impl Selection {
    pub fn parse(arguments: &str) -> Result<Self, Failure> {
        let (mut selection, mut words) = (Self::default(), arguments.split_whitespace());
        while let Some(word) = words.next() {
            let (option, value) = word.split_once('=').map_or((word, None), |(option, value)| (option, Some(value)));
            match option {
                "--exact" => selection.is_exact = true,
                "--ignored" => (selection.only_ignored, selection.runs_ignored) = (true, true),
                "--include-ignored" => selection.runs_ignored = true,
                "--list" => selection.only_lists = true,
                "--skip" => selection.skips.extend(value.or_else(|| words.next()).map(str::to_owned)),
                "--nocapture" | "--no-capture" | "--show-output" | "--quiet" | "-q" | "--test" => {}
                _ if IDLE_OPTIONS.contains(&option) => drop(value.or_else(|| words.next())),
                _ if word.starts_with('-') => {
                    return Err(Failure::new(
                        ErrorKind::InvalidArgument,
                        format!("{word:.80} is no option of these tests"),
                    )
                    .next("Give names to filter by, --exact, --skip, --ignored, --include-ignored or --list."));
                }
                _ => selection.filters.push(word.to_owned()),
            }
        }
        Ok(selection)
    }

    pub fn has(&self, test: &Test) -> bool {
        let fits = |filter: &String| if self.is_exact { test.name == *filter } else { test.name.contains(filter) };
        (self.filters.is_empty() || self.filters.iter().any(fits))
            && !self.skips.iter().any(fits)
            && (test.ignored || !self.only_ignored)
    }

    pub fn runs(&self, test: &Test) -> bool {
        !test.ignored || self.runs_ignored
    }
}
