//! Faults, located and unwound, and held against real GDB's backtrace of the same core.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use stlink_witness::internals::cortexm::FaultRegisters;
use stlink_witness::internals::reports::StackReport;
use stlink_witness::internals::stack::{Memory, Namer, Registers, Unwinder};
use stlink_witness::internals::variables::DebugInfo;

use crate::dumps::Offline;
use crate::prelude::*;

const SOURCE: &str = include_str!("../../sim/firmware/programs/crashes.c");

/// A board with `crashes.c`, which waits to be told how to crash.
struct Crasher {
    session: Session,
    elf: PathBuf,
    is_fresh: bool,
}

fn number_of(kind: &str) -> u8 {
    let list = SOURCE.split_once("enum kind {").unwrap().1.split_once('}').unwrap().0;
    list.split(',').position(|name| name.trim() == kind).unwrap() as u8
}

fn line_marked(mark: &str) -> usize {
    SOURCE.lines().position(|line| line.ends_with(&format!("/* {mark} */"))).unwrap() + 1
}

impl Crasher {
    fn start(model: &str, level: &str) -> Crasher {
        let (mut session, elf) = (Session::start(model, &[]), Firmware::new("crashes").model(model).flag(level).elf());
        session.start_program(&elf, model == "n657", json!({"expect": "waiting", "settle_seconds": 0})).verified();
        Crasher { session, elf, is_fresh: true }
    }

    fn crash(&mut self, kind: &str) {
        if !std::mem::take(&mut self.is_fresh) {
            self.session.call("reset_target", json!({"expect": "waiting", "settle_seconds": 0})).verified();
        }
        let ended = |session: &Session| {
            let is_last_word =
                |event: &&Value| ["crashed", "survived"].iter().any(|word| event.to_string().contains(word));
            session.events("console").iter().filter(is_last_word).count() + session.events("lockup").len()
        };
        let before = ended(&self.session);
        self.session.poke(symbol(&self.elf, "kind"), &[number_of(kind)]);
        // A frame that is pushed over the UART's registers ends the console.
        let is_active =
            |session: &mut Session| session.call("read_fault_status", json!({}))["any_fault_active"] == true;
        let mut has_ended = || ended(&self.session) > before || kind == "WILD_STACK" && is_active(&mut self.session);
        eventually(|| has_ended().then_some(())).expect(kind);
    }

    fn call(&mut self, tool: &str) -> Value {
        self.session.call(tool, json!({"elf_path": self.elf}))
    }

    fn backtrace_by_gdb(&self) -> String {
        let commands = ["set print entry-values no", "set print frame-arguments all", "set width 0", "bt full"];
        self.session.rig.ask_gdb(&self.elf, &commands)
    }
}

#[derive(Debug, Default)]
struct GdbFrame {
    function: String,
    line: Option<u64>,
    variables: Vec<(String, String)>,
}

/// The frames of `bt full` after the first exception.
fn interrupted_frames(backtrace: &str) -> Vec<GdbFrame> {
    static HEADER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^#\d+ +(?:0x\w+ in )?(\S+) \((.*)\)(?: at .*:(\d+))?$").unwrap());
    static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w+)=(\{.*?\}|[^,]+)").unwrap());
    let mut frames: Vec<GdbFrame> = Vec::new();
    for line in backtrace.split_once("<signal handler called>").expect(backtrace).1.lines() {
        if let Some(found) = HEADER.captures(line) {
            let variables = ARGUMENT.captures_iter(&found[2]).map(|pair| (pair[1].into(), pair[2].into())).collect();
            let line = found.get(3).map(|line| line.as_str().parse().unwrap());
            frames.push(GdbFrame { function: found[1].into(), line, variables });
        } else if let Some((frame, (name, value))) = frames.last_mut().zip(line.trim().split_once(" = ")) {
            frame.variables.push((name.into(), value.into()));
        }
    }
    frames
}

/// The numbers in a value, however it is written.
fn numbers(value: &str) -> Vec<i64> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<\w+(\+\d+)?>").unwrap());
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"0x[0-9a-fA-F]+|-?\d+").unwrap());
    let parse = |text: &str| text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16));
    NUMBER.find_iter(&NAME.replace_all(value, "")).map(|number| parse(number.as_str()).unwrap()).collect()
}

