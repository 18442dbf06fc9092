//! Locations, lines and steps against real GDB, on `tests/places` built in many ways.
//!
//! GDB cannot tell code at address 0 from dropped functions. So it is given the same objects with ITCM linked higher.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use stlink_witness::internals::code::{Locator, places};
use stlink_witness::internals::image::Image;
use stlink_witness::internals::inspect::Program;
use stlink_witness::internals::stack::Unwinder;

use crate::prelude::*;
use crate::support::firmware::{cached, hash_tree};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/places");
const UNITS: [&str; 6] = ["start.c", "handlers.S", "plain.c", "left/util.c", "right/util.c", "classes.cpp"];
const ITCM_FOR_GDB: u32 = 0x1000;
const ON_WINDOWS: &str = r"-O0 -gdwarf-4 -fdebug-prefix-map=SOURCES=C:\Users\O'Neil\Blinky";
const REMAPPED: &str = "-O2 -ffile-prefix-map=SOURCES=.";
const BUILDS: [&str; 9] =
    ["-O0", "-Og", "-O1", REMAPPED, "-O3", "-Os", "-Os -flto", "-Os -mcpu=cortex-m0plus -fno-jump-tables", ON_WINDOWS];
/// Besides each symbol's name, whole and in parts.
const SPELLINGS: &str = "clamp; mark; mark_twice; copy; toggle; scale; scale(short); Led::toggle(); Ring::push; \
    twice<short int>; twice<long unsigned int>; mix<int,char>; Ring<int, 4u>::first<short>; gpio::Led::~Led; \
    Led::set(uint32_t); Led::set(uint8_t, const char *); Led::operator const char *; Led::operator (); \
    reset(void); ::reset; 'hal::reset()'; util.c:helper; left/util.c:helper; 'plain.c':choose; places.h:clamp";

struct Build {
    flags: &'static str,
    ours: PathBuf,
    for_gdb: PathBuf,
}

impl Build {
    fn new(flags: &'static str) -> Self {
        let mut hasher = DefaultHasher::new();
        hash_tree(Path::new(SOURCES), &mut hasher);
        flags.hash(&mut hasher);
        let gcc = || {
            let mut gcc = Command::new("arm-none-eabi-gcc");
            gcc.current_dir(SOURCES).args(["-g", "-mthumb", "-mcpu=cortex-m7", "-Wall", "-Wextra", "-Werror"]);
            gcc.args(["-ffunction-sections", "-fno-delete-null-pointer-checks", "-fno-exceptions"]);
            gcc.args(flags.split(' ').map(|flag| flag.replace("SOURCES", SOURCES)));
            gcc
        };
        let folder = cached("places", &hasher, |folder| {
            let objects = UNITS.map(|unit| folder.join(unit.replace('/', "-") + ".o"));
            for (unit, object) in UNITS.iter().zip(&objects) {
                printed(gcc().args(unit.ends_with("cpp").then_some("-fno-rtti")).args(["-c", unit, "-o"]).arg(object));
            }
            for (name, itcm) in [("ours", 0), ("gdb", ITCM_FOR_GDB)] {
                let (elf, link) = (folder.join(name), format!("-Wl,--gc-sections,--defsym=ITCM={itcm}"));
                printed(gcc().args(["-nostartfiles", &link, "-T", "link.ld"]).args(&objects).arg("-o").arg(&elf));
                printed(Command::new("arm-none-eabi-objcopy").arg("-Obinary").arg(&elf).arg(elf.with_extension("bin")));
            }
        });
        Self { flags, ours: folder.join("ours"), for_gdb: folder.join("gdb") }
    }

    fn session(&self) -> impl FnMut(&str, Value) -> Value + use<> {
        let (mut session, elf) = (Session::on(running(&self.ours), &[]), self.ours.clone());
        move |tool, mut arguments| {
            arguments["elf_path"] = json!(elf);
            session.call(tool, arguments)
        }
    }

