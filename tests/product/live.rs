//! The live channel: sampling and RTT through a second connection to the GDB server.

use crate::prelude::*;
use crate::rtt::{on_segger, running};
use crate::sampling::{Gauges, LOCKUP, RESET};

fn live(board: &Gauges, what: &[&str], more: Value) -> Value {
    let mut arguments = board.arguments(what, 0.3, more);
    arguments["live"] = json!(true);
    arguments
}

/// Returns once the channel is open, and the core runs again.
fn begin(session: &mut Session, tool: &str, arguments: Value) -> u64 {
    let resumes = session.events("resume").len();
    let id = session.begin(tool, arguments);
    eventually(|| (session.events("resume").len() > resumes).then_some(())).unwrap();
    id
}

#[test]
fn samples_cost_one_halt_and_no_launch_and_pass_the_registry() {
    about_st!();
    let mut board = Gauges::start();
    board.session.poke(crate::named::DEMCR, &[0; 4]);
    let (halts, launches) = (board.session.events("halt").len(), board.session.launches().len());
    board.session.call("sample_values", live(&board, &["USART2.DR"], json!({}))).failed("read_refused");
    assert_eq!((board.session.events("halt").len(), board.session.launches().len()), (halts, launches));

    let table = board.session.rig.dir().join("live.csv");
    let more = json!({"until": "blink changes", "seconds": 20, "save_to": table});
    let result = board.session.call("sample_values", live(&board, &["depth", "USART2.CR1.TE"], more)).verified();
    // The image's comparison, and the server.
    assert_eq!((board.session.events("halt").len(), board.session.launches().len()), (halts + 1, launches + 2));
    assert_eq!(board.session.core().state, "running");
    result
        .has("live", true)
        .has("halted_during_call", true)
        .says("live_note", "resets a core that locks up")
        .says("target_changes", "TRCENA")
        .has("/values/depth", json!({"value": -5, "changes": 0}))
        .has("/values/blink/changes", 1)
        .has("samples", std::fs::read_to_string(table).unwrap().lines().count() - 1);

    let more = json!({"read_effects_ok": true, "interval_ms": 100});
    let result = board.session.call("sample_values", live(&board, &["USART2.DR"], more)).verified();
    assert!(result["samples"].as_u64() <= Some(5), "{result:#}");
    result.has("samples", board.session.events("read_effect").len());
    board.session.call("sample_values", live(&board, &["0x08100000"], json!({}))).failed("read_failed");
}

#[test]
fn a_held_server_is_used_and_kept_and_a_refusal_falls_back() {
    about_st!();
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("gauges").ram().elf());
    session.start_program(&elf, true, json!({"expect": "gauges", "keep_probe": true})).verified();
    let mut board = Gauges { session, elf };
    let arguments = live(&board, &["steps"], json!({"until": "steps changes", "seconds": 20}));
    board.session.call("sample_values", arguments.clone()).verified().has("live", true).has("gdb_server_held", true);

    board.session.call("release_probe", json!({})).verified();
    board.session.quirk("one-gdb-client", true);
    let result = board.session.call("sample_values", arguments).verified().has("live", false);
    result.says("live_note", "second client was refused").has("halted_during_call", true).has("core_after", "running");
}

#[test]
fn a_lockup_a_reset_or_garbage_is_never_verified() {
    about_st!();
    let mut board = Gauges::on("f407", &["reset-bit-consumed"]);
    let upsets: [&dyn Fn(&Gauges); 3] =
        [&|board| board.set("order", &[RESET]), &|board| board.set("order", &[LOCKUP]), &|board| {
            board.session.quirk("same-word", true)
        }];
    for (upset, signs) in upsets.into_iter().zip([&["was reset"][..], &["locked up"], &["false data", "could not"]]) {
        eventually(|| (board.session.memory(board.address("steps"), 4) != [0; 4]).then_some(())).unwrap();
        board.set("depth", &7i32.to_le_bytes());
        let arguments = live(&board, &["depth"], json!({"seconds": 30}));
        let id = begin(&mut board.session, "sample_values", arguments);
        upset(&board);
        let result = board.session.client.finish(id).has("ok", false).has("live", true);
        let why = result.get("unverified_because").unwrap_or(&result["error"]).to_string();
        assert!(signs.iter().any(|sign| why.contains(sign)), "{result:#}");
        assert!(result["values"]["depth"].is_null() || result["values"]["depth"]["value"] == 7, "{result:#}");
        if signs == ["locked up"] {
            assert!(result["target_was_reset"].is_null(), "{result:#}");
            board.session.call("reset_target", json!({})).verified();
        }
    }
}

#[test]
fn a_core_that_is_locked_up_already_is_not_handed_to_the_server() {
    about_st!();
    let mut board = Gauges::start();
    board.set("order", &[LOCKUP]);
    board.session.rig.wait_for_event(|event| event["event"] == "lockup");
    let result = board.session.call("sample_values", live(&board, &["depth"], json!({"seconds": 0.01})));
    result.has("live", false).says("live_note", "locked up").has("halted_during_call", false);
    assert_eq!(board.session.core().state, "locked up");
}

#[test]
fn rtt_loses_nothing_over_the_channel_and_a_stopped_core_verifies_nothing() {
    about_st!();
    let blocking = on_segger("rtt").define("SEGGER_RTT_MODE_DEFAULT", "SEGGER_RTT_MODE_BLOCK_IF_FIFO_FULL");
    let elf = blocking.define("LINES", "150").flag("-O2").elf();
    let mut session = running(&elf);
    let (halts, launches) = (session.events("halt").len(), session.launches().len());
    let arguments = json!({"elf_path": elf, "live": true, "expect": r"line 0150 \.+\n", "seconds": 20});
    let lines = (1..=150).map(|number| format!("line {number:04} {}\n", ".".repeat(89)));
    let text = format!("hello over rtt\n{}", lines.collect::<String>());
    session.call("capture_rtt", arguments).verified().has("live", true).has("rtt", text);
    // The image, the length of the block, the block, its names, a look, and the server.
    assert_eq!(
        (session.events("halt").len(), session.launches().len()),
        (halts + 1, launches + 6),
        "{:#?}",
        &session.launches()[launches..]
    );

    let id = begin(&mut session, "capture_rtt", json!({"live": true, "cursor": 0, "expect": "never", "seconds": 30}));
    // Undefined instructions, and no handler to go to.
    session.poke(FLASH, &vec![0xDE; 0x2000]);
    // The server's reset may come before the last look at the core, or after it.
    let result = session.client.finish(id).has("ok", false);
    let reason = result.get("error").unwrap_or(&result["unverified_because"]).to_string();
    assert!(reason.contains("locked up"), "{result:#}");
    result.says("rtt", "line 0150").has("target_was_reset", Value::Null);
}