/// Returns how many values were compared.
fn assert_as_gdb_has_it(result: &Value, backtrace: &str, is_optimised: bool) -> usize {
    let (ours, mut theirs) = (result["call_stack"].as_array().unwrap(), interrupted_frames(backtrace));
    // GDB makes a frame of the LR that a task starts with.
    theirs.pop_if(|frame| frame.function == "??");
    assert_eq!(ours.len(), theirs.len().min(8), "{result:#}\n{backtrace}");
    assert_eq!(result["call_stack_cut"] == true, theirs.len() > 8, "{result:#}");
    let mut compared = 0;
    for (ours, theirs) in ours.iter().zip(&theirs) {
        let place = (ours["function"].as_str().unwrap_or("??"), ours["line"].as_u64());
        assert_eq!(place, (theirs.function.as_str(), theirs.line), "{result:#}\n{backtrace}");
        let variables = |field: &str| ours[field].as_object().cloned().unwrap_or_default();
        let variables: serde_json::Map<_, _> = variables("arguments").into_iter().chain(variables("locals")).collect();
        assert_eq!(variables.len(), theirs.variables.len(), "{ours:#}\n{backtrace}");
        for (name, value) in &theirs.variables {
            let own = variables[name].to_string();
            if own.contains("optimised out") {
                assert!(is_optimised, "{name}: {ours:#}");
            } else if !own.contains(&format!("\"{value} (")) && !value.contains("optimized out") {
                assert_eq!(numbers(&own)[..], numbers(value)[..numbers(&own).len()], "{name}: {ours:#}\n{backtrace}");
                assert!(!numbers(&own).is_empty(), "{name}: {ours:#}");
                compared += 1;
            }
        }
    }
    compared
}

/// Each kind, the mark of its line, and what a field must say of it.
const KINDS: [(&str, &str, &str, &str); 13] = [
    ("READ", "READ", "diagnosis", "0x2F000000"),
    ("WRITE", "WRITE", "/faulting_function/instruction", "str"),
    ("UNDEFINED", "UNDEFINED", "/faulting_function/instruction", "udf"),
    ("NULL_CALL", "CALL", "notes", "a null pointer"),
    ("EVEN_CALL", "CALL", "notes", "the even address"),
    ("DIVIDE", "DIVIDE", "notes", "Division by zero"),
    ("UNALIGNED", "READ", "diagnosis", "UNALIGNED"),
    ("INLINED", "INLINED", "/call_stack/0/inlined", "true"),
    ("PROCESS_STACK", "READ", "stack", "PSP"),
    ("FLOAT", "READ", "fp_frame", "true"),
    ("IN_HANDLER", "READ", "/call_stack/2/interrupted_by", "SVCall"),
    ("IN_FAULT_HANDLER", "READ", "notes", "an earlier one"),
    ("DEEP", "READ", "call_stack_cut_because", "innermost"),
];

fn locates_every_kind(level: &str) {
    let (mut board, mut compared) = (Crasher::start("f407", level), 0);
    let mut offline = Offline::start();
    for (kind, mark, field, text) in KINDS {
        board.crash(kind);
        let result = board.call("locate_fault").verified().says(field, text).has("core_after", "running");
        // A bad call faults where it went, and its caller has the line.
        let result = result.has(&format!("/call_stack/{}/line", u8::from(mark == "CALL")), line_marked(mark));
        assert_eq!(result["notes"].is_null(), field != "notes", "{result:#}");
        let dump = board.session.rig.dir().join(format!("{kind}.core"));
        board.session.call("save_dump", json!({"elf_path": board.elf, "dump_path": dump})).verified();
        let saved = offline.call("locate_fault", json!({"elf_path": board.elf, "dump_path": dump})).verified();
        saved.has("call_stack", result["call_stack"].clone()).has("notes", result["notes"].clone());
        if kind == "READ" {
            offline.call("read_fault_status", json!({"dump_path": dump})).verified().has("any_fault_active", true);
            let registers = offline.call("core_registers", json!({"elf_path": board.elf, "dump_path": dump}));
            registers.verified().has("/call_stack/2/function", "peek").has("in_exception", "HardFault");
        }
        compared += assert_as_gdb_has_it(&result, &board.backtrace_by_gdb(), level != "-O0");
    }
    assert!(compared > 30, "{compared}");
}

#[test]
fn unoptimised_crashes_are_located_as_gdb_locates_them() {
    locates_every_kind("-O0");
}

#[test]
fn optimised_crashes_are_located_as_gdb_locates_them() {
    locates_every_kind("-O2");
}

