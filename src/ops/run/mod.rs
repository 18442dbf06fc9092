//! Running a program to its end under a debugger: loading it, passing on what it prints, and judging its tests.
//!
//! The debugger is what lets a fault be caught before its handler runs, a reset be seen for certain, and
//! semihosting be answered.

mod conclusion;
mod follow;
mod hosted;
mod output;
mod report;
mod scene;
mod serve;
mod spool;
mod stops;
pub mod twister;

pub use report::RunReport;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::follow::Run;
use super::flash::{self, Losses, Purpose};
use super::inspect::{Inspector, Naming, Program};
use super::stops::Runner;
use crate::base::{Call, ErrorKind, Failure, Printed};
use crate::program::rtt;
use crate::program::testing::embedded_test::{self, Selection, Test};
use crate::program::testing::{Framework, Tally};
use crate::reports::Placement;
use crate::session::rtt::RttStart;
use crate::session::{Board, console};
use crate::verify::{self, Finish, RunSigns, Verdict};

/// What a caller asks of a run.
pub struct Order {
    pub path: PathBuf,
    /// The program's command line, after its name.
    pub arguments: String,
    /// For the whole run, from the program's start.
    pub time_limit: Option<Duration>,
    /// For the time in which no test begins or ends. A program with no tests has none, unless it `needs_tests`.
    pub stall_limit: Option<Duration>,
    pub needs_tests: bool,
    /// In place of a file among the results.
    pub dump_path: Option<PathBuf>,
}

/// A program and an order, checked before the board is asked.
pub struct Job {
    order: Order,
    program: Arc<Program>,
    linked: Option<Framework>,
    rtt: Option<RttStart>,
    /// For embedded-test: which tests to run, and all of them if the ELF lists them.
    hosted: Option<(Selection, Option<Vec<Test>>)>,
}

impl Job {
    pub async fn new(order: Order, program: Arc<Program>) -> Result<Self, Failure> {
        let (image, linked) = (&program.image, Framework::of(&program.image));
        let hosted = match linked {
            Some(Framework::EmbeddedTest) => Some((Selection::parse(&order.arguments)?, embedded_test::listed(image)?)),
            _ => None,
        };
        let rtt = if rtt::symbol(image).is_some() { Some(super::rtt::start(image).await?) } else { None };
        Ok(Self { order, program, linked, rtt, hosted })
    }

    /// Prints the names of the tests, if that is all that is asked for and it takes no board.
    pub async fn list(&self, call: &Call) -> Option<Verdict> {
        let (selection, tests) = self.hosted.as_ref().filter(|(selection, _)| selection.only_lists)?;
        let chosen: Vec<&Test> = tests.as_ref()?.iter().filter(|test| selection.has(test)).collect();
        call.print(Printed::Output(hosted::listing(&chosen))).await;
        Some(verify::program_ran(&Tally::default(), Finish::Listed(chosen.len()), &RunSigns::default(), false))
    }
}

pub async fn run(mut board: Board, job: &Job, report: &mut RunReport) -> Result<Verdict, Failure> {
    board.check_control()?;
    let (call, program) = (board.call(), job.program.clone());
    program.names().await?;
    if !job.program.image.is_for_ram() {
        let written = write(&mut board, &program, &job.order.path, report).await?;
        if !written.is_verified() {
            return Ok(written);
        }
    }
    program.remember_on(&board);
    call.renew();
    console::open(&mut board.probe).await;
    let inspector = Inspector::new(board, Some(program.clone()), Naming::USUAL)?;
    let mut run = Run::new(Runner::halt(inspector, program, true).await?, job);
    run.runner.prepare_restart().await?;
    let held = call.stage("starting", 0.95, run.restart()).await?;
    // Our reset hides that of anyone who has written flash since the read-back.
    let held = if job.program.image.is_for_ram() { held } else { run.runner.check_image().await? };
    let borrowed = run.runner.inspector.target.borrow_dbgmcu().await;

    let started = Instant::now();
    let following = async {
        match &job.hosted {
            Some((selection, tests)) => hosted::run(&mut run, selection, tests.clone()).await,
            None => run.follow_program().await,
        }
    };
    let finish = match call.stage("running", 0.99, following).await {
        // Ctrl-C is the usual end of watching a program.
        Err(failure) if failure.kind == ErrorKind::Cancelled && !job.order.needs_tests => Ok(Finish::Interrupted),
        finish => finish,
    };
    report.seconds = Some((started.elapsed().as_secs_f64() * 100.0).round() / 100.0);
    // What is not handed back here is at the end of the call's turn, or else is reported.
    let _ = run.runner.inspector.target.hand_back(&borrowed).await;
    let is_in_flash_to_the_end =
        !job.program.image.is_for_ram() && finish.as_ref().is_ok_and(|it| !matches!(it, Finish::Interrupted));
    let doubt = if is_in_flash_to_the_end { run.runner.doubt_about_image().await } else { None };
    let (tally, signs) = run.conclude(report);
    let verdict = match finish {
        Ok(finish) => {
            report.exit_code = if let Finish::Exited(code) = finish { Some(code) } else { None };
            verify::program_ran(&tally, finish, &signs, job.order.needs_tests)
        }
        Err(failure) if failure.kind == ErrorKind::Cancelled => failure.into(),
        Err(_) if tally.first_failure.is_some() => verify::program_ran(&tally, Finish::Interrupted, &signs, true),
        Err(failure) => Verdict::unchecked("the run could not be followed to its end", failure),
    };
    Ok(doubt.into_iter().fold(held.and(verdict), Verdict::and))
}

async fn write(board: &mut Board, program: &Program, path: &Path, report: &mut RunReport) -> Result<Verdict, Failure> {
    let mut placed =
        flash::place(program.image.clone(), None, &board.identity, Purpose::Write, &mut Placement::default())?;
    placed.settle(board).await?;
    placed.check_can_start().map_err(|problem| {
        Failure::new(ErrorKind::ImageMisplaced, format!("this ELF cannot be run: {problem}; nothing was erased"))
            .next("Link it for RAM, or for the flash that the chip boots from.")
    })?;
    flash::write(board, &placed, path, Losses { neighbours: false, unreadable: false }, &mut report.change).await
}