    /// What one run of GDB, with no target, prints for each list of commands.
    fn ask_gdb(&self, rig: &Rig, questions: &[Vec<String>]) -> Vec<String> {
        let mut gdb = Command::new(rig.installed("GNU-tools-for-STM32/bin/arm-none-eabi-gdb"));
        gdb.args(["-nx", "-q", "-batch", "-readnow"]).arg(&self.for_gdb);
        for commands in questions {
            gdb.args(commands.iter().map(String::as_str).chain([r"echo @@\n"]).flat_map(|command| ["-ex", command]));
        }
        let text = String::from_utf8(gdb.output().unwrap().stdout).unwrap();
        let answers: Vec<String> = text.split_terminator("@@\n").map(str::to_owned).collect();
        assert_eq!(answers.len(), questions.len(), "{text}");
        answers
    }
}

fn running(elf: &Path) -> Rig {
    let rig = Rig::start(&["h743"], &[]);
    rig.preload(&std::fs::read(elf.with_extension("bin")).unwrap());
    rig
}

/// An address of GDB's ELF as it is in ours.
fn ours(digits: &str) -> u32 {
    let address = u32::from_str_radix(digits.trim_start_matches("0x"), 16).unwrap();
    if address < FLASH { address.wrapping_sub(ITCM_FOR_GDB) } else { address }
}

fn for_gdb(address: u32) -> u32 {
    if address < FLASH { address + ITCM_FOR_GDB } else { address }
}

fn found<'a, const N: usize>(pattern: &str, text: &'a str) -> Vec<[&'a str; N]> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.extract().1).collect()
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap()
}

/// Every function of the sources: in full, without parameters, without scopes and without template arguments.
fn function_names(elf: &Path) -> BTreeSet<String> {
    let symbols = binutil("readelf", &["-sW", "--demangle"], elf);
    let shortenings = [r" \[clone.*|\..*", r"\([^()]*\)(?: const)?$", r"^[^ ]*::([^()<>:]+)$", r"\b<[^<>]*>$"];
    let (shortenings, result) = (shortenings.map(|it| Regex::new(it).unwrap()), Regex::new(r"^[a-z ]+ ").unwrap());
    let mut names: BTreeSet<String> = SPELLINGS.split("; ").map(str::to_owned).collect();
    for [symbol] in found(r"(?m) FUNC +\w+ +\w+ +\d+ (.*)$", &symbols) {
        let mut name = result.replace(symbol, "").into_owned();
        for shortening in shortenings.iter().filter(|_| !symbol.contains("lambda")) {
            name = shortening.replace(&name, "$1").into_owned();
            names.insert(name.clone());
        }
    }
    names
}

fn breaking_at(location: &str) -> Vec<String> {
    vec![format!("break {location}"), "info breakpoints".into(), "delete".into()]
}

fn breakpoints(answer: &str) -> BTreeSet<u32> {
    let rows = answer.lines().filter_map(|row| row.split_once(" y ")?.1.split_whitespace().next());
    rows.filter(|word| word.starts_with("0x")).map(ours).collect()
}

/// None if it is refused.
fn addresses(locator: &Locator<'_>, location: &str) -> BTreeSet<u32> {
    locator.sites(location).unwrap_or_default().iter().map(|site| site.address).collect()
}

type Comparison = fn(&Build, &Rig, &Locator<'_>, &Unwinder<'_>) -> Vec<String>;

