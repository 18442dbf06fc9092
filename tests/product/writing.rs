//! `write_memory`.

use crate::named::{Named, address_in, build};
use crate::prelude::*;

const TIM2_CR1: u32 = 0x4000_0000;

/// The address and length of each write that `work` makes.
fn writes_of(board: &mut Named, work: impl FnOnce(&mut Named) -> Value) -> Vec<(u32, u64)> {
    let earlier = board.session.events("write").len();
    work(board);
    let place = |event: &Value| (event["address"].as_u64().unwrap() as u32, event["bytes"].as_u64().unwrap());
    board.session.events("write")[earlier..].iter().map(place).collect()
}

fn set(board: &mut Named, register: &str, value: impl Into<Value>) -> Value {
    board.call("write_memory", json!({"register": register, "value": value.into()}))
}

#[test]
fn it_is_off_until_the_servers_owner_allows_it() {
    let mut session = Session::start("f407", &[]);
    assert!(!session.client.tools().iter().any(|tool| tool["name"] == "write_memory"));
    session.call("write_memory", json!({"address": "0x20010000", "value": 1})).failed("not_allowed");
    assert_eq!(session.launches(), Vec::<String>::new());
}

#[test]
fn each_kind_of_value_is_written_and_nothing_beside_it_changes() {
    let mut board = Named::f407();
    let mut expected = board.read("g").verified()["value"].clone();
    for (path, value, after) in [
        ("trim", json!(-128), json!(-128)),
        ("speed", json!("0xFFFF"), json!(65535)),
        ("flags/bias", json!(-16), json!(-16)),
        ("flags/count", json!(2047), json!(2047)),
        ("mode", json!("MODE_IDLE"), json!("MODE_IDLE (1)")),
        ("armed", json!(false), json!(false)),
        ("name", json!("fan"), json!("fan")),
        ("gain", json!(2.5), json!(2.5)),
        ("total", json!(1u64 << 40), json!(1u64 << 40)),
    ] {
        let before = std::mem::replace(expected.pointer_mut(&format!("/{path}")).unwrap(), after.clone());
        let symbol = format!("g.{}", path.replace('/', "."));
        let result = board.write(&symbol, value).verified().has("before", before).has("after", after);
        result.has("target_changes", json!([format!("{symbol}: written")]));
        board.read("g").has("value", expected.clone());
    }
    board.write("head->next->id", 31).verified();
    board.read("tail.id").has("value", 31);
    board.write("tail.id", 31).verified().says("verified_by", "also had before");
}

#[test]
fn only_a_bitfield_has_its_neighbours_written_back_and_then_it_is_said() {
    let mut board = Named::f407();
    let (g, flags) = (address_in(&board.read("g")), address_in(&board.read("g.flags")));
    let plain = |result: Value| result.verified().has("read_modify_write_note", Value::Null);
    assert_eq!(writes_of(&mut board, |board| plain(board.write("g.trim", 1))), [(g + 1, 1)]);
    let half = |board: &mut Named| plain(board.write("g.speed", 1)).says("partial_value_note", "2 writes");
    assert_eq!(writes_of(&mut board, half), [(g + 2, 1), (g + 3, 1)]);
    assert_eq!(writes_of(&mut board, |board| plain(board.write("g.gain", 1))).len(), 1);
    let bits = |board: &mut Named| board.write("g.flags.bias", 1).verified().says("read_modify_write_note", "beside");
    assert_eq!(writes_of(&mut board, bits), [(flags, 1)]);
}

#[test]
fn a_value_that_does_not_stay_is_unverified_and_says_why() {
    let mut board = Named::f407();
    // The program sets it in every round, but a read-back can come first.
    let overwritten = eventually(|| Some(board.write("pinned", 7)).filter(|result| result["ok"] == false));
    overwritten.unwrap().unverified("firmware overwrote it at once").has("after", 1);
    board.session.quirk("load-ignored", true);
    board.write("g.level", 1).unverified("did not take").has("after", 200);
}

