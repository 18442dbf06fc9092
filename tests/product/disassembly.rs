//! Listings of an ELF's code, and their comparison with a target's.

use std::collections::BTreeMap;
use std::path::Path;

use crate::prelude::*;

fn from_elf(session: &mut Session, elf: &Path, location: &str) -> Value {
    session.call("disassemble", json!({"elf_path": elf, "location": location, "probe_serial": null}))
}

fn rows(result: &Value) -> Vec<&str> {
    result["instructions"].as_array().unwrap().iter().map(|row| row.as_str().unwrap()).collect()
}

fn word(row: &str, index: usize) -> &str {
    row.trim_start_matches("=> ").split(' ').nth(index).unwrap()
}

fn address(row: &str) -> u32 {
    hex_number(&word(row, 0).into())
}

/// The first word of each row, by address.
fn mnemonics(result: &Value) -> BTreeMap<u32, String> {
    rows(result).iter().map(|row| (address(row), word(row, 1).to_owned())).collect()
}

fn by_objdump(elf: &Path, function: &str) -> BTreeMap<u32, String> {
    let listing = binutil("objdump", &["-z", "--no-show-raw-insn", &format!("--disassemble={function}")], elf);
    let row = |line: &str| {
        let (address, text) = line.split_once(":\t")?;
        Some((u32::from_str_radix(address.trim(), 16).ok()?, text.split_whitespace().next()?.to_owned()))
    };
    listing.lines().filter_map(row).collect()
}

#[test]
fn a_listing_has_what_objdump_shows_and_touches_no_probe() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("workload").elf());
    for function in ["next_random", "compare", "call_libm", "Reset_Handler"] {
        let result = from_elf(&mut session, &elf, function).verified().says("verified_by", "no target was read");
        assert_eq!(mnemonics(&result), by_objdump(&elf, function), "{function}");
        result.has("function", function).has("cut", false).has("target_matches", Value::Null);
    }
    let result = from_elf(&mut session, &elf, "workload.c::next_random");
    let rows = rows(&result);
    let (file, function) = rows[0].split_once(" // ").unwrap().1.rsplit_once(':').unwrap();
    assert!(file.ends_with("workload.c") && function.ends_with(" in next_random"), "{result:#}");
    let shift = rows.iter().position(|row| row.contains("lsr #17")).unwrap();
    let line: usize =
        rows[..=shift].iter().rev().find_map(|row| row.split_once(" // line ")).unwrap().1.parse().unwrap();
    assert!(std::fs::read_to_string(file).unwrap().lines().nth(line - 1).unwrap().contains(">> 17"));
    assert!(rows.last().unwrap().contains(" .word 0x2000"));
    assert_eq!(session.launches(), Vec::<String>::new());
}

#[test]
fn a_long_function_is_cut_and_an_address_is_marked_wherever_it_lies() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("workload").elf());
    let whole = by_objdump(&elf, "_dtoa_r");
    let starts: Vec<u32> = whole.keys().copied().collect();
    let result = from_elf(&mut session, &elf, "_dtoa_r").verified().has("cut", true);
    assert_eq!(rows(&result.says("cut_note", &format!("{:#010X}", starts[256]))).len(), 256);

    // As a return address has it, with the Thumb bit.
    for (at, row) in [(starts[3], 3), (starts[600], 32), (starts[starts.len() - 1], 255)] {
        let result = from_elf(&mut session, &elf, &format!("{:#x}", at | 1)).verified().has("function", "_dtoa_r");
        let marked: Vec<_> = rows(&result).into_iter().enumerate().filter(|(_, row)| row.starts_with("=> ")).collect();
        assert_eq!(marked.iter().map(|(index, row)| (*index, address(row))).collect::<Vec<_>>(), [(row, at)]);
        assert!(rows(&result).len() == 256 && mnemonics(&result).iter().all(|(at, word)| whole[at] == *word));
    }
}