fn of_functions(build: &Build, rig: &Rig, locator: &Locator<'_>, _: &Unwinder<'_>) -> Vec<String> {
    let mut differences = Vec::new();
    let names = function_names(&build.for_gdb);
    let answers = build.ask_gdb(rig, &names.iter().map(|name| breaking_at(name)).collect::<Vec<_>>());
    assert!(answers.iter().filter(|answer| !breakpoints(answer).is_empty()).count() > 40, "{answers:?}");
    let has_line = Regex::new(r"(?m) at .*:\d+$").unwrap();
    let described = binutil("readelf", &["-wi"], &build.for_gdb);
    let entries: BTreeSet<u32> = found(r"DW_AT_entry_pc +: (0x\w+)", &described).iter().map(|[at]| ours(at)).collect();
    for (name, answer) in names.iter().zip(&answers) {
        let (theirs, own) = (breakpoints(answer), addresses(locator, name));
        // On purpose: we stop where the compiler says that an inlined call begins. GDB takes
        // its lowest instruction, which may have been moved out of a loop.
        let is_same_or_moved = theirs.len() == own.len() && own.difference(&theirs).all(|at| entries.contains(at));
        let is_as_meant = if theirs.is_empty() {
            // We also know spellings that GDB does not. Some of ours name what a build has optimised away.
            !own.is_empty() || SPELLINGS.contains(name.as_str())
        } else if !has_line.is_match(answer) {
            // On purpose: with no debug information, we stop before the prologue.
            own.iter().eq([&ours(&format!("{:x}", symbol(&build.for_gdb, name)))])
        } else if build.flags.contains("-flto") && name.starts_with("left/") {
            // On purpose: after link-time optimisation, GDB takes each function to be in every file.
            own.len() == 1 && own.is_subset(&theirs)
        } else {
            is_same_or_moved
        };
        differences.extend((!is_as_meant).then(|| format!("{name}: ours {own:x?}, GDB's {theirs:x?}")));
    }
    differences
}

fn of_lines(build: &Build, rig: &Rig, locator: &Locator<'_>, unwinder: &Unwinder<'_>) -> Vec<String> {
    let mut differences = Vec::new();
    // The statements that the compiler recorded, and those of them that GDB has kept.
    let mut recorded = BTreeMap::<String, BTreeSet<u32>>::new();
    let table = binutil("readelf", &["-wL", "-W"], &build.for_gdb);
    for [file, line, address] in found(r"(?m)^(\S+) +(\d+) +(0x\w{4,}) .*x$", &table) {
        recorded.entry(format!("{}:{line}", file_name(file))).or_default().insert(ours(address));
    }
    let tables = build.ask_gdb(rig, &[vec!["maintenance info line-table".into()]]).remove(0);
    let mut kept = BTreeSet::new();
    for table in tables.split("\nsymtab: ").skip(1) {
        let file = file_name(table.split(" ((").next().unwrap());
        kept.extend(found(r"(?m)^\d+ +(\d+) +(?:0x\w+ +)+Y", table).iter().map(|[line]| format!("{file}:{line}")));
    }
    let mut locations = Vec::new();
    for file in UNITS.into_iter().chain(["places.h", "util.c"]) {
        let text = std::fs::read_to_string(Path::new(SOURCES).join(if file == "util.c" { UNITS[3] } else { file }));
        locations.extend((1..=text.unwrap().lines().count()).map(|line| format!("{file}:{line}")));
    }
    assert!(locations.iter().filter(|location| kept.contains(*location)).count() > 100, "{tables}");
    let answers = build.ask_gdb(rig, &locations.iter().map(|location| breaking_at(location)).collect::<Vec<_>>());
    for (location, answer) in locations.iter().zip(&answers) {
        // On purpose: GDB moves on from a line with no code, where we refuse it. And we stop at statements that
        // GDB loses, such as one that begins with a function inlined from another file.
        let theirs = if kept.contains(file_name(location)) { breakpoints(answer) } else { BTreeSet::new() };
        let (own, stated) = (addresses(locator, location), recorded.get(file_name(location)));
        let is_stated = |address: &u32| stated.is_some_and(|stated| stated.contains(address));
        let function = |address: &u32| unwinder.function_at(*address).map(|function| function.span.start);
        let is_lost = |address: &u32| is_stated(address) && theirs.iter().all(|it| function(it) != function(address));
        if !own.is_superset(&theirs) || !own.difference(&theirs).all(is_lost) || own.is_empty() && stated.is_some() {
            differences.push(format!("{location}: ours {own:x?}, GDB's {theirs:x?}, recorded {stated:x?}"));
        }
    }
    differences
}

