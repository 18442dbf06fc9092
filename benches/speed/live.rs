//! The live channel. Each rate is over the whole call, the opening of the channel included.

use std::time::Duration;

use serde_json::{Value, json};

use crate::baseline::Baseline;
use crate::measure::{self, medians, timed};
use crate::row::Row;
use crate::support::firmware::Firmware;
use crate::support::session::{Session, Verdicts};

/// What the stlink-mcp project publishes for its own sampling. The script does less, and may be faster.
const PUBLISHED_SAMPLES_A_SECOND: f64 = 5.0;
pub const SECONDS: u32 = 5;

/// A result's `count` for each second of a call on a board that runs `firmware`. An earlier call has met the board.
pub fn rate(mut session: Session, firmware: &Firmware, tool: &str, mut arguments: Value, count: &str) -> f64 {
    let live = arguments.as_object_mut().unwrap().remove("live");
    (arguments["elf_path"], arguments["seconds"]) = (json!(firmware.elf()), json!(0.01));
    let (_, first) = measure::call(&mut session, tool, &arguments);
    let before = first["cursor"].as_f64().unwrap_or(0.0);
    (arguments["live"], arguments["seconds"]) = (json!(live), json!(SECONDS));
    let (time, result) = measure::call(&mut session, tool, &arguments);
    (result.has("live", live)[count].as_f64().unwrap() - before) / time.as_secs_f64()
}

fn running(firmware: &Firmware) -> Session {
    let session = measure::session(1);
    session.rig.preload(&std::fs::read(firmware.bin()).unwrap());
    session
}

pub fn sampling() -> Vec<Row> {
    let hello = measure::firmware("hello");
    let product =
        rate(running(&hello), &hello, "sample_values", json!({"what": ["next_tick"], "live": true}), "samples");
    let rig = measure::rig(1);
    let [launch] = medians(11, || [timed(|| Baseline::on(&rig, 0).read("0x24000000", 4)).0]);
    let (script, ratio) = (Duration::from_secs(1).div_duration_f64(launch), product / PUBLISHED_SAMPLES_A_SECOND);
    vec![Row {
        work: "`sample_values` with `live`, one word".to_owned(),
        baseline: format!("{PUBLISHED_SAMPLES_A_SECOND} a second as published; the script takes {script:.1}"),
        product: format!("{product:.0} a second"),
        result: format!("{ratio:.0} times the published rate, {:.0} times the script's", product / script),
        target: "100 times the published rate".to_owned(),
        met: ratio >= 100.0,
    }]
}

/// The program always has more to write, and waits for room in the library's default buffer of 1 KiB.
pub fn endless_rtt() -> Firmware {
    let blocking =
        measure::firmware("rtt").on_segger().define("SEGGER_RTT_MODE_DEFAULT", "SEGGER_RTT_MODE_BLOCK_IF_FIFO_FULL");
    blocking.define("LINES", "9999").flag("-O2")
}

pub fn rtt() -> Vec<Row> {
    let firmware = endless_rtt();
    let [launches, live] = [json!({}), json!({"live": true})]
        .map(|arguments| rate(running(&firmware), &firmware, "capture_rtt", arguments, "cursor") / 1000.0);
    vec![Row {
        work: "`capture_rtt` with `live`, 1 KiB buffer".to_owned(),
        baseline: format!("{launches:.1} KB/s by our own launches"),
        product: format!("{live:.1} KB/s"),
        result: format!("{:.1} times faster", live / launches),
        target: "10 times".to_owned(),
        met: live >= 10.0 * launches,
    }]
}