#[test]
fn a_lockup_keeps_its_fault_registers_through_every_reading_tool() {
    let mut board = Crasher::start("f407", "-O0");
    board.crash("LOCKUP");
    let status = |board: &mut Crasher| board.session.call("read_fault_status", json!({})).verified();
    let before = status(&mut board).has("any_fault_active", true).says("diagnosis", "locked up");
    let before = before.has("bus_fault_address", "0x2F000000").has("halted_during_call", false);
    let resets = board.session.events("reset").len();

    let result = board.call("locate_fault").verified().has("core_state", "locked up");
    result
        .has("/faulting_function/line", line_marked("READ"))
        .says("locked_up_at", "HardFault_Handler")
        .has("/call_stack/3/function", "main");
    board.call("core_registers").verified().says("lockup_note", "Nothing was reset");
    board.call("board_state").verified();
    for (tool, arguments) in [
        ("read_memory", json!({"elf_path": board.elf, "symbol": "kind"})),
        ("disassemble", json!({"elf_path": board.elf, "location": "peek"})),
        ("verify_firmware", json!({"image_path": board.elf})),
        ("read_option_bytes", json!({})),
    ] {
        board.session.call(tool, arguments).verified();
    }
    board
        .session
        .call("save_dump", json!({"elf_path": board.elf, "dump_path": board.session.rig.dir().join("lockup.core")}))
        .verified();
    board.session.call("sample_values", json!({"elf_path": board.elf, "what": ["kind"], "seconds": 0.1}));
    board.session.call("list_tasks", json!({"elf_path": board.elf}));
    status(&mut board).has("faults", before["faults"].clone()).has("core_state", "locked up");
    assert_eq!(board.session.events("reset").len(), resets);
    assert!(board.session.launches().iter().all(|launch| !launch.contains("gdbserver")));

    board.crash("LATE_LOCKUP");
    // With no PC sample, only the stack can tell.
    board.session.poke(crate::named::DEMCR, &[0; 4]);
    board.call("locate_fault").unverified("searching the stack").has("/faulting_function/line", line_marked("READ"));
}

#[test]
fn a_ruined_stack_gives_no_place_and_no_read_of_a_peripheral() {
    let mut board = Crasher::start("f407", "-O2");
    board.crash("WILD_STACK");
    let effects = board.session.events("read_effect").len();
    board.call("locate_fault").has("status", "unverified").has("faulting_function", Value::Null);
    board.call("core_registers").verified().has("call_stack_cut", true);
    assert_eq!(board.session.events("read_effect").len(), effects);
    assert!(board.session.launches().iter().all(|launch| !launch.contains("0x40004")));

    board.crash("OVERFLOW");
    board.call("locate_fault").has("status", "unverified").says("notes", "Stack overflow");
}

#[test]
fn old_bits_are_no_active_fault_and_cost_no_halt() {
    let mut board = Crasher::start("f407", "-O0");
    let status = board.session.call("read_fault_status", json!({})).verified().has("faults", json!([]));
    status.has("/raw_registers/BFAR", Value::Null).says("reset_causes", "the reset pin");
    board.crash("HANDLED");
    let status = board.session.call("read_fault_status", json!({})).verified().has("any_fault_active", false);
    status.says("diagnosis", "an earlier one").has("/faults/0/bit", "UNDEFINSTR").says("reset_causes", "the reset pin");
    board.call("locate_fault").failed("no_fault").has("halted_during_call", false);
    let result = board.call("core_registers").verified().has("halted_during_call", true).has("core_after", "running");
    result.has("/call_stack/0/function", "main").has("call_stack_cut", false);
    assert_eq!(board.session.core().state, "running");
}

#[test]
fn a_ram_image_is_not_blamed_for_old_bits_that_a_reset_did_not_clear() {
    let mut board = Crasher::start("f407", "-O0");
    board.crash("HANDLED");
    board.session.quirk("reset-ignored", true);
    let arguments = json!({"elf_path": Firmware::new("hello").ram().elf(), "expect": HELLO});
    board.session.client.call("run_firmware", arguments).verified();
    board.session.call("read_fault_status", json!({})).verified().has("faults", json!([]));
}

#[test]
fn names_come_only_from_the_elf_that_the_target_holds() {
    let mut board = Crasher::start("f407", "-O0");
    board.crash("READ");
    let other: &Path = &Firmware::new("crashes").flag("-O2").elf();
    for tool in ["locate_fault", "core_registers"] {
        let result = board.session.call(tool, json!({"elf_path": other})).unverified("not seen to hold this ELF");
        result.has("call_stack", Value::Null).has("faulting_function", Value::Null).says("/registers/PC", "0x08");
    }
    board.session.rig.forget_elf();
    // The handler has made a call, so only the ELF leads to the frame.
    board.session.call("locate_fault", json!({})).unverified("frame was not found").has("faulting_pc", Value::Null);
}

