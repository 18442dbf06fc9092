//! The tools that only look.

use crate::prelude::*;

#[test]
fn words_are_what_the_board_holds_and_cost_one_launch() {
    let mut session = Session::start("f407", &[]);
    session.poke(0x2001_0000, &[1, 2, 3, 4, 0xAA, 0xBB, 0xCC, 0xDD]);
    let words = json!({"0x20010000": "0x04030201", "0x20010004": "0xDDCCBBAA"});
    session
        .call("read_memory", json!({"address": "0x20010000", "length_bytes": 8}))
        .verified()
        .has("words", words.clone());
    let launches = session.launches().len();
    session.call("read_memory", json!({"address": 0x2001_0000, "length_bytes": 8})).verified().has("words", words);
    assert_eq!(session.launches().len(), launches + if_st(1));
}

#[test]
fn a_range_that_does_not_exist_is_failed_whether_or_not_the_chain_goes_on() {
    for quirks in [&[][..], &["chain-continues"]] {
        let result =
            Session::start("f407", quirks).call("read_memory", json!({"address": "0x080FFFF0", "length_bytes": 32}));
        result.failed("read_failed").has("words", Value::Null);
    }
}

#[test]
fn cacheable_ram_is_unverified_while_the_cache_is_on() {
    let mut session = Session::start("h743", &["stale-dcache"]);
    let result = session.call("read_memory", json!({"address": "0x24000000"})).unverified("data cache");
    assert!(result["words"].is_object());
    session.call("read_memory", json!({"address": "0x20000000"})).verified();
}

#[test]
fn zeros_from_a_sleeping_core_are_unverified() {
    let mut session = Session::start("f407", &[]);
    let sleeper = Firmware::new("sleepy_silent").define("DEBUG_IN_SLEEP", "1").elf();
    session.call("flash_firmware", json!({"image_path": sleeper})).verified();
    session.poke(0x2001_0000, &[0; 32]);
    // It wakes for each SysTick, and one read can fall there.
    let asleep = eventually(|| {
        Some(session.call("read_memory", json!({"address": "0x20010000"}))).filter(|result| result["ok"] == false)
    });
    asleep.unwrap().unverified("sleeping core");
    session.call("read_memory", json!({"address": "0x08000000"})).verified();
}

#[test]
fn board_state_names_the_pc_only_with_the_elf_that_is_on_the_board() {
    let mut session = Session::start("f407", &[]);
    let elf = Firmware::new("hello").ram().elf();
    session.start_program(&elf, true, json!({"expect": "tick 1"})).verified();
    let writes = session.events("write").len();
    let result = session.call("board_state", json!({"elf_path": elf})).verified().has("/core/state", "running");
    result.has("halted_during_call", false).says("/core/pc_places/0/file", ".c");
    let other = Firmware::new("hello").define("LAST_BYTE", "1").ram().elf();
    session.call("board_state", json!({"elf_path": other})).unverified("differ").has("/core/pc_places", Value::Null);
    assert_eq!(session.events("write").len(), writes);
}

#[test]
fn board_state_of_a_crashed_board_is_verified_and_tells_the_trouble() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("lockup").elf(), false, json!({})).failed("lockup");
    session
        .call("board_state", json!({}))
        .verified()
        .has("/core/state", "locked up")
        .says("/core/trouble", "locked up");
}

#[test]
fn option_bytes_are_read_by_group_and_the_n6_has_none() {
    let result = Session::start("f407", &["windows-text"]).call("read_option_bytes", json!({})).verified();
    let (field, unprotected) = if engine() == "st" { ("WRP11", "0x1") } else { ("nWRP0", "0xFFF") };
    result
        .has("/read_protection/value", "0xAA")
        .has(&format!("/option_bytes/Write Protection/{field}/value"), unprotected);
    Session::start("n657", &[]).call("read_option_bytes", json!({})).failed("unsupported");
}