#[test]
fn a_word_and_a_register_field_are_written() {
    let mut board = Named::f407();
    let result = board.call("write_memory", json!({"address": "0x20010000", "value": -2})).verified();
    result.has("after", "0xFFFFFFFE");
    assert_eq!(board.word(0x2001_0000), 0xFFFF_FFFE);
    board.session.rig.start_clock_of_tim2();
    set(&mut board, "TIM2.CR1", "0x81").verified().has("before", "0x00000000").has("after", "0x00000081");
    set(&mut board, "TIM2.CR1.DIR", "down").verified().has("after", 1).says("read_modify_write_note", "beside");
    assert_eq!(board.word(TIM2_CR1), 0x91);
    board.write("*divider", 140).verified();
    assert_eq!(board.word(0x4000_4408), 140);
}

#[test]
fn a_register_that_does_not_read_back_is_unverified_whether_or_not_the_chain_goes_on() {
    for quirks in [&[][..], &["write-ends-chain"]] {
        let mut board = Named::flashed(Rig::start(&["h743"], quirks), &build().model("h743"));
        let result = set(&mut board, "USART3.ISR", 0).unverified("read-only or clear themselves");
        result.has("after", "0x006000C0").says(
            "target_changes",
            if engine() == "st" { "USART3.ISR: may have been written" } else { "USART3.ISR: written" },
        );
    }
}

#[test]
fn a_write_only_register_is_written_and_never_verified() {
    let mut board = Named::f407();
    let feed = |board: &mut Named| set(board, "IWDG.KR", 0xAAAA).unverified("write-only").has("after", Value::Null);
    assert_eq!(writes_of(&mut board, feed), [(0x4000_3000, 4)]);
}

#[test]
fn a_register_with_a_read_effect_is_written_only_with_consent() {
    let mut board = Named::f407();
    board.session.rig.start_clock_of_tim2();
    set(&mut board, "TIM2.CCR1", 500).failed("read_refused").says("error", "always read back");
    let result = board.call("write_memory", json!({"register": "TIM2.CCR1", "value": 500, "read_effects_ok": true}));
    result.verified().says("read_effects", "TIM2.CCR1").says("target_changes", "TIM2.CCR1: was read");
    assert_eq!(board.word(TIM2_CR1 + 0x34), 500);
}

#[test]
fn what_is_refused_is_not_written() {
    let mut board = Named::f407();
    let other = build().define("LAST_BYTE", "2").elf();
    let at = |address: &str| json!({"address": address, "value": 0});
    for (arguments, kind) in [
        (at("0x08000000"), "protected_area"),
        (at("0x00000000"), "protected_area"),
        (at("0x1FFFC000"), "protected_area"),
        (at("0x40023C10"), "protected_area"),
        (at("0x42478208"), "protected_area"),
        (at("0xE000EDF0"), "protected_area"),
        (at("0xE000ED0C"), "protected_area"),
        (at("0x40020000"), "protected_area"),
        (at("0x4240006C"), "protected_area"),
        (at("0x2F000000"), "read_failed"),
        (at("0x20010001"), "invalid_argument"),
        (json!({"address": "0x20010000", "value": "0x100000000"}), "invalid_argument"),
        (json!({"register": "FLASH.CR.MER", "value": 1}), "protected_area"),
        (json!({"register": "USART2.SR.TC", "value": 0, "read_effects_ok": true}), "invalid_argument"),
        (json!({"register": "TIM2.CR1.DIR", "value": 2}), "invalid_argument"),
        (json!({"register": "TIM2", "value": 0}), "invalid_argument"),
        (json!({"symbol": "padding[0]", "value": 0}), "protected_area"),
        (json!({"symbol": "g.level", "value": 256}), "invalid_argument"),
        (json!({"symbol": "g", "value": 0}), "invalid_argument"),
        (json!({"symbol": "wild->id", "value": 0}), "read_failed"),
        (json!({"symbol": "g.level", "value": 1, "elf_path": other}), "write_refused"),
    ] {
        let refused = |board: &mut Named| {
            let result = board.call("write_memory", arguments).failed(kind);
            assert!(result["target_changes"].as_array().is_none_or(Vec::is_empty), "{result:#}");
            result
        };
        assert_eq!(writes_of(&mut board, refused), []);
    }
}

