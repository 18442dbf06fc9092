//! `run_until`: locations, watches, conditions and steps.

use std::path::PathBuf;

use crate::prelude::*;

const ICSR: u32 = 0xE000_ED04;
const PEND_SYSTICK: u32 = 1 << 26;
const SOURCE: &str = include_str!("../../sim/firmware/programs/stops.c");

pub struct Board {
    pub session: Session,
    pub elf: PathBuf,
}

impl Board {
    pub fn running(model: &str, firmware: Firmware, from_ram: bool, quirks: &[&str]) -> Board {
        let (mut session, elf) = (Session::start(model, quirks), firmware.model(model).elf());
        session.start_program(&elf, from_ram, json!({"expect": "ready to stop", "settle_seconds": 0})).verified();
        Board { session, elf }
    }

    /// However the call ends, it leaves nothing set in the debug unit.
    #[track_caller]
    pub fn until(&mut self, mut arguments: Value) -> Value {
        arguments["elf_path"] = json!(self.elf);
        let result = self.session.call("run_until", arguments);
        assert_eq!(self.armed(), 0, "{result:#}");
        result
    }

    /// Breakpoint comparators, watch functions and vector catches, all in one.
    pub fn armed(&self) -> u32 {
        let breakpoints = (0..4).map(|index| self.word(0xE000_2008 + 4 * index));
        breakpoints.fold(self.word(0xE000_1028) | self.word(0xE000_EDFC) & 0xFFF, |all, one| all | one)
    }

    pub fn word(&self, address: u32) -> u32 {
        self.session.word(address)
    }

    pub fn address(&self, name: &str) -> u32 {
        symbol(&self.elf, name)
    }
}

pub fn line(tag: &str) -> usize {
    SOURCE.lines().position(|line| line.contains(&format!("@{tag} "))).unwrap() + 1
}

pub fn at(tag: &str) -> String {
    format!("stops.c:{}", line(tag))
}

#[test]
fn a_stop_has_its_stack_is_held_for_the_reading_tools_and_is_stepped_from() {
    for level in ["-O0", "-O2"] {
        let mut board = Board::running("f407", Firmware::new("stops").flag(level), false, &[]);
        let result = board.until(json!({"location": "add", "condition": "amount == 3"})).verified();
        let pc = board.session.core().pc;
        result
            .has("/registers/PC", format!("{pc:#010X}"))
            .has("/call_stack/0/arguments/amount", 3)
            .has("/call_stack/1/function", "main")
            .has("/call_stack/2", Value::Null)
            .has("breakpoint", "hardware")
            .has("at_location", true)
            .has("target_was_reset", false)
            .says(
                "stop_reason_from_chip",
                if engine() == "st" { "0x00000003 (HALTED+BKPT)" } else { "0x00000002 (BKPT)" },
            )
            .says("hold_note", "keep running");
        let rounds = board.word(board.address("rounds"));
        board
            .session
            .call("read_memory", json!({"symbol": "rounds", "elf_path": board.elf}))
            .verified()
            .has("value", rounds);
        board.session.call("core_registers", json!({"elf_path": board.elf})).verified().has("stop_lost", Value::Null);

        board.until(json!({"step": "line"})).verified().has("/stopped_at/line", line("twice"));
        board.until(json!({"step": "out"})).verified().has("/stopped_at/function", "add");
        board.until(json!({"location": at("call")})).verified().has("/call_stack/0/arguments/amount", 0);
        // At -O2 a part of the line after it comes first, and GDB stops there too.
        let next = line("store") + usize::from(level == "-O2");
        board.until(json!({"step": "over"})).verified().has("/stopped_at/line", next);
        let (before, ticks) = (board.session.core().pc, board.word(board.address("milliseconds")));
        board.session.poke(ICSR, &PEND_SYSTICK.to_le_bytes());
        board.until(json!({"step": "instruction", "count": 2})).verified().has("steps_done", 2);
        assert!((4..=8).contains(&(board.session.core().pc - before)));
        assert!(board.word(board.address("milliseconds")) > ticks, "the step ran no interrupt");

        // Both copies, though the function has no code of its own.
        board.until(json!({"location": "twice"})).verified();
        for caller in ["add", "main"] {
            board.until(json!({"location": "mark"})).verified().says("call_stack", caller);
            let is_in_add = (board.address("add")..board.address("send")).contains(&board.session.core().pc);
            assert_eq!(is_in_add, caller == "add");
        }
        board
            .until(json!({"locations": ["rarely", "send"]}))
            .verified()
            .has("location", "send")
            .says("/call_stack/0/arguments/port", "0x40004404");
        board
            .until(json!({"location": "send", "condition": "port[0] == 1"}))
            .has("status", "failed")
            .says("call_stack", "send");
        assert_eq!(board.session.events("read_effect"), Vec::<Value>::new());

        board.session.call("release_probe", json!({})).verified().says("core_after", "running");
        assert_eq!(board.session.launches().iter().filter(|launch| launch.contains(" -g -l 16 -f ")).count(), if_st(1));
    }
}

