//! The gauntlet: random calls of every tool on virtual boards, under faults, each judged by what the bench
//! says really happened. Nothing here uses the product's library. CONTRIBUTING.md is the manual.

// A failure of the rig is a failure of the test.
#![allow(clippy::unwrap_used)]

mod calls;
mod episode;
mod faults;
mod judge;
mod models;
mod programs;
#[path = "../support/mod.rs"]
mod support;
mod tally;
mod truth;

use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;

use episode::CALLS_PER_EPISODE;
use tally::Tally;

/// With no arguments, runs the short slice that is part of the test suite.
#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 160)]
    calls: u64,
    /// Run only this episode of the seed, and print every call
    #[arg(long)]
    episode: Option<u64>,
    /// Give every episode this quirk as well
    #[arg(long, value_parser = PossibleValuesParser::new(faults::SUBTLE_QUIRKS))]
    quirk: Option<String>,
    /// How many episodes run side by side
    #[arg(long, default_value_t = 8)]
    jobs: usize,
    /// Start no episode after this many seconds
    #[arg(long, default_value_t = u64::MAX, hide_default_value = true)]
    seconds: u64,
    /// Start no episode after a finding
    #[arg(long)]
    fail_fast: bool,
    /// A test filter, as `cargo test` gives to every target
    #[arg(hide = true)]
    filter: Vec<String>,
    #[arg(long, hide = true)]
    nocapture: bool,
    #[arg(short, long, hide = true)]
    quiet: bool,
    #[arg(long, hide = true)]
    test_threads: Option<usize>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if !cfg!(target_os = "linux") || options.filter.iter().any(|filter| !"gauntlet".contains(filter)) {
        println!("skipped: the gauntlet is filtered out, or this is not Linux, whose /proc it reads");
        return ExitCode::SUCCESS;
    }
    let started = Instant::now();
    let shelves = programs::build_all();
    let episodes = options.episode.map_or(0..options.calls.div_ceil(CALLS_PER_EPISODE), |only| only..only + 1);
    let (episodes, tally) = (Mutex::new(episodes), Mutex::new(Tally::default()));
    let is_over =
        || started.elapsed().as_secs() >= options.seconds || options.fail_fast && !tally.lock().unwrap().is_clean();
    let next = || episodes.lock().unwrap().next().filter(|_| !is_over());
    std::thread::scope(|scope| {
        for _ in 0..options.jobs {
            scope.spawn(|| {
                while let Some(number) = next() {
                    episode::run(&options, number, &shelves, &tally);
                }
            });
        }
    });
    let tally = tally.into_inner().unwrap();
    println!("seed {}, {} s\n{tally}", options.seed, started.elapsed().as_secs());
    let shortfalls = tally.shortfalls();
    shortfalls.iter().for_each(|shortfall| println!("FAILED: {shortfall}"));
    ExitCode::from(u8::from(!shortfalls.is_empty()))
}
