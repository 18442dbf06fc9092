//! The program `habits.c`, which gives up, hangs or thrives in one way at a time.

use crate::prelude::*;

pub const BANNER: &str = "sensor hub starting";

pub fn habit(name: &str, level: &str) -> Firmware {
    Firmware::new("habits").define("HABIT", name).flag(level)
}

/// The line that is marked for `name`.
pub fn line_of(name: &str) -> usize {
    let mut lines = include_str!("../../sim/firmware/programs/habits.c").lines();
    lines.position(|line| line.ends_with(&format!("/* stops: {name} */"))).unwrap() + 1
}

/// Flashes and starts a program that has done all it will do within a few milliseconds.
#[track_caller]
pub fn start(session: &mut Session, path: &std::path::Path) -> Value {
    session.start_program(path, false, json!({"console_seconds": 0.2}))
}

/// How often the core was halted after the last reset had let it go.
pub fn halts_since_start(session: &Session) -> usize {
    let events = session.rig.events();
    let since_reset = events.iter().rev().take_while(|event| event["event"] != "reset");
    since_reset.filter(|event| event["event"] == "halt").count() - 1
}
