//! From a RAM image to a verdict.

use std::time::Duration;

use serde_json::json;

use crate::baseline::Baseline;
use crate::measure::{self, medians, timed};
use crate::row::Row;

const BANNER: &str = "hello from the bench";

pub fn rows() -> Vec<Row> {
    let elf = measure::firmware("hello").ram().elf();
    let (mut session, rig) = (measure::session(1), measure::rig(1));
    let script = |seconds| {
        let (time, text) = timed(|| Baseline::on(&rig, 0).run_firmware(&elf, Duration::from_secs_f64(seconds)));
        assert!(text.contains(BANNER), "{text}");
        time
    };
    let arguments = json!({"elf_path": elf, "expect": BANNER});
    let mut run = || measure::call(&mut session, "run_firmware", &arguments).0;
    run();
    let [product, long, short] = medians(5, || [run(), script(3.0), script(0.5)]);
    vec![
        Row::faster("`run_firmware` with `expect`, against a 3 s console window", long, product, Some(4.0)),
        Row::faster("The same, against a 0.5 s window", short, product, None),
    ]
}