fn of_instructions(build: &Build, rig: &Rig, locator: &Locator<'_>, unwinder: &Unwinder<'_>) -> Vec<String> {
    let (mut differences, mut functions) = (Vec::new(), BTreeSet::new());
    let listing = binutil("objdump", &["-d"], &build.for_gdb);
    let addresses: Vec<u32> = found(r"(?m)^ *(\w+):\t\w{4} ", &listing).iter().map(|[at]| ours(at)).collect();
    let questions: Vec<_> = addresses.iter().map(|&at| vec![format!("info line *{}", for_gdb(at))]).collect();
    let told = Regex::new(r#"Line (\d+) of "(.*?)""#).unwrap();
    for (&address, answer) in addresses.iter().zip(build.ask_gdb(rig, &questions)) {
        let theirs = told.captures(&answer).map(|found| format!("{}:{}", file_name(&found[2]), &found[1]));
        let place = unwinder.place(address);
        let own = place.file.zip(place.line).map(|(file, line)| format!("{}:{line}", file_name(&file)));
        if own != theirs && place.function.is_some() {
            differences.push(format!("{address:#x} in {:?}: ours {own:?}, GDB's {theirs:?}", place.function));
        }
        functions.extend(place.function);
    }
    let unknown = functions.iter().filter(|name| locator.sites(name).is_err());
    differences.extend(unknown.map(|name| format!("{name} is reported, and cannot be given back")));
    differences
}

fn assert_no_differences(builds: &[Build], comparisons: &[Comparison]) {
    let (rig, mut differences) = (Rig::start(&["h743"], &[]), Vec::new());
    for build in builds {
        let program = Program::of(Image::read(&build.ours).unwrap());
        let lines = program.lines().unwrap();
        let (locator, unwinder) = (program.locator(&lines).unwrap(), program.unwinder().unwrap());
        let found = comparisons.iter().flat_map(|compare| compare(build, &rig, &locator, &unwinder));
        differences.extend(found.map(|difference| format!("{}: {difference}", build.flags)));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn every_function_line_and_instruction_is_where_gdb_has_it() {
    assert_no_differences(&BUILDS.map(Build::new), &[of_functions, of_lines, of_instructions]);
}

#[test]
fn the_c_library_s_functions_are_where_gdb_has_them() {
    let elf = Firmware::new("workload").elf();
    assert_no_differences(&[Build { flags: "newlib", ours: elf.clone(), for_gdb: elf }], &[of_functions]);
}

/// GDB and GCC spell template arguments differently, and GDB leaves out the function around a lambda.
fn bare(function: &str) -> String {
    let plain = Regex::new(r"\b<.*>|\(anonymous namespace\)::").unwrap().replace_all(function, "");
    let is_operator = plain.contains("operator");
    plain
        .find("operator")
        .map_or(&plain[..], |at| &plain[at..])
        .split(if is_operator { ' ' } else { '(' })
        .next()
        .unwrap()
        .into()
}

/// Takes `count` steps from `start`, or until it is back there. Each is drawn from `kinds`.
/// GDB then takes the same on a board of its own.
fn compare_steps(build: &Build, start: &str, kinds: &[&str], count: usize) -> Result<(), String> {
    let (mut call, mut rng) = (build.session(), fastrand::Rng::with_seed(count as u64));
    let mut script = format!("set print frame-arguments none\nset print frame-info location\ntbreak {start}\n");
    let (mut arguments, mut command, mut own) = (json!({"location": start}), "continue", Vec::new());
    for _ in 0..=count {
        let result = call("run_until", arguments).verified();
        let (stop, pc) = (&result["stopped_at"], hex_number(&result["stopped_at"]["address"]));
        let function = bare(stop["function"].as_str().unwrap());
        own.push(format!("{command}: {pc:#x} {function} {}", stop["line"].as_u64().unwrap_or(0)));
        // Past a difference, GDB could be told to finish a function that never returns.
        script += &format!(
            "{command}\nprintf \"@{command} %x \", $pc\nframe\nif $pc != {}\ndetach\nquit\nend\n",
            for_gdb(pc)
        );
        let step = match *rng.choice(kinds).unwrap() {
            _ if stop["line"].is_null() || own.len() > 1 && own[0].ends_with(&own[own.len() - 1][command.len()..]) => {
                break;
            }
            "out" if function == "Reset_Handler" => "line",
            step => step,
        };
        command = [("line", "step"), ("over", "next"), ("out", "finish")].iter().find(|it| it.0 == step).unwrap().1;
        arguments = json!({"step": step, "seconds": 60});
    }
    let rig = running(&build.for_gdb);
    let text = rig.ask_gdb(&build.for_gdb, &[&format!("source {}", rig.file("steps", script).display())]);
    let frames = found(r"(?m)^@(\w+) (\w+) #0 +(?:0x\w+ in )?(.*) \([^()]*\)(?: at .*:|)(\d*)$", &text);
    let show =
        |[command, pc, function, line]: [&str; 4]| format!("{command}: {:#x} {} {line:0>1}", ours(pc), bare(function));
    let theirs: Vec<String> = frames.into_iter().map(show).collect();
    println!("{} from {start} by {kinds:?}: {} stops", build.flags, own.len());
    let Some(at) = (0..own.len()).find(|&at| theirs.get(at) != Some(&own[at])) else { return Ok(()) };
    let (before, theirs) = (&own[at.saturating_sub(2)..at], theirs.get(at).unwrap_or(&text));
    Err(format!("{}: after {before:?}, ours is {}, GDB's {theirs}", build.flags, own[at]))
}

const MIXED: [&str; 6] = ["line", "line", "line", "line", "over", "out"];

#[test]
fn steps_end_where_gdb_s_do() {
    compare_steps(&Build::new("-O0"), "filter", &["line", "line", "over"], 15).unwrap();
    compare_steps(&Build::new(REMAPPED), "lap", &["line", "line", "over"], 30).unwrap();
    compare_steps(&Build::new("-Os -flto"), "classes", &MIXED, 20).unwrap();
}

/// `STLINK_MCP_TEST_FLAGS` leaves out the builds that lack those flags.
#[test]
#[ignore = "takes minutes"]
fn every_step_of_every_build_ends_where_gdb_s_does() {
    let wanted = std::env::var("STLINK_MCP_TEST_FLAGS").unwrap_or_default();
    let mut differences = Vec::new();
    for build in BUILDS.into_iter().filter(|flags| flags.contains(&wanted)).map(Build::new) {
        let walks =
            [("lap", &["line"][..], 300), ("lap", &["over"], 40), ("lap", &MIXED, 60), ("filter", &["line"], 12)];
        for (start, kinds, count) in walks {
            differences.extend(compare_steps(&build, start, kinds, count).inspect_err(|it| println!("{it}")).err());
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// On purpose: GDB takes the helper for a function that returns to where it was called.
#[test]
fn a_step_goes_through_the_switch_helper_of_a_cortex_m0() {
    let build = Build::new("-Os -mcpu=cortex-m0plus");
    assert!(binutil("nm", &[], &build.ours).contains("__gnu_thumb1_case_"));
    let mut call = build.session();
    for (which, step) in [(0, "line"), (1, "over")] {
        call("run_until", json!({"location": "choose", "condition": format!("which == {which}")})).verified();
        let stop = call("run_until", json!({"step": step, "seconds": 60})).verified();
        stop.has("/stopped_at/line", tagged(&format!("case {which}:"))[0]);
    }
}

fn tagged(tag: &str) -> Vec<usize> {
    let lines = include_str!("../places/plain.c").lines().enumerate();
    lines.filter(|(_, line)| line.contains(tag)).map(|(index, _)| index + 1).collect()
}

#[test]
fn code_at_address_zero_is_told_from_what_the_linker_dropped() {
    let mut call = Build::new("-O1").session();
    let line = tagged("@filter")[0];
    let stop = call("run_until", json!({"location": format!("plain.c:{line}")})).verified();
    stop.has("/stopped_at/function", "filter").has("/stopped_at/line", line).has("/call_stack/1/function", "lap");
    call("run_until", json!({"location": "filter"})).verified().has("/stopped_at/address", "0x00000000");
    let dropped = tagged("@dropped").into_iter().map(|line| format!("plain.c:{line}"));
    for location in dropped.chain(["dropped_twin".into(), "dropped_long".into()]) {
        call("run_until", json!({"location": location})).failed("unknown_symbol");
    }
    let listing = call("disassemble", json!({"location": "filter"})).verified().says("instructions", "in filter");
    assert!(!listing.to_string().contains("dropped"), "{listing:#}");

    let profile = Build::new("-O1 -DONLY_FILTER").session()("profile", json!({})).verified();
    assert!(!profile.to_string().contains("no address"), "{profile:#}");
    profile.has("/functions/0/function", "filter");
}

#[test]
fn a_handler_of_many_names_goes_by_its_own() {
    const NVIC_ISER: u32 = 0xE000_E100;
    for flags in ["-O0", "-Os -flto"] {
        let build = Build::new(flags);
        let program = Program::of(Image::read(&build.ours).unwrap());
        let unwinder = program.unwinder().unwrap();
        for (vector, name) in [(3, "Default_Handler"), (16, "spare"), (22, "unexpected")] {
            let address = program.image.bytes.word(FLASH + 4 * vector).unwrap() & !1;
            let places = places(&program.image, &[address]);
            let names = [unwinder.place(address).function, places[0].function.clone()];
            assert_eq!(names.map(Option::unwrap), [name; 2], "{flags}");
        }
    }
    for (interrupt, name) in [(1, "spare"), (6, "unexpected"), (38, "Default_Handler")] {
        let build = Build::new("-O0");
        let (mut session, elf) = (Session::on(running(&build.ours), &[]), build.ours);
        // It is enabled, and then made pending.
        for register in [NVIC_ISER, NVIC_ISER + 0x100] {
            session.poke(register + interrupt / 32 * 4, &(1u32 << (interrupt % 32)).to_le_bytes());
        }
        session.call("profile", json!({"elf_path": elf})).has("/functions/0/function", name);
        session.call("core_registers", json!({"elf_path": elf})).has("/call_stack/0/function", name);
        session.call("run_until", json!({"location": "now", "elf_path": elf})).has("/stopped_at/function", name);
    }
}

#[test]
fn cpp_functions_stop_by_any_spelling() {
    let mut call = Build::new("-Og").session();
    let spellings = [
        ("twice", "twice<int>"),
        ("twice<short>", "twice<short int>"),
        ("Led::operator()", "hal::gpio::Led::operator()"),
        ("Led::operator bool()", "hal::gpio::Led::operator bool"),
        ("int mix<long, unsigned>(long, unsigned)", "mix<long int, unsigned int>"),
        ("Ring<int, 4>::first", "Ring<int, 4>::first<short int>"),
        ("classes::{lambda(int)#1}::operator()", "classes::operator()"),
    ];
    call("run_until", json!({"location": "classes"})).verified();
    for (location, function) in spellings {
        call("run_until", json!({"location": location})).verified().has("/stopped_at/function", function);
    }
    let wrong = call("run_until", json!({"location": "Led::set(float)"})).failed("unknown_symbol");
    wrong.says("next_step", "hal::gpio::Led::set(int)");
    call("disassemble", json!({"location": "twice<short>"})).verified().says("function", "twice<short>");
    call("disassemble", json!({"location": "twice"})).failed("ambiguous_symbol").says("error", "3 functions");
}

#[test]
fn a_file_is_found_by_its_path_on_any_system() {
    let here = format!("{SOURCES}/right/util.c");
    let cases = [
        (
            ON_WINDOWS,
            vec![r"C:\Users\O'Neil\Blinky\right\util.c", "c:/users/o'neil/blinky/Right/Util.c", r"..\right\util.c"],
        ),
        (REMAPPED, vec![&here, "./right/util.c", r"D:\work\right\util.c"]),
    ];
    for (flags, paths) in cases {
        let mut call = Build::new(flags).session();
        for location in paths.iter().map(|path| format!("{path}:4")).chain([format!("{}:helper", paths[0])]) {
            call("run_until", json!({"location": location})).verified().says("/stopped_at/file", "right/util.c");
        }
        for folder in ["left", "right"] {
            call("run_until", json!({"location": "util.c:4"})).verified().says("/stopped_at/file", folder);
        }
        let elsewhere = call("run_until", json!({"location": "/tests/middle/util.c:4"})).failed("unknown_symbol");
        elsewhere.says("next_step", "t/util.c`");
    }
}