#[test]
fn a_watch_stops_after_the_write_and_one_that_could_not_fire_is_refused_without_a_halt() {
    for model in ["f407", "h743"] {
        let mut board = Board::running(model, Firmware::new("stops"), false, &[]);
        let halts = board.session.events("halt").len();
        board.until(json!({"watch": "table"})).failed("breakpoint_refused").says("error", "not 36");
        board.until(json!({"watch": "packed.odd"})).failed("breakpoint_refused");
        board
            .until(json!({"watch": "bits.still"}))
            .failed("breakpoint_refused")
            .says("next_step", "bits.still changes");
        let data_register = if model == "f407" { "USART2.DR" } else { "0x40004824" };
        board.until(json!({"watch": data_register})).failed("read_refused");
        assert_eq!((board.session.events("halt").len(), board.session.events("read_effect").len()), (halts, 0));

        board
            .until(json!({"watch": "total", "condition": "total == 6"}))
            .verified()
            .has("/watched/value_now", 6)
            .says("stop_reason_from_chip", "DWTTRAP")
            .has("/written_at/line", line("store"))
            .says("instructions_before", "str");
        board.until(json!({"watch": "total", "condition": "total changes"})).verified().has("/watched/value_now", 0);
        board.until(json!({"watch": "bits.busy", "condition": "bits.busy changes"})).verified();
        let never = json!({"watch": "total", "condition": "total == 7", "seconds": 0.05});
        let has_passed_one = |result: &Value| result["stops_passed"] != 0;
        eventually(|| Some(board.until(never.clone())).filter(has_passed_one)).unwrap().unverified("held at none of");
        board.until(json!({"watch": "untouched", "seconds": 0.05})).unverified("time ran out");
    }
}

#[test]
fn a_ram_image_restarts_with_fresh_data_and_keeps_none_of_our_breakpoints() {
    for (model, quirks) in [("f407", &["no-stlink-server"][..]), ("n657", &[])] {
        let mut board = Board::running(model, Firmware::new("stops").ram(), true, quirks);
        let code = board.session.memory(board.address("add"), 32);
        board.until(json!({"location": "add"})).verified().has("breakpoint", "software");
        assert_eq!(board.session.memory(board.address("add"), 32), code);
        let start = board.until(json!({"location": "main", "from_reset": true})).verified();
        assert_eq!(hex_number(&start["stopped_at"]["address"]), board.address("main"));
        assert_eq!(board.word(board.address("boots")), 7);
        board.until(json!({"location": "twice", "condition": "rounds >= 3"})).verified().has("stops_passed", 2);
        board.session.call("release_probe", json!({})).verified();
        board.session.call("read_memory", json!({"symbol": "boots", "elf_path": board.elf})).verified().has("value", 8);
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_and_the_program_runs_on() {
    let mut board = Board::running("g071", Firmware::new("stops"), false, &[]);
    let launches = board.session.launches().len();
    let hostile = ["main\n-gdb-exit", "main\"", "shell touch x", "twice(1)", "total = 1", "main if total=1", "$pc"];
    for text in hostile {
        for arguments in
            [json!({"location": text}), json!({"watch": text}), json!({"location": "add", "condition": text})]
        {
            let result = board.until(arguments).has("status", "failed");
            assert!(
                ["invalid_argument", "unknown_symbol"].contains(&result["error_kind"].as_str().unwrap()),
                "{result}"
            );
        }
    }
    board.until(json!({"location": "0x30000000"})).failed("invalid_argument");
    board.until(json!({"location": "stops.c:1"})).failed("unknown_symbol").says("next_step", "next line");
    board.until(json!({"locations": ["add", "fault"]})).failed("invalid_argument").says("next_step", "any fault");
    board.until(json!({"location": "add", "count": 2})).failed("invalid_argument");
    assert_eq!(board.session.launches().len(), launches);

    let many = json!({"locations": ["add", "twice", "send", "rarely", "main"]});
    board.until(many).failed("breakpoint_refused").says("error", "has 4").has("gdb_server_held", Value::Null);
    let other = Firmware::new("stops").model("g071").flag("-O0").elf();
    board.session.call("run_until", json!({"elf_path": other, "location": "add"})).failed("verify_mismatch");
    board.session.call("board_state", json!({})).verified().has("/core/state", "running");

    // The same program, as if its RAM function ran in external memory.
    let far = board.session.file("far.elf", std::fs::read(&board.elf).unwrap());
    binutil("objcopy", &["--change-section-vma", ".data+0x40000000"], &far);
    let location = format!("{:#x}", board.address("in_ram") + 0x4000_0000);
    board.session.call("run_until", json!({"elf_path": far, "location": location})).says("error", "breakpoint unit");

    // A hardware breakpoint there would never fire, and a software one be copied over.
    board.until(json!({"location": "in_ram"})).verified().has("breakpoint", "software");
    board.until(json!({"location": "in_ram", "from_reset": true})).failed("breakpoint_refused");
    board.until(json!({"location": "main", "from_reset": true})).verified().has("target_was_reset", true);
    board.session.quirk("reset-ignored", true);
    board.until(json!({"location": "main", "from_reset": true})).failed("reset_failed");
}

#[test]
fn a_timer_that_interrupts_every_halt_does_not_keep_a_step_from_getting_on() {
    const NVIC_ISER: u32 = 0xE000_E100;
    const TIM3: u32 = 1 << 29;
    let mut board = Board::running("f407", Firmware::new("timer_tick"), false, &[]);
    board.until(json!({"location": "work"})).verified();
    let rounds = board.word(board.address("rounds"));
    board.until(json!({"location": "work", "seconds": 30})).verified();
    board.until(json!({"step": "line", "seconds": 30})).verified();
    assert_eq!((board.word(board.address("rounds")), board.word(NVIC_ISER) & TIM3), (rounds + 2, TIM3));

    // What the program itself disables stays so.
    board.session.poke(board.address("is_to_rest"), &[1]);
    board.until(json!({"location": "rest", "seconds": 30})).verified();
    let result = board.until(json!({"step": "line", "seconds": 30})).verified();
    assert_eq!(board.word(NVIC_ISER) & TIM3, 0);
    assert!(!result["target_changes"].to_string().contains("NVIC"), "{result}");
}
