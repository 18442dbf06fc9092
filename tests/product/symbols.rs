//! `list_symbols`.

use crate::prelude::*;

fn running(firmware: &Firmware) -> Session {
    let mut session = Session::start("f407", &[]);
    session.start_program(&firmware.elf(), false, json!({"expect": "ready"})).verified();
    session
}

fn names(result: &Value, field: &str) -> Vec<String> {
    result[field].as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect()
}

#[test]
fn a_pattern_or_a_file_finds_variables_with_values_and_functions() {
    let firmware = Firmware::new("usage");
    let (mut session, elf) = (running(&firmware), firmware.elf());
    let found = session.call("list_symbols", json!({"pattern": "^motor"})).verified().has("flash_bytes", Value::Null);
    assert_eq!(
        [names(&found, "variables"), names(&found, "functions")].concat(),
        ["motor", "motor_name", "motor_go_deep"]
    );
    assert_eq!(hex_number(&found["variables"]["motor"]["address"]), symbol(&elf, "motor"));
    let found =
        found.has("/variables/motor/value", json!({"rpm": -5, "limit": 900})).has("/variables/motor/size_bytes", 4);
    found.has("/variables/motor_name/type", "const char *").says("/functions/motor_go_deep/declared_in", "usage.c:");

    let of_board = session.call("list_symbols", json!({"defined_in": "board.c"})).verified();
    assert_eq!(names(&of_board, "variables"), ["milliseconds"]);
    assert!(names(&of_board, "functions").contains(&"SysTick_Handler".into()));
    session.call("list_symbols", json!({"defined_in": "oard.c"})).failed("unknown_symbol");

    let other = json!({"pattern": "motor", "elf_path": firmware.define("PAINTED", "1").elf()});
    session
        .call("list_symbols", other.clone())
        .unverified("not seen to hold")
        .has("/variables/motor/value", Value::Null);
    let (mut offline, launches) = (other, session.launches().len());
    offline["values"] = false.into();
    session.call("list_symbols", offline).verified().says("verified_by", "no target was read");
    assert_eq!(session.launches().len(), launches);
}

#[test]
fn with_no_filter_it_gives_the_use_of_memory_as_far_as_that_shows() {
    let firmware = Firmware::new("usage");
    let mut session = running(&firmware);
    let usage = session.call("list_symbols", json!({})).verified().has("heap_high_water_bytes", 300);
    let usage = usage.has("stack_high_water_bytes", Value::Null).says("stack_note", "pattern");
    assert_eq!(names(&usage, "variables")[0], "frames");
    let elf = firmware.elf();
    let usage = usage.has("flash_bytes", std::fs::read(firmware.bin()).unwrap().len());
    let sections = symbol(&elf, "bss_end") - symbol(&elf, "data_start");
    assert!((u64::from(sections) - 4..=sections.into()).contains(&usage["ram_bytes"].as_u64().unwrap()), "{usage}");

    session.start_program(&firmware.define("PAINTED", "1").elf(), false, json!({"expect": "ready"})).verified();
    let stack = session.call("list_symbols", json!({})).verified()["stack_high_water_bytes"].as_u64().unwrap();
    assert!((1000..1100).contains(&stack), "{stack}");
}