#[test]
fn a_stripped_elf_is_listed_by_address_with_its_literals() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("workload").elf());
    let stripped = session.file("odd name\"; shell.elf", std::fs::read(&elf).unwrap());
    binutil("strip", &[], &stripped);
    from_elf(&mut session, &stripped, "main").failed("stripped");
    let expected = by_objdump(&elf, "next_random");
    let result = from_elf(&mut session, &stripped, &format!("{:#x}", expected.keys().next().unwrap())).verified();
    assert_eq!(mnemonics(&result).into_iter().take(expected.len()).collect::<BTreeMap<_, _>>(), expected);
    result.has("function", Value::Null).has("cut", true).says("data_note", "does not mark");
}

#[test]
fn a_location_that_is_no_code_is_refused_with_the_reason() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("hello").elf());
    from_elf(&mut session, &elf, "main.c:25").failed("invalid_argument").says("next_step", "function or a 0x address");
    from_elf(&mut session, &elf, "mian").failed("unknown_symbol").says("next_step", "`main`");
    from_elf(&mut session, &elf, "next_tick").failed("unknown_symbol").says("error", "variable");
    for location in ["main()+4", "main\n-gdb-exit"] {
        from_elf(&mut session, &elf, location).failed("unknown_symbol");
    }
    for location in ["0x08000000", "0x40004404", "0xFFFFFFFF"] {
        from_elf(&mut session, &elf, location).failed("invalid_argument").says("error", "not in this ELF's code");
    }
    from_elf(&mut session, &Firmware::new("hello").hex(), "main").failed("image_invalid");

    let twins = session.file("twins.elf", std::fs::read(&elf).unwrap());
    binutil("objcopy", &["--add-symbol", "main=.text:1,local,function"], &twins);
    from_elf(&mut session, &twins, "main").failed("ambiguous_symbol").says("error", "2 functions");
}

#[test]
fn mangled_functions_and_compiler_copies_go_by_their_source_names() {
    let mut session = Session::start("f407", &[]);
    let elf = session.file("mangled.elf", std::fs::read(Firmware::new("hello").elf()).unwrap());
    let names = [
        ("_ZN5Motor4stepEi", "Motor::step", "Motor::step(int)"),
        ("_ZN3app4poll17h0123456789abcdefE", "poll", "app::poll"),
        ("scale.constprop.0", "scale", "scale.constprop.0"),
    ];
    for (symbol, given, shown) in names {
        binutil("objcopy", &["--add-symbol", &format!("{symbol}=.text:1,global,function")], &elf);
        from_elf(&mut session, &elf, given).verified().has("function", shown);
    }
}

#[test]
fn with_a_probe_the_bytes_are_compared_where_they_run_in_one_launch_with_no_halt() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("ram_function").elf());
    session.start_program(&elf, false, json!({})).verified();
    let (launches, halts) = (session.launches().len(), session.events("halt").len());
    let arguments = json!({"elf_path": elf, "location": "loop_in_ram"});
    let result = session.call("disassemble", arguments.clone()).verified().says("at", "0x2000");
    assert_eq!(session.launches().len(), launches + if_st(1));

    let (first, last) = (address(rows(&result)[0]), address(rows(&result).last().unwrap()) + 3);
    result.has("target_matches", true).has("bytes_compared", last + 1 - first);
    // The address in the literal pool moves by 64 KB, which is still RAM.
    let was = session.memory(last - 1, 1)[0];
    session.poke(last - 1, &[was ^ 1]);
    let result = session.call("disassemble", arguments).failed("verify_mismatch").has("target_matches", false);
    result.has("first_difference", format!("{:#010X}", last - 1)).says("instructions", ".word");
    assert_eq!(session.events("halt").len(), halts);
}

#[test]
fn code_that_cannot_be_read_or_must_not_be_is_never_said_to_match() {
    let mut session = Session::start("f407", &[]);
    let mut compare = |firmware: Firmware| {
        let result = session.call("disassemble", json!({"elf_path": firmware.elf(), "location": "Reset_Handler"}));
        result.has("function", "Reset_Handler")
    };
    compare(Firmware::new("hello").origin(FLASH + 0x8000)).failed("verify_mismatch").has("target_matches", false);
    compare(Firmware::new("hello").origin(0x0900_0000)).unverified("ELF's alone").has("target_matches", Value::Null);
    // This puts the function across the console's data register.
    compare(Firmware::new("hello").origin(0x4000_4240)).failed("read_refused").has("target_matches", Value::Null);
    assert!(session.events("read_effect").is_empty());
}
