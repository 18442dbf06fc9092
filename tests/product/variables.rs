//! `read_memory` by symbol, and of long or unaligned ranges.

use crate::named::{Named, address_in, build};
use crate::prelude::*;

#[test]
fn a_variable_comes_with_its_type_and_place_and_costs_one_launch() {
    for model in ["f407", "h743", "g071", "n657"] {
        let mut board = Named::started(Rig::start(&[model], &[]), &build().model(model), model == "n657");
        let result = board.read("g.speed").verified().has("value", 1700).has("size_bytes", 2).has("bytes", "A4 06");
        result.says("type", "uint16_t").says("declared_in", "named.c:").has("target_changes", json!([]));
        assert_eq!(board.launches_of(|board| board.read("g.mode").verified().has("value", "MODE_RUN (3)")), if_st(1));
    }
}

/// Each scalar in `value`, with its path.
fn leaves(path: String, value: &Value) -> Vec<(String, Value)> {
    match value {
        Value::Object(members) => members.iter().flat_map(|(name, v)| leaves(format!("{path}.{name}"), v)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(at, v)| leaves(format!("{path}[{at}]"), v)).collect()
        }
        scalar => vec![(path, scalar.clone())],
    }
}

/// What real GDB prints for each expression, through the bench's GDB server.
fn gdb_prints(board: &Named, expressions: &[String]) -> Vec<String> {
    let prints: Vec<String> = expressions.iter().map(|expression| format!("print {expression}")).collect();
    let commands: Vec<&str> = ["set print symbol off"].into_iter().chain(prints.iter().map(String::as_str)).collect();
    let text = board.session.rig.ask_gdb(&board.elf, &commands);
    text.lines().filter_map(|line| Some(line.strip_prefix('$')?.split_once(" = ")?.1.to_owned())).collect()
}

#[test]
fn values_of_a_running_program_are_those_that_gdb_prints() {
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &build().flag("-O2"));
    let names = ["g", "middle", "head->next->id", "history[1499]"];
    let ours: Vec<_> =
        names.iter().flat_map(|name| leaves((*name).into(), &board.read(name).verified()["value"])).collect();
    let theirs = gdb_prints(&board, &ours.iter().map(|(path, _)| path.clone()).collect::<Vec<_>>());
    assert_eq!((ours.len(), theirs.len()), (24, 24), "{ours:?} {theirs:?}");
    for ((path, ours), theirs) in ours.iter().zip(&theirs) {
        let first_word = theirs.split(' ').next().unwrap();
        let agree = match ours {
            Value::Number(number) if number.is_f64() => theirs.parse() == Ok(number.as_f64().unwrap() as f32),
            Value::String(pointer) if pointer.starts_with("0x") => theirs.ends_with(&pointer.to_lowercase()),
            Value::String(name) if name.ends_with(')') => name.split(' ').next() == Some(theirs),
            Value::String(text) => theirs.replace("\\000", "") == format!("\"{text}\""),
            other => serde_json::from_str::<Value>(first_word).is_ok_and(|theirs| theirs == *other),
        };
        assert!(agree, "{path} is {ours}, and GDB prints {theirs}");
    }
}

#[test]
fn pointers_are_followed_and_a_bad_one_is_named() {
    let mut board = Named::f407();
    board.read("head->next->id").verified().has("value", 30);
    board.read("head->next->next->id").failed("null_pointer").says("error", "head->next->next");
    board.read("wild->id").failed("read_failed").has("missing", json!(["0x2F000000-0x2F000003"]));
    board.read("*divider").verified().has("value", 139).has("registers_read", json!(["USART2.BRR"]));

    let other = build().define("LAST_BYTE", "2").elf();
    let arguments = json!({"symbol": "head->next->next->id", "elf_path": other});
    board.call("read_memory", arguments).failed("null_pointer").says("error", "not seen to hold this ELF");
}

#[test]
fn a_wrong_request_costs_no_launch() {
    let (mut session, elf) = (Session::start("f407", &[]), build().elf());
    let mut refused = |arguments: Value, kind: &str| session.call("read_memory", arguments).failed(kind);
    refused(json!({"symbol": "ruonds", "elf_path": elf}), "unknown_symbol").says("next_step", "rounds");
    refused(json!({"symbol": "g.pos[3]", "elf_path": elf}), "invalid_argument").says("next_step", "0 to 2");
    refused(json!({"symbol": "rounds"}), "invalid_argument").says("error", "elf_path");
    refused(json!({"symbol": "rounds", "elf_path": build().hex()}), "image_invalid");
    refused(json!({"symbol": "rounds", "register": "GPIOA"}), "invalid_argument").says("error", "exactly one");
    refused(json!({}), "invalid_argument");
    refused(json!({"address": "0x20000000", "length_bytes": 65537}), "invalid_argument");
    refused(json!({"address": "0xFFFFFFFF", "length_bytes": 2}), "invalid_argument");
    assert_eq!(session.launches(), Vec::<String>::new());
}

#[test]
fn a_long_value_is_cut_and_saved_whole() {
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &build().define("PADDING_KB", "65"));
    let history = address_in(&board.read("history[0]").verified().has("value", 7));
    board.session.poke(history + 2, &[0xFF; 2000]);
    let result = board.read("history").verified().says("cut", "of 1500 elements");
    assert!(result.to_string().len() < 6000);
    let file = |field: &str| std::fs::read(result[field].as_str().unwrap()).unwrap();
    assert_eq!(file("bytes_file"), board.session.memory(history, 3000));
    assert_eq!(serde_json::from_slice::<Value>(&file("value_file")).unwrap()[1499], 9);
    board.read("padding").failed("invalid_argument").says("error", "65536");
    board.read("padding[33280]").verified().has("value", 1);
}

#[test]
fn a_range_may_be_unaligned_and_64_kib_long() {
    let mut session = Session::start("f407", &[]);
    let pattern: Vec<u8> = (0..65540u32).map(|at| (at % 251) as u8).collect();
    session.poke(0x2000_8000, &pattern);
    let result = session.call("read_memory", json!({"address": "0x20008003", "length_bytes": 2})).verified();
    result.has("bytes", "03 04").has("words", json!({"0x20008000": "0x03020100", "0x20008004": "0x07060504"}));

    let launches = session.launches().len();
    let result = session.call("read_memory", json!({"address": "0x20008001", "length_bytes": 65536})).verified();
    assert!(std::fs::read(result["bytes_file"].as_str().unwrap()).unwrap() == pattern[1..65537]);
    assert!(result.says("cut", "64 of 65536").to_string().len() < 2000);
    assert_eq!(session.launches().len(), launches + if_st(1));
    session.call("read_memory", json!({"address": "0x2001F000", "length_bytes": 65536})).failed("read_failed");
}
