//! `--timing measured`. Only least times are asserted, as those hold on any machine.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::rig::Rig;
use crate::support::session::{Session, Verdicts};

#[test]
fn a_launch_takes_at_least_its_connect_and_its_bytes() {
    let mut session = Session::on(Rig::start_with(&["h743"], &[], &["--timing", "measured"]), &[]);
    let started = Instant::now();
    session.call("read_memory", json!({"address": "0x08000000", "length_bytes": 32 << 10})).verified();
    let least = 120 * session.launches().len() as u64 + 8 * 32;
    assert!(started.elapsed() >= Duration::from_millis(least), "{:?}", started.elapsed());
}
