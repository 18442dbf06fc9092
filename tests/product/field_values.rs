//! Ways in which other debug tools have reported a wrong value as true.

use std::process::Command;

use stlink_witness::internals::image::Image;

use crate::installs::wrap_programmer;
use crate::named::{DEMCR, Named, READY, address_in, build, sleeper};
use crate::prelude::*;
use crate::stopping::Board;

fn f407() -> Rig {
    Rig::start(&["f407"], &[])
}

fn read_with(board: &mut Named, symbol: &str, firmware: &Firmware) -> Value {
    board.call("read_memory", json!({"symbol": symbol, "elf_path": firmware.elf()}))
}

#[test]
fn the_elf_is_not_the_build_on_the_board() {
    let mut board = Named::f407();
    let total = std::fs::read(build().bin()).unwrap().len();
    board.read("g.level").verified().says("verified_by", &format!("all {total} bytes"));
    let result = read_with(&mut board, "g.level", &build().define("LAST_BYTE", "2")).unverified("in .trailer");
    let result = result.has("first_difference", format!("0x{:08X}", FLASH as usize + total - 1));
    result.has("value", Value::Null).has("decoded_with_this_elf", 200);
    read_with(&mut board, "g.level", &build().define("MIDDLE_BYTE", "2")).unverified("in .rodata");

    // An initial value is only in the flash copy of `.data`.
    let copy = std::fs::read(build().bin()).unwrap().windows(4).rposition(|word| word == [30, 0, 0, 0]).unwrap();
    board.session.poke(FLASH + copy as u32, &[31]);
    board.read("g.level").unverified("in .data");
}

#[test]
fn only_a_build_id_tells_a_changed_type() {
    let plain = build().define("PADDING_KB", "24");
    let bytes = |firmware: &Firmware| std::fs::read(firmware.bin()).unwrap();
    assert!(bytes(&plain) == bytes(&plain.clone().define("SPARE_TYPE", "float")));
    let with_id = plain.flag("-Wl,--build-id");
    let mut board = Named::flashed(f407(), &with_id);
    board.read("spare").verified();
    assert_eq!(Image::read(&board.elf).unwrap().build_id().map(|id| id.len), Some(20));
    read_with(&mut board, "spare", &with_id.define("SPARE_TYPE", "float")).unverified("build-id");
}

#[test]
fn live_data_is_no_mismatch() {
    for (firmware, from_ram) in [(build(), false), (build().ram(), true)] {
        let mut board = Named::started(f407(), &firmware, from_ram);
        let id = address_in(&board.read("tail.id").has("value", 30));
        board.session.poke(id, &[77]);
        board.read("tail.id").verified().has("value", 77);
    }
}

#[test]
fn the_data_cache_hides_the_variable() {
    let mut board = Named::flashed(Rig::start(&["h743"], &["stale-dcache"]), &build().model("h743"));
    let first = board.read("rounds").unverified("data cache");
    eventually(|| (first["value"] != board.word(address_in(&first))).then_some(())).unwrap();
    // Our accesses through OpenOCD are marked cacheable.
    assert_eq!(board.read("rounds").unverified("data cache")["value"] == first["value"], engine() == "st");
    board.read("trailer[0]").verified();
}

#[test]
fn sleep_turns_ram_into_zeros() {
    let mut board = Named::flashed(f407(), &sleeper());
    let level = address_in(&board.read("g.level").verified());
    // It wakes for each SysTick, so a read can be true. None may be verified and wrong.
    board.session.quirk("zeros-in-sleep", true);
    for arguments in [json!({"symbol": "g.level"}), json!({"address": level, "length_bytes": 1})] {
        let unbelieved = eventually(|| {
            let result = board.call("read_memory", arguments.clone());
            assert!(result["ok"] == false || result["bytes"] == "C8", "{result:#}");
            Some(result).filter(|result| result["unverified_because"].to_string().contains("sleeping core"))
        });
        assert!(unbelieved.is_some());
    }
}

#[test]
fn a_nap_that_dhcsr_misses_shows_in_a_known_word() {
    let mut board = Named::f407();
    board.session.quirk("nap", true);
    let napped = board.read("g.level").unverified("sleeping core");
    // OpenOCD's first read is of the chip's ID, so only the known word falls in the nap.
    napped.has("bytes", if engine() == "st" { "00" } else { "C8" });
    board.read("g.level").verified().has("value", 200);
}