#[test]
fn faults_are_located_on_armv6_and_armv8() {
    for model in ["g071", "n657"] {
        let mut board = Crasher::start(model, "-O2");
        board.crash("PROCESS_STACK");
        let status = board.session.call("read_fault_status", json!({})).verified().has("any_fault_active", true);
        assert_eq!(status["faults_note"].is_string(), model == "g071", "{status:#}");
        let result = board.call("locate_fault").verified().has("/faulting_function/line", line_marked("READ"));
        result.has("/call_stack/2/function", "task").has("call_stack_cut", false);
    }
}

#[test]
fn status_bits_tell_how_far_a_frame_can_be_trusted() {
    let path = Firmware::new("crashes").flag("-O0").elf();
    let elf = std::fs::read(&path).unwrap();
    let (names, start) = (DebugInfo::parse(&elf).unwrap(), |name| symbol(&path, name));
    let (unwinder, mut memory) = (Unwinder::new(&elf, &names), Memory::default());
    memory.add(0x2001_0000, &[0, 0, 0, 0, 0, 0, start("poke"), 1 << 24].map(u32::to_le_bytes).concat());
    let entry = [("PC", start("HardFault_Handler")), ("SP", 0x2001_0000), ("LR", 0xFFFF_FFF9), ("XPSR", 3)];
    let stack = unwinder.unwind(&Registers::from_named(entry), &memory, 8);
    let fault = |cfsr| unwinder.fault(&stack, Some(FaultRegisters { cfsr, ..Default::default() }), None).unwrap();
    assert!(fault(1 << 10).notes[0].contains("imprecise"));
    // DIVBYZERO at an instruction that divides nothing is an old bit.
    assert!(fault(1 << 25).notes.is_empty() && fault(1 << 25).doubt.is_none());
    assert!(fault(1 << 12).doubt.unwrap().contains("STKERR") && fault(1 << 12).stack.frames.is_empty());
    // BFAR is 0, which beside UNDEFINSTR may be old.
    assert!(fault(0x8200).notes[0].contains("null pointer") && fault(0x1_8200).notes.is_empty());
    assert!(fault(1 << 20).notes[0].contains("Stack overflow"));
}

#[test]
fn any_stack_and_any_registers_give_an_end_and_only_true_callers() {
    let elf = std::fs::read(Firmware::new("crashes").flag("-O0").elf()).unwrap();
    let names = DebugInfo::parse(&elf).unwrap();
    let (unwinder, mut seed) = (Unwinder::new(&elf, &names), 5_u32);
    let mut word = || {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let low = seed >> 8;
        [FLASH + (low & 0x7FF), 0x2000_0000 + (low & 0xFC), 0xFFFF_FF80 | low, low & 0x0100_0203, seed]
            [(seed >> 24) as usize % 5]
    };
    for _ in 0..400 {
        let mut memory = Memory::default();
        memory.add(0x2000_0000, &(0..128).flat_map(|_| word().to_le_bytes()).collect::<Vec<_>>());
        let mut registers = Registers {
            core: [0; 16].map(|_| Some(word())),
            xpsr: Some(3),
            msp: None,
            psp: Some(word()),
            ..Registers::default()
        };
        registers.core[15] = Some(FLASH + (word() & 0x7FE));
        let stack = unwinder.unwind(&registers, &memory, 16);
        assert!(StackReport::of(&stack, &Namer::new(&unwinder, &Default::default(), &memory)).call_stack.len() <= 8);
        for pair in stack.frames.windows(2).filter(|pair| !pair[0].inlined && pair[1].interrupted.is_none()) {
            assert!(unwinder.follows_call(pair[1].place.address | 1), "{pair:?}");
        }
        let fault = unwinder.fault(&stack, None, Some(word()));
        assert!(fault.is_none_or(|fault| fault.doubt.is_some() || fault.frame.is_consistent()));
    }
}

#[test]
fn a_start_that_ends_in_a_fault_says_where() {
    let mut session = Session::start("f407", &[]);
    let firmware = Firmware::new("crashes").define("KIND", "DIVIDE");
    for (elf, from_ram) in [(firmware.elf(), false), (firmware.clone().ram().elf(), true)] {
        let result = session.start_program(&elf, from_ram, json!({"expect": "crashed"})).failed("fault");
        let result = result.has("/faulting_function/line", line_marked("DIVIDE")).says("notes", "Division by zero");
        result
            .has("/call_stack/0/arguments", json!({"dividend": 3, "divisor": 0}))
            .has("location_in_doubt", Value::Null);
    }
}
