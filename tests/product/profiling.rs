//! `profile`.

use crate::named::{DEMCR, Named, sleeper};
use crate::prelude::*;

fn working(model: &str) -> (Session, Value) {
    let (mut session, elf) = (Session::start(model, &[]), Firmware::new("split").model(model).elf());
    session.start_program(&elf, false, json!({"expect": "working"})).verified();
    // The start has left the trace unit on.
    session.poke(DEMCR, &[0; 4]);
    (session, json!({"elf_path": elf}))
}

#[track_caller]
fn assert_split(result: &Value) {
    for (rank, (function, percent, line)) in [("larger_part", 70.0, 15), ("smaller_part", 30.0, 20)].iter().enumerate()
    {
        assert_eq!(result["functions"][rank]["function"], *function, "{result:#}");
        assert!(result["lines"][rank]["line"].as_str().unwrap().ends_with(&format!("split.c:{line}")), "{result:#}");
        assert!((result["functions"][rank]["percent"].as_f64().unwrap() - percent).abs() <= 5.0, "{result:#}");
    }
    let counts = result["functions"].as_array().unwrap().iter().map(|row| row["samples"].as_u64().unwrap());
    assert_eq!(result["samples"], counts.sum::<u64>());
}

#[test]
fn a_known_split_is_found_and_drawn_and_the_target_is_left_as_it_was() {
    let (mut session, mut arguments) = working("h743");
    let (picture, halts) = (session.rig.dir().join("profile.png"), session.events("halt").len());
    (arguments["samples"], arguments["save_to"]) = (json!(2000), json!(picture));
    let result = session.call("profile", arguments).verified().has("samples", 2000).says("sampling_note", "bursts");
    assert_split(&result.has("target_changes", json!([])).has("saved_to", json!(picture)));
    assert!(std::fs::read(picture).unwrap().starts_with(b"\x89PNG"));
    assert_eq!((session.events("halt").len(), session.memory(DEMCR, 4)[3] & 1), (halts, 0));

    let other = json!({"elf_path": Firmware::new("hello").model("h743").elf()});
    session.call("profile", other).unverified("not seen to hold").has("functions", Value::Null);
}

#[test]
fn short_chains_give_as_many_samples() {
    about_st!();
    let (mut session, arguments) = working("f407");
    session.quirk("short-chains", true);
    let result = session.call("profile", arguments).verified().has("samples", 1000).says("chain_note", "only 8");
    result.has("/functions/0/function", "larger_part").has("target_changes", json!([]));
}

#[test]
fn a_cancel_or_a_reset_ends_it() {
    let (mut session, mut arguments) = working("f407");
    arguments["seconds"] = json!(9);
    let is_tracing = |session: &Session| session.memory(DEMCR, 4)[3] & 1 == 1;
    let id = session.begin("profile", arguments.clone());
    eventually(|| is_tracing(&session).then_some(())).unwrap();
    session.client.notify("notifications/cancelled", json!({"requestId": id}));
    session.call("read_memory", json!({"address": "0x08000000"})).verified();
    assert!(!is_tracing(&session));

    let id = session.begin("profile", arguments);
    // The third is the first burst.
    session.wait_for_batches(3);
    session.rig.press_reset();
    session.client.finish(id).unverified("was reset").has("target_changes", json!([]));
}

#[test]
fn sleep_is_given_its_share_and_a_halted_core_is_refused() {
    let mut board = Named::flashed(Rig::start(&["f407"], &[]), &sleeper());
    let arguments = json!({"elf_path": board.elf});
    board.call("profile", arguments.clone()).says("/functions/0/function", "sleep");
    board.session.call("run_until", json!({"elf_path": board.elf, "location": "main", "from_reset": true})).verified();
    board.session.call("profile", arguments).failed("halted");
}

#[test]
fn a_core_that_is_locked_up_has_no_profile() {
    let (mut session, elf) = (Session::start("f407", &[]), Firmware::new("lockup").elf());
    session.start_program(&elf, false, json!({})).failed("lockup");
    session.call("profile", json!({"elf_path": elf})).failed("lockup").has("functions", Value::Null);
}
