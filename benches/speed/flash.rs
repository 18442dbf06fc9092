//! Writing an image of which little or nothing has changed.

use serde_json::json;

use crate::baseline::Baseline;
use crate::measure::{self, timed};
use crate::row::Row;
use crate::support::session::Verdicts;

pub const IMAGE_LEN: usize = 512 << 10;
const BLOCK_LEN: u64 = 128 << 10;

/// Two images that differ in one byte.
pub fn old_and_new() -> (Vec<u8>, Vec<u8>) {
    let mut old = std::fs::read(measure::firmware("hello").define("PADDING_KB", "512").bin()).unwrap();
    old.truncate(IMAGE_LEN);
    let mut new = old.clone();
    new[IMAGE_LEN / 2] ^= 0xFF;
    (old, new)
}

pub fn rows() -> Vec<Row> {
    let (old, new) = old_and_new();
    vec![
        row("`flash_firmware`, 512 KB, one 128 KB block changed", &old, &new, BLOCK_LEN, 1.5),
        row("The same with nothing changed", &old, &old, 0, 3.0),
    ]
}

/// One round is enough, and both sides can run at once: nearly all of the time is the stand-ins' sleep.
fn row(work: &str, old: &[u8], new: &[u8], changed: u64, least: f64) -> Row {
    let (mut session, rig) = (measure::session(1), measure::rig(1));
    session.rig.preload(old);
    rig.preload(old);
    let (path, script) = (session.file("image.bin", new), Baseline::on(&rig, 0));
    let (baseline, (product, result)) = std::thread::scope(|scope| {
        let baseline = scope.spawn(|| timed(|| script.flash_firmware(&path)).0);
        let product = measure::call(&mut session, "flash_firmware", &json!({"image_path": path}));
        (baseline.join().unwrap(), product)
    });
    result.says("verified_by", &IMAGE_LEN.to_string());
    assert!(session.memory(0x0800_0000, IMAGE_LEN) == new);
    let [erased, written] = ["erase", "write"].map(|kind| {
        let in_flash = session.events(kind).into_iter().filter(|event| event["memory"] == "flash");
        in_flash.filter_map(|event| event["bytes"].as_u64()).sum::<u64>()
    });
    let row = Row::faster(work, baseline, product, Some(least));
    Row {
        result: format!("{}; {} KB erased, {} KB written", row.result, erased >> 10, written >> 10),
        target: format!("{}, and {} KB of each", row.target, changed >> 10),
        met: row.met && erased == changed && written == changed,
        ..row
    }
}