#[test]
fn behind_the_data_cache_a_write_is_unverified_and_none_rests_on_a_read() {
    let mut board = Named::flashed(Rig::start(&["h743"], &["stale-dcache"]), &build().model("h743"));
    board.write("g.level", 1).unverified("data cache");
    for symbol in ["g.flags.bias", "head->id"] {
        let refused = |board: &mut Named| board.write(symbol, 1).failed("write_refused").says("error", "data cache");
        assert_eq!(writes_of(&mut board, refused), []);
    }
}

#[test]
fn a_neighbour_or_a_pointer_that_moves_meanwhile_is_noticed() {
    let mut board = Named::f407();
    // By chance either can come round to the same value.
    let mut first_with = |text: &str, call: &dyn Fn(&mut Named) -> Value| {
        eventually(|| Some(call(&mut board)).filter(|result| result.to_string().contains(text))).unwrap()
    };
    first_with("beside it changed", &|board| board.write("shared.mine", 1)).unverified("older values");
    first_with("changed meanwhile", &|board| board.write("roving->id", 0)).failed("write_failed");
    first_with("kept changing", &|board| board.read("roving->id")).unverified("a moment earlier");
}

#[test]
fn other_pins_of_the_debug_port_are_written_and_a_constant_in_ram_is_not() {
    let mut board = Named::started(Rig::start(&["f407"], &[]), &build().ram(), true);
    let modes = board.word(0x4002_0000) | 1;
    set(&mut board, "GPIOA.MODER", modes).verified();
    board.write("trailer[0]", 9).failed("write_refused").says("error", "read-only");
    board.read("g.level").verified();
}

#[test]
fn a_name_from_another_parts_file_is_not_verified() {
    let mut board = Named::f407();
    // As in ST's own file, where USART2 has the same base and another layout.
    for (old, new) in [("USART3", "USART2"), ("40004800", "40004400")] {
        board.session.rig.edit_installed("STMicroelectronics_CMSIS_SVD/STM32H743.svd", old, new);
    }
    let write = json!({"register": "USART2.BRR", "svd": "STM32H743", "value": 139});
    assert_eq!(writes_of(&mut board, |board| board.call("write_memory", write).failed("write_refused")), []);
    let read = |register: &str| json!({"register": register, "svd": "STM32H743"});
    board.call("read_memory", read("USART2.BRR")).unverified("USART2.CR1, not USART2.BRR");
    board.call("read_memory", read("USART2")).unverified("own file");
    board.call("read_memory", json!({"register": "USART2.BRR", "svd": "STM32F407"})).verified();
    let sampled = json!({"what": ["USART2.BRR"], "svd": "STM32H743", "seconds": 0.01});
    board.call("sample_values", sampled).unverified("own file");
    board
        .call("sample_values", json!({"what": ["USART2"]}))
        .failed("invalid_argument")
        .says("next_step", "one register");
}

#[test]
fn a_write_by_name_is_not_verified_after_a_reset_whose_bit_never_shows() {
    about_st!();
    let mut board = Named::flashed(Rig::start(&["f407"], &["reset-bit-consumed"]), &build());
    let arguments = json!({"symbol": "g.level", "value": 7, "elf_path": board.elf});
    let mut tried = 0;
    for steps in (0..).step_by(2) {
        board.session.client.call("reset_target", json!({"expect": crate::named::READY})).verified();
        let earlier = board.session.rig.events().len();
        crate::mishaps::trap(&board.session, steps, stlink_witness_sim::Mishap::Reset);
        let result = board.session.client.call("write_memory", arguments.clone());
        let events = board.session.rig.events().split_off(earlier);
        let last = |kind: &str| events.iter().rposition(|event| event["event"] == kind);
        match (last("launch"), last("mishap"), last("write")) {
            (_, None, _) => break,
            // It fell into the batch that writes, before the write.
            (Some(launch), Some(reset), Some(write)) if launch < reset && reset < write => {
                result.unverified("TRCENA was cleared");
                tried += 1;
            }
            _ => {}
        }
    }
    assert!(tried > 0);
}
