//! The gauntlet: calls of every tool on virtual boards, under faults, each judged by what the bench says really
//! happened. Nothing here uses the product's library. docs/gauntlet.md is the manual.

// A failure of the rig is a failure of the test.
#![allow(clippy::unwrap_used)]

mod calls;
mod clients;
mod episode;
mod faults;
mod judge;
mod models;
mod options;
mod processes;
mod programs;
mod removals;
mod shelves;
mod stage;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod tally;
mod truth;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use clap::{Parser, ValueEnum};

use calls::TOOLS;
use episode::CALLS_PER_EPISODE;
use judge::{Case, Finding};
use options::Options;
use shelves::Shelf;
use sweep::Blow;
use tally::Tally;

/// What the jobs of one run share.
pub struct Run<'a> {
    options: &'a Options,
    shelves: &'a [Shelf],
    tally: Mutex<Tally>,
    started: Instant,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if !cfg!(target_os = "linux") || options.filter.iter().any(|filter| !"gauntlet".contains(filter)) {
        println!("skipped: the gauntlet is filtered out, or this is not Linux, whose /proc it reads");
        return ExitCode::SUCCESS;
    }
    removals::check_that_all_apply();
    if let Some(names) = &options.remove_checks {
        return removals::show_each_is_missed(names);
    }
    let shelves = shelves::build(options.shelf.as_deref());
    let run = Run { options: &options, shelves: &shelves, tally: Mutex::default(), started: Instant::now() };
    match &options.sweep {
        Some(blows) => run.sweep(if blows.is_empty() { Blow::value_variants() } else { blows }),
        None => run.episodes(),
    }
    let tally = run.tally.into_inner().unwrap();
    println!("{}, {} s\n{tally}", options.for_replay(), run.started.elapsed().as_secs());
    let shortfalls = tally.shortfalls(options.is_unfocused());
    shortfalls.iter().for_each(|shortfall| println!("FAILED: {shortfall}"));
    ExitCode::from(u8::from(!shortfalls.is_empty()))
}

impl Run<'_> {
    fn episodes(&self) {
        let options = self.options;
        let numbers = options.episode.map_or(0..options.calls.div_ceil(CALLS_PER_EPISODE), |only| only..only + 1);
        self.side_by_side(numbers, |number| {
            let course = episode::play(self, number);
            if options.twice {
                let difference = course.iter().zip(episode::play(self, number)).enumerate().find(|(_, (a, b))| *a != b);
                difference
                    .iter()
                    .for_each(|(call, (a, b))| println!("episode {number}, call {call}: {a}, and then {b}"));
                self.tally.lock().unwrap().add_replay(difference.is_none());
            }
        });
    }

    fn sweep(&self, blows: &[Blow]) {
        let shelf = &self.shelves[0];
        let tools =
            TOOLS.iter().map(|tool| tool.name).filter(|name| self.options.tool.is_none_or(|only| only == *name));
        let sweeps: Vec<_> =
            tools.flat_map(|tool| blows.iter().map(move |&blow| (tool, blow, AtomicBool::new(true)))).collect();
        let unfinished = || sweeps.iter().filter(|(.., has_more)| has_more.load(Relaxed));
        // Round by round, so that the tools with the most steps have all the jobs at the end.
        let rounds = self.options.episode.map_or(0..u64::MAX, |only| only..only + 1);
        let rounds = rounds.take_while(|_| unfinished().next().is_some());
        let parts = rounds.flat_map(|round| unfinished().map(move |sweep| (sweep, round as u32)));
        self.side_by_side(parts, |((tool, blow, has_more), round)| {
            has_more.fetch_and(sweep::part(self, shelf, tool, *blow, round), Relaxed);
        });
    }

    fn side_by_side<T>(&self, work: impl Iterator<Item = T> + Send, job: impl Fn(T) + Sync) {
        let work = Mutex::new(work);
        let is_over = || self.started.elapsed().as_secs() >= self.options.seconds || self.has_found_enough();
        let next = || work.lock().unwrap().next().filter(|_| !is_over());
        std::thread::scope(|scope| {
            for _ in 0..self.options.jobs {
                scope.spawn(|| {
                    // A failed assertion of the rig, which has been printed, ends only its own piece of work.
                    for piece in std::iter::from_fn(next) {
                        if catch_unwind(AssertUnwindSafe(|| job(piece))).is_err() {
                            self.tally.lock().unwrap().add_breakdown();
                        }
                    }
                });
            }
        });
    }

    fn has_found_enough(&self) -> bool {
        self.options.until.as_ref().is_some_and(|name| self.tally.lock().unwrap().has_found(name))
    }

    fn report(&self, replay: &str, case: &Case, findings: &[Finding]) {
        if self.options.episode.is_some() {
            println!("{replay}: {}", case.story());
        } else if case.should_succeed() && !case.is_verified() {
            println!("not verified, {replay}: {}", case.summary());
        }
        let calls = self.tally.lock().unwrap().add_call(case, findings);
        findings
            .iter()
            .for_each(|finding| println!("FINDING after {calls} calls: {finding}\n{replay}: {}", case.story()));
    }

    fn report_ending(&self, replay: &str, findings: &[Finding]) {
        let calls = self.tally.lock().unwrap().add_findings(findings);
        findings.iter().for_each(|finding| println!("FINDING after {calls} calls: {finding}\n{replay}: at its end"));
    }
}
