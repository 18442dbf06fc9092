//! embedded-test: one start of the chip for each test, and libtest's lines for cargo and editors to read.

use std::time::Duration;

use tokio::time::Instant;

use super::follow::{Limits, Run};
use crate::base::{ErrorKind, Failure, printable};
use crate::program::testing::embedded_test::{self, Selection, Test};
use crate::program::testing::{Case, Counts, Event, Outcome, Summary, is_in_panic};
use crate::verify::Finish;

/// The core is before its first instruction. `tests` are those of the ELF, if it lists them.
pub async fn run(run: &mut Run<'_>, selection: &Selection, tests: Option<Vec<Test>>) -> Result<Finish, Failure> {
    let (began, order) = (Instant::now(), &run.job.order);
    let limits = Limits { end: order.time_limit.map(|limit| began + limit), stall: order.stall_limit };
    let mut is_fresh = tests.is_some();
    let all = match tests {
        Some(tests) => tests,
        None => ask_for_list(run, limits).await?,
    };
    let chosen: Vec<&Test> = all.iter().filter(|test| selection.has(test)).collect();
    if selection.only_lists {
        run.output.print(listing(&chosen)).await;
        return Ok(Finish::Listed(chosen.len()));
    }
    run.output.record(Event::Began(Some(chosen.len() as u64)));
    run.output.print(format!("\nrunning {} test{}\n", chosen.len(), if chosen.len() == 1 { "" } else { "s" })).await;
    let mut failures = String::new();
    for test in &chosen {
        if limits.end.is_some_and(|end| Instant::now() >= end) {
            return Ok(Finish::OutOfTime);
        }
        let mut case = Case::new(Outcome::Skipped, &test.name);
        if selection.runs(test) {
            if !std::mem::take(&mut is_fresh) {
                drop(run.restart().await?);
            }
            case = run_one(run, test, limits).await?;
        }
        let word = match case.outcome {
            Outcome::Passed => "ok",
            Outcome::Skipped => "ignored",
            Outcome::Failed => {
                failures += &format!("    {}\n", printable(&test.name));
                "FAILED"
            }
        };
        run.output.print(format!("test {} ... {word}\n", printable(&test.name))).await;
        run.output.record(Event::Ended(case));
    }
    run.output.record(Event::Summary(Summary { is_good: true, ..Summary::default() }));
    let Counts { passed, failed, skipped } = run.output.transcript.tally().counts;
    let (list, word) = if failed == 0 { (String::new(), "ok") } else { (format!("\nfailures:\n{failures}"), "FAILED") };
    let (filtered, seconds) = (all.len() - chosen.len(), began.elapsed().as_secs_f64());
    let counts = format!("{passed} passed; {failed} failed; {skipped} ignored; 0 measured; {filtered} filtered out");
    run.output.print(format!("{list}\ntest result: {word}. {counts}; finished in {seconds:.2}s\n\n")).await;
    Ok(Finish::Summarised)
}

/// As libtest's `--list` prints them.
pub fn listing(tests: &[&Test]) -> String {
    tests.iter().map(|test| format!("{}: test\n", printable(&test.name))).collect()
}

async fn ask_for_list(run: &mut Run<'_>, limits: Limits) -> Result<Vec<Test>, Failure> {
    run.host.command_line = "list".into();
    if let Finish::Trouble(trouble) = run.follow(limits).await? {
        return Err(trouble);
    }
    run.host.test_list.take().and_then(|json| embedded_test::parse_list(&json)).ok_or_else(|| {
        Failure::new(ErrorKind::NoTests, "the program gave no list of its tests")
            .next("Build it with embedded-test 0.7.")
    })
}

async fn run_one(run: &mut Run<'_>, test: &Test, limits: Limits) -> Result<Case, Failure> {
    run.host.command_line = test.command_line();
    run.host.has_given_command_line = false;
    run.output.record(Event::Started(test.name.clone()));
    let stall = test.timeout.map(|seconds| Duration::from_secs(seconds.into())).or(limits.stall);
    let finish = run.follow(Limits { stall, ..limits }).await?;
    run.output.finish();
    // A panic handler aborts, or raises a fault, or spins.
    let has_panicked = matches!(finish, Finish::Exited(code) if code != 0)
        || run.scene.as_ref().is_some_and(|scene| is_in_panic(&scene.frames));
    let as_planned = if test.should_panic { has_panicked } else { matches!(finish, Finish::Exited(0)) };
    let mut case = Case::new(Outcome::Failed, &test.name);
    match finish {
        _ if as_planned && run.host.has_given_command_line => {
            run.scene = None;
            case.outcome = Outcome::Passed;
        }
        Finish::Exited(0) if run.host.has_given_command_line => case.say("it should have panicked, and did not"),
        finish => case = run.casualty(&test.name, finish).0,
    }
    run.keep_scene().await.map(|()| case)
}