#[test]
fn zeros_are_not_reported_as_data() {
    let mut board = Named::high_in_ram(&[], build().define("NO_VTOR", "1"));
    // With the trace unit off every PC sample is zero, and all of none are inside the image.
    board.session.poke(DEMCR, &[0; 4]);
    board.read("g.level").unverified("nothing shows it running");
    board.session.quirk("same-word", true);
    board.read("g.level").failed("false_data").has("bytes", Value::Null);
    board.register("GPIOA.ODR").failed("false_data").has("value", Value::Null);
}

#[test]
fn zero_pc_samples_make_no_hot_spot() {
    about_st!();
    let (rig, firmware) = (Rig::start(&["f407"], &[]), Firmware::new("split"));
    rig.preload(&std::fs::read(firmware.bin()).unwrap());
    let root = wrap_programmer(&rig, "sed 's/^0xE000101C : .*/0xE000101C : 00000000/'");
    let mut session = Session::on(rig, &[("STLINK_MCP_CLT_ROOT", &root)]);
    let result = session.call("profile", json!({"elf_path": firmware.elf()}));
    let result = result.unverified("read zero").has("lines", json!([])).has("/functions/1", Value::Null);
    result.says("/functions/0/function", "no address");
}

#[test]
fn a_gdb_that_answers_is_no_sign_of_a_target() {
    let mut board = Board::running("f407", Firmware::new("stops"), false, &[]);
    board.until(json!({"location": "add"})).verified();
    board.session.rig.set_powered(false);
    for (location, from_reset) in [("now", false), ("main", true)] {
        let arguments = json!({"elf_path": board.elf, "location": location, "from_reset": from_reset});
        board.session.call("run_until", arguments).has("status", "failed").has("registers", Value::Null);
    }
}

#[test]
fn looking_would_clear_the_flag() {
    let mut board = Named::f407();
    board.register("I2C1.SR1.ADDR").failed("read_refused").says("error", "clears ADDR");
    let crossing = board.call("read_memory", json!({"address": "0x40005414", "length_bytes": 12}));
    crossing.failed("read_refused").says("error", "I2C1.SR1").says("error", "I2C1.SR2");
    board.register("I2C1").verified().says("/left_out/SR2", "ADDR").says("clock_off", "I2C1EN is 0");
    about_st!();
    let launches = board.session.launches();
    let of_i2c: Vec<&str> =
        launches.iter().flat_map(|line| line.split("-r32 ")).filter(|r| r.starts_with("0x400054")).collect();
    assert_eq!(of_i2c, ["0x40005400 4 ", "0x4000541C 4 "]);
}

#[test]
fn the_svd_is_wrong() {
    let mut session = Session::start("f407", &[]);
    session.rig.edit_installed(F407_SVD, ">0x14<", ">0x10<");
    // The wrong address is that of IDR, in which pins 5 and 8 then follow their pull-ups.
    session.rig.wait_for_event(|event| event["event"] == "console");
    session.poke(0x4002_000C, &0x0001_0400u32.to_le_bytes());
    let result = session.call("read_memory", json!({"register": "GPIOA.ODR.OD5"})).verified();
    let result = result.has("address", "0x40020010").has("value", "0x00000120").has("svd", "STM32F407");
    assert!(!result.has("svd_source", "device name")["verified_by"].to_string().contains("ODR"));
}

#[test]
fn dwarf_5_lto_and_stripped_files() {
    let mut board = Named::flashed(f407(), &build().flag("-gdwarf-5").flag("-O2").flag("-flto").flag("-Wl,-u,vectors"));
    board.read("g.pos[2].y").verified().has("value", -6);
    board.read("named.c::head->id").verified().has("value", 20);
    board.read("local").failed("no_fixed_address");
    read_with(&mut board, "g", &build().flag("-g0")).failed("no_type");
    read_with(&mut board, "g", &build().flag("-s")).failed("stripped");
}

