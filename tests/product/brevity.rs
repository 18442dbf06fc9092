//! An agent pays for every byte of a result.

use crate::named::{Named, READY, build};
use crate::prelude::*;

/// Without paths and console text.
fn size(result: &Value) -> usize {
    let mut result = result.clone();
    result.get_mut("console").into_iter().for_each(|text| *text = "".into());
    let size = regex::Regex::new(r#"/[^\s":]+"#).unwrap().replace_all(&result.to_string(), "").len();
    println!("{size} bytes: {result}");
    size
}

#[test]
fn a_healthy_start_a_variable_and_a_listing_are_short() {
    let mut board = Named::f407();
    for firmware in [build().define("LAST_BYTE", "2"), build()] {
        assert!(size(&board.session.start_program(&firmware.elf(), false, json!({"expect": READY})).verified()) <= 900);
    }
    assert!(size(&board.read("g.level").verified()) <= 400);
    let listing =
        json!({"elf_path": Firmware::new("workload").elf(), "location": "Reset_Handler", "probe_serial": null});
    let listing = board.session.call("disassemble", listing).verified();
    assert!(size(&listing) <= 250 + 40 * listing["instructions"].as_array().unwrap().len());
}
