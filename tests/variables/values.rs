//! How values are shown, flattened and cut.

use serde_json::json;
use stlink_witness::internals::variables::{Scalar, Value};

use crate::fixture::{CLASSES, KINDS, NAMES, RUST};

#[test]
fn c_values_as_json() {
    let cases = [
        ("mode", json!("MODE_RUN (3)")),
        ("modes", json!(["MODE_HIGH (200)", "unnamed (7)"])),
        ("tenth", json!(0.1)),
        ("odd_floats", json!(["NaN", "inf", "-inf", 1e-40])),
        ("u64", json!("18446744073709551615")),
        ("flags.big", json!(0xFE_DCBA_9876_u64)),
        ("nine", json!({"first": 1, "most": "-1234567890123456789"})),
        ("letter", json!("'A' (65)")),
        ("truths", json!([true, false])),
        ("greeting", json!("héllo")),
        ("words", json!(["one", "full", "a\\0\\xFF"])),
        ("printer", json!("0x08000101")),
        ("either", json!({"real": -1.5, "bits": 0xBFC0_0000_u32, "bytes": [0, 0, -64, -65]})),
    ];
    for (path, expected) in cases {
        assert_eq!(KINDS.json(path), expected, "{path}");
    }
    assert_eq!(NAMES.json("complex_gain"), "bytes 00 00 80 3F 00 00 00 00");
    assert_eq!(KINDS.variable("truths").decode(&[2, 1]).render("", 99).json, json!([2, true]));
    assert_eq!(CLASSES.json("motor")["Named"], json!({"id": 7, "level": 1}));
}

#[test]
fn rust_values_as_json() {
    let commands = json!(["Stop", {"Turn": {"0": -90}}, {"Move": {"speed": 12, "gear": "Drive (4)"}}]);
    assert_eq!(RUST.json("COMMANDS"), commands);
    assert_eq!(RUST.json("NESTED"), json!([{"Some": {"0": {"Some": {"0": true}}}}, {"Some": {"0": "None"}}, "None"]));
    assert_eq!(RUST.json("SIGNED"), json!([{"Below": {"0": 1}}, {"Above": {"0": 2}}]));
    assert_eq!(RUST.json("SIGN"), "'Ω' (937)");
    assert_eq!(RUST.json("TITLE")["length"], 4);
    assert_eq!(RUST.variable("CONFIG.grid").type_name(), "[[u8; 2]; 3]");
    assert_eq!(RUST.variable("MAYBE[0]").type_name(), "core::option::Option<u32>");
    assert_eq!(RUST.variable("MAYBE[0]").decode(&[9; 8]).render("", 99).json, "<its tag names no variant>");
}

#[test]
fn scalars_have_a_path_a_number_and_a_display_form() {
    let listed = |value: Value, path| -> Vec<String> {
        let number = |scalar: &Scalar| scalar.number().map(|number| number.as_f64());
        value.scalars(path).iter().map(|(path, scalar)| format!("{path} {scalar} {:?}", number(scalar))).collect()
    };
    let state = listed(KINDS.value("g"), "g");
    assert_eq!(
        state[44..49],
        [
            "g.pos[2].x 5 Some(5.0)",
            "g.pos[2].y -6 Some(-6.0)",
            "g.name pump None",
            "g.mode MODE_IDLE (1) Some(1.0)",
            "g.word 131073 Some(131073.0)"
        ]
    );
    assert_eq!(listed(KINDS.value("*head"), "*head")[0], "head->id 20 Some(20.0)");
    assert_eq!(listed(RUST.value("COMMANDS[1]"), "c"), ["c Turn Some(1.0)", "c.Turn.0 -90 Some(-90.0)"]);
}

#[test]
fn a_long_array_gives_way_to_the_members_after_it() {
    let rendered = KINDS.value("g").render("g", 300);
    let shown = rendered.json["buffer"].as_array().unwrap().len() - 1;
    assert_eq!(rendered.cut, [format!("g.buffer: {shown} of 40 elements shown")]);
    assert_eq!(rendered.json["buffer"][shown], format!("... {} more", 40 - shown));
    assert_eq!(rendered.json["ratio"], 0.25);
}

#[test]
fn every_budget_is_kept_and_every_cut_is_told() {
    for value in [KINDS.value("g"), KINDS.value("cube"), KINDS.value("greeting"), RUST.value("COMMANDS")] {
        let whole = value.render("v", usize::MAX);
        assert_eq!(whole.cut, [""; 0]);
        for budget in (5..400).step_by(3) {
            let rendered = value.render("v", budget);
            assert!(rendered.json.to_string().len() <= budget, "{budget}: {}", rendered.json);
            assert_eq!(rendered.cut.is_empty(), rendered.json == whole.json, "{budget}");
            assert_eq!(rendered.cut.is_empty(), whole.json.to_string().len() <= budget, "{budget}");
        }
    }
}

#[test]
fn bytes_that_were_not_read_are_not_zeros() {
    let rendered = KINDS.variable("tail").decode(&[1, 0, 0, 0, 0]).render("tail", 99);
    assert_eq!(rendered.json, json!({"id": 1, "next": "<not read>"}));
    assert_eq!(rendered.cut, ["tail.next: not read"]);

    let huge = NAMES.variable("huge");
    assert_eq!(huge.decode(&[0; 9]).render("huge", 99).cut, ["huge: 2 of 1000000 elements shown"]);
    assert!(huge.decode(&vec![0; 4_000_000]).render("huge", 200).cut[0].ends_with("of 1000000 elements shown"));
}