#[test]
fn cpp_and_rust_names() {
    const SOURCE: &str = r#"
        namespace app { struct Pump { static volatile int speed; }; volatile int Pump::speed; }
        extern "C" void start() { for (;;) app::Pump::speed = 42; }
        extern "C" __attribute__((section(".init"))) void (*const vector_table[])() = {(void (*)())0x20010000, start};
    "#;
    let mut session = Session::start("f407", &[]);
    let (source, elf) = (session.file("pump.cpp", SOURCE), session.rig.dir().join("pump.elf"));
    let mut gcc = Command::new("arm-none-eabi-gcc");
    gcc.args(["-mcpu=cortex-m4", "-g", "-O2", "-nostdlib", "-fno-exceptions"]);
    gcc.arg("-Wl,-n,-e,start,--section-start=.init=0x20000000,-Ttext=0x20000100").arg(source).arg("-o").arg(&elf);
    printed(&mut gcc);
    session.start_program(&elf, true, json!({})).verified();
    session.call("read_memory", json!({"symbol": "app::Pump::speed", "elf_path": elf})).verified().has("value", 42);

    // This one has no start-up code, so its data is only laid into RAM.
    let rust = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/variables/fixtures/statics.elf");
    session.start_program(&Firmware::new("lockup").elf(), false, json!({})).failed("lockup");
    let image = Image::read(rust.as_ref()).unwrap();
    image.bytes.runs().iter().for_each(|run| session.poke(run.address, &run.bytes));
    let result = session.call("read_memory", json!({"symbol": "statics::CONFIG.limits", "elf_path": rust}));
    result
        .unverified("holds this ELF, but")
        .has("/core/state", "locked up")
        .says("decoded_with_this_elf", "-70000")
        .says("core_note", "From before the read");
}

#[test]
fn ram_remembers_the_last_program() {
    let mut board = Named::high_in_ram(&[], build());
    board.read("g.level").verified();
    board.press_reset("factory firmware");
    board
        .read("g.level")
        .unverified("RAM outlasts a reset")
        .has("decoded_with_this_elf", 200)
        .has("value", Value::Null);
    board.call("board_state", json!({"elf_path": board.elf})).unverified("holds this ELF, but");
    board.session.start_program(&board.elf, true, json!({"expect": READY})).verified();
    board.read("g.level").verified();
}

#[test]
fn a_nap_shows_in_reads_by_address_and_register_and_no_write_rests_on_it() {
    about_st!();
    let mut board = Named::f407();
    let control = board.register("USART2.CR1").verified()["value"].clone();
    let mut napping = |tool: &str, arguments: Value| {
        board.session.quirk("nap", true);
        let result = board.call(tool, arguments);
        board.session.quirk("nap", false);
        board.register("USART2.CR1").verified().has("value", control.clone());
        result
    };
    napping("read_memory", json!({"address": FLASH, "length_bytes": 8})).unverified("sleeping core");
    napping("read_memory", json!({"register": "USART2.CR1"})).unverified("sleeping core");
    let until = json!({"what": ["USART2.CR1", "USART2.BRR"], "until": "USART2.CR1 == 0"});
    napping("sample_values", until).unverified("sleeping core");
    napping("write_memory", json!({"register": "USART2.CR1.RXNEIE", "value": 0})).failed("write_refused");
    napping("write_memory", json!({"register": "USART2.CR1", "value": control})).has("before", control.clone());

    board.session.poke(0x2001_0000, &[1, 0, 1, 1, 0, 0, 0, 0]);
    let word = |address: u32| json!({"address": address, "length_bytes": 4});
    board.call("read_memory", word(0x2001_0000)).verified();
    board.call("read_memory", word(0x2001_0004)).verified();
    board.session.poke(FLASH, &[0; 4]);
    board.call("read_memory", word(0x2001_0000)).verified();
    board.call("read_memory", word(0x2001_0004)).unverified("no known word");
}

#[test]
fn a_zero_beside_another_value_is_believed_of_a_sleeping_core() {
    let mut board = Named::flashed(f407(), &sleeper());
    board.session.poke(0x2001_0000, &[7, 0, 0, 0, 0, 0, 0, 0]);
    board.call("sample_values", json!({"what": ["0x20010000", "0x20010004"], "seconds": 0.1})).verified();
    let alone = json!({"address": "0x20010004", "length_bytes": 4});
    let doubted = eventually(|| Some(board.call("read_memory", alone.clone())).filter(|result| result["ok"] == false));
    doubted.unwrap().unverified("only zeros").says("next_step", "neighbour");
    board.call("write_memory", json!({"address": "0x20010000", "value": 0})).verified();
}
