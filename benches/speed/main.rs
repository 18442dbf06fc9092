//! The product beside a plain script, on virtual boards with the published delays of ST's programs.
//!
//! `cargo bench --bench speed` prints the table in `docs/findings.md`. Words after `--` choose groups of rows.

// A step that fails ends the benchmark, as it would a test.
#![allow(clippy::unwrap_used)]

#[path = "../../tests/support/mod.rs"]
mod support;

mod bare_openocd;
mod baseline;
mod endurance;
mod flash;
mod footprint;
mod live;
mod measure;
mod openocd;
mod reads;
mod row;
mod starts;

use std::process::ExitCode;

use row::Row;

type Group = (&'static str, fn() -> Vec<Row>);

const GROUPS: &[Group] = &[
    ("start", starts::rows),
    ("named", reads::by_name),
    ("no-serial", reads::without_serial),
    ("flash", flash::rows),
    ("live-samples", live::sampling),
    ("live-rtt", live::rtt),
    ("boards", reads::on_eight_boards),
    ("openocd-named", openocd::by_name),
    ("openocd-samples", openocd::sampling),
    ("openocd-rtt", openocd::rtt),
    ("openocd-flash", openocd::flash),
    ("tool-list", footprint::tool_list),
    ("svd", footprint::large_svd),
    ("elf", footprint::large_elf),
    ("endurance", endurance::rows),
];

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names: Vec<&str> = GROUPS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("There is no group {unknown:?}. The groups are {}.", names.join(", "));
        return ExitCode::from(2);
    }
    if cfg!(debug_assertions) {
        eprintln!("This build is not optimised. For figures to quote, use `cargo bench`.");
    }
    println!("{}", Row::HEADING);
    let chosen = GROUPS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name));
    let mut all_met = true;
    for row in chosen.flat_map(|(_, rows)| rows()) {
        println!("{row}");
        all_met &= row.met;
    }
    ExitCode::from(u8::from(!all_met))
}
