//! The list of breakpoints that `run_until` keeps for a probe.

use crate::prelude::*;
use crate::stopping::{Board, at};

#[test]
fn kept_breakpoints_follow_their_names_into_another_build_and_stop_only_who_asks() {
    let mut board = Board::running("f407", Firmware::new("stops").flag("-O0"), false, &[]);
    board.until(json!({"breakpoints": "run"})).failed("invalid_argument");
    board.until(json!({"breakpoints": "add", "location": "0x08000400"})).failed("invalid_argument");
    board.until(json!({"breakpoints": "add", "location": "nowhere"})).failed("unknown_symbol");
    let first = board.until(json!({"breakpoints": "add", "location": "send"})).verified();
    let added = board.until(json!({"breakpoints": "add", "locations": ["rarely", at("store")]})).verified();
    let all = json!(["send", "rarely", at("store")]);
    added.has("location", at("store")).has("breakpoints", all.clone());
    let too_many = json!({"breakpoints": "add", "locations": ["main", "twice", "add", "go_wrong"]});
    board.until(too_many).failed("breakpoint_refused");
    board.until(json!({"location": "twice"})).verified().has("breakpoints", Value::Null);

    // A start passes all of them. In this build `rarely` has another name.
    board.elf = Firmware::new("stops").flag("-O2").flag("-Drarely=seldom").elf();
    board.session.call("release_probe", json!({})).verified();
    board
        .session
        .start_program(&board.elf.clone(), false, json!({"expect": "ready to stop", "settle_seconds": 0}))
        .verified();
    let restarted = board.until(json!({"breakpoints": "run", "from_reset": true})).verified();
    restarted.has("location", at("store")).says("/breakpoints_not_set/0", "rarely").has("breakpoints", all);
    let again = board.until(json!({"breakpoints": "run"})).verified().has("location", "send");
    assert_ne!(again["stopped_at"]["address"], first["stopped_at"]["address"]);
    board.session.call("release_probe", json!({})).verified();

    let halts = board.session.events("halt").len();
    board.until(json!({"breakpoints": "clear", "location": "twice"})).failed("invalid_argument");
    board.until(json!({"breakpoints": "clear", "location": "rarely"})).verified();
    board.until(json!({"breakpoints": "show"})).verified().has("breakpoints", json!(["send", at("store")]));
    board.until(json!({"breakpoints": "clear"})).verified().has("breakpoints", Value::Null);
    assert_eq!(board.session.events("halt").len(), halts);
}
