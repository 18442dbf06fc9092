//! Benches with ST's delays, and timing work on them.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::firmware::Firmware;
use crate::support::rig::Rig;
use crate::support::session::{Session, Verdicts};

/// The part whose published figures are the fullest.
const MODEL: &str = "h743";

pub fn rig(boards: usize) -> Rig {
    Rig::start_with(&vec![MODEL; boards], &[], &["--timing", "measured", "--engine", "st"])
}

pub fn openocd_rig() -> Rig {
    Rig::start_with(&[MODEL], &[], &["--timing", "measured", "--engine", "openocd"])
}

pub fn session(boards: usize) -> Session {
    Session::on(rig(boards), &[])
}

pub fn firmware(program: &str) -> Firmware {
    Firmware::new(program).model(MODEL)
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let started = Instant::now();
    let outcome = work();
    (started.elapsed(), outcome)
}

/// From the request to the answer, which has to be `verified`.
pub fn call(session: &mut Session, tool: &str, arguments: &Value) -> (Duration, Value) {
    let (time, result) = timed(|| {
        let id = session.begin(tool, arguments.clone());
        session.client.finish(id)
    });
    (time, result.verified())
}

/// The median of each of the times that `round` gives. Taking them in turns spreads any other load evenly.
pub fn medians<const N: usize>(rounds: usize, round: impl FnMut() -> [Duration; N]) -> [Duration; N] {
    let mut rounds: Vec<_> = std::iter::repeat_with(round).take(rounds).collect();
    std::array::from_fn(|index| {
        rounds.sort_by_key(|times| times[index]);
        rounds[rounds.len() / 2][index]
    })
}
