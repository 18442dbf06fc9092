//! From a program's first instruction to the end of its run.

use std::time::Duration;

use tokio::time::Instant;

use super::Job;
use super::output::Output;
use super::scene::Scene;
use super::serve::serve;
use crate::base::{ErrorKind, Failure, files};
use crate::cortexm::{CoreState, DEMCR_VC_CORERESET};
use crate::ops::inspect::loops;
use crate::ops::stops::Runner;
use crate::program::health::Glance;
use crate::program::semihosting::Host;
use crate::program::testing::Tally;
use crate::session::Readable;
use crate::session::debugger::Debugger;
use crate::session::ledger::Moment;
use crate::verify::{Finish, RunSigns, Verdict};

/// After a summary, the time for an exit, a crash or another group of tests to come.
const SETTLE: Duration = Duration::from_millis(400);
/// After a fault, the time for its handler to print, or to let the program go on.
const HANDLER_TIME: Duration = Duration::from_secs(1);
const GLANCE_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub end: Option<Instant>,
    pub stall: Option<Duration>,
}

/// Why the core is to be looked at while it is halted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    ItStopped,
    OutOfTime,
    Settled,
    HandlerHadItsTime,
    LooksStuck,
}

pub struct Run<'a> {
    pub runner: Runner,
    pub job: &'a Job,
    pub output: Output,
    pub host: Host,
    pub signs: RunSigns,
    /// Of the end, or of a fault that may become the end.
    pub scene: Option<Scene>,
    /// The first that ended a test. Only it gets a dump.
    pub reported: Option<Scene>,
    pub faults_handled: u32,
    pub watch: Watch,
}

/// The clocks of one start.
pub struct Watch {
    began: Instant,
    pub began_in_ledger: Moment,
    /// The transcript's count, and when it last grew.
    pub progress: (u64, Instant),
    /// When the core was last let go from a stop.
    resumed: Instant,
    next_glance: Instant,
    /// The loop that a halt has shown to be no dead end, and how often a suspicion came to nothing.
    pub cleared: (Option<u32>, u32),
}

impl Watch {
    fn new(began_in_ledger: Moment, progress: u64) -> Self {
        let now = Instant::now();
        let next_glance = now + GLANCE_INTERVAL;
        Self { began: now, began_in_ledger, progress: (progress, now), resumed: now, next_glance, cleared: (None, 0) }
    }

    fn quiet_for(&self) -> Duration {
        self.progress.1.max(self.resumed).elapsed()
    }
}

impl<'a> Run<'a> {
    pub fn new(runner: Runner, job: &'a Job) -> Self {
        let board = &runner.inspector.target.board;
        let name = files::name_of(&job.order.path).replace(char::is_whitespace, "_");
        Self {
            output: Output::new(board, job.linked, job.order.needs_tests),
            host: Host::new(format!("{name} {}", job.order.arguments).trim_end().to_owned()),
            watch: Watch::new(board.ledger().now(), 0),
            runner,
            job,
            signs: RunSigns::default(),
            scene: None,
            reported: None,
            faults_handled: 0,
        }
    }

    pub fn debugger(&mut self) -> &mut Debugger {
        &mut self.runner.inspector.target
    }

    /// Puts the core before its first instruction. For a RAM program, the claim is that it was loaded.
    pub async fn restart(&mut self) -> Result<Verdict, Failure> {
        self.debugger().board.call().renew();
        self.debugger().read_beside(false).await?;
        let verdict = self.runner.restart().await?;
        self.listen_afresh().await?;
        self.watch = Watch::new(self.debugger().ledger().now(), self.output.transcript.progress());
        Ok(verdict)
    }

    pub async fn listen_afresh(&mut self) -> Result<(), Failure> {
        self.debugger().read_beside(true).await?;
        self.output.begin(&mut self.runner.inspector.target, self.job.rtt.as_ref(), &self.job.program.image).await
    }

    /// A program that runs its tests by itself, or has none.
    pub async fn follow_program(&mut self) -> Result<Finish, Failure> {
        let order = &self.job.order;
        let limits = Limits { end: order.time_limit.map(|limit| Instant::now() + limit), stall: order.stall_limit };
        let finish = self.follow(limits).await?;
        self.output.finish();
        let tally = self.output.transcript.tally();
        let finish = match self.scene.as_ref().and_then(|scene| tally.running.clone().or(scene.test.clone())) {
            Some(name) => {
                let ended = self.scene.as_ref().and_then(|scene| scene.ended).unwrap_or_default();
                self.output.record_unprinted(ended);
                let (case, trouble) = self.casualty(&name, finish);
                self.output.record_fatal(case);
                Finish::Trouble(trouble)
            }
            None => finish,
        };
        self.keep_scene().await.map(|()| finish)
    }

    /// Lets the core run until there is an end. It is then halted, and any `scene` is of that end.
    pub async fn follow(&mut self, limits: Limits) -> Result<Finish, Failure> {
        loop {
            let watch = Vec::from_iter(self.output.rtt.as_ref().and_then(|tap| tap.watch()));
            let Runner { inspector, stop, .. } = &mut self.runner;
            let occasion = match inspector.target.let_run(stop, &watch).await? {
                Some(moved) => {
                    *stop = moved;
                    Occasion::ItStopped
                }
                None => {
                    self.watch.resumed = Instant::now();
                    let waited = self.wait(limits).await;
                    let Runner { inspector, stop, .. } = &mut self.runner;
                    let stopped = async { Ok::<_, Failure>((waited?, inspector.target.stop_since(stop).await?)) };
                    let (waited, stop) = match stopped.await {
                        Err(lockup) if lockup.kind == ErrorKind::Lockup => return self.locked_up(lockup).await,
                        outcome => outcome?,
                    };
                    self.runner.stop = stop;
                    match waited {
                        Ok(occasion) => occasion,
                        Err(code) => return self.exited(code).await,
                    }
                }
            };
            if let Some(finish) = self.at_stop(occasion).await? {
                return self.check_end().await.map(|()| finish);
            }
        }
    }

    /// Passes on output and answers semihosting, until there is an occasion for a halt or else an exit code.
    async fn wait(&mut self, limits: Limits) -> Result<Result<Occasion, i32>, Failure> {
        let (call, mut pause) = (self.debugger().board.call(), Duration::ZERO);
        loop {
            call.renew();
            let has_more = self.output.collect(&mut self.runner.inspector.target.board).await?;
            if let Some(occasion) = self.occasion(limits).await? {
                return Ok(Ok(occasion));
            }
            let Runner { inspector, program, .. } = &mut self.runner;
            let debugger = &mut inspector.target;
            if debugger.is_running().await? {
                pause =
                    if has_more { Duration::ZERO } else { (2 * pause + Duration::from_micros(250)).min(LONGEST_PAUSE) };
                call.pause(pause).await?;
                continue;
            }
            let Some(request) = debugger.request(&program.image).await? else { return Ok(Ok(Occasion::ItStopped)) };
            if let Some(code) =
                serve(debugger, &mut self.host, &mut self.output, request, self.watch.began.elapsed()).await?
            {
                return Ok(Err(code));
            }
            pause = Duration::ZERO;
        }
    }

    async fn occasion(&mut self, limits: Limits) -> Result<Option<Occasion>, Failure> {
        let (now, progress) = (Instant::now(), self.output.transcript.progress());
        if progress != self.watch.progress.0 {
            self.watch.progress = (progress, now);
        }
        let tally = self.output.transcript.tally();
        let is_stalled = limits.stall.is_some_and(|stall| self.watch.progress.1.elapsed() > stall);
        Ok(if limits.end.is_some_and(|end| now >= end) || is_stalled && self.expects_tests(&tally) {
            Some(Occasion::OutOfTime)
        } else if self.scene.is_some() {
            (self.watch.quiet_for() > HANDLER_TIME).then_some(Occasion::HandlerHadItsTime)
        } else if tally.has_restarted || tally.has_ended && self.watch.quiet_for() > SETTLE {
            Some(Occasion::Settled)
        } else if now >= self.watch.next_glance {
            self.looks_stuck().await?.then_some(Occasion::LooksStuck)
        } else {
            None
        })
    }

    pub fn expects_tests(&self, tally: &Tally) -> bool {
        self.job.order.needs_tests || tally.framework.is_some()
    }

    /// By PC samples, as a halt would disturb a healthy program.
    async fn looks_stuck(&mut self) -> Result<bool, Failure> {
        self.watch.next_glance = Instant::now() + GLANCE_INTERVAL * (1 << self.watch.cleared.1.min(6));
        let look = match self.debugger().glance().await {
            Ok(look) if !look.was_ever(CoreState::Halted) => look,
            Ok(_) | Err(_) => return self.debugger().board.call().check_cancelled().map(|()| false),
        };
        // A halt sets the vector catches again, if the program has cleared them.
        let has_lost_catch = look.demcr & DEMCR_VC_CORERESET == 0;
        if has_lost_catch
            || self.uncaught_reset().is_some()
            || look.was_ever(CoreState::LockedUp)
            || look.constant_handler().is_some_and(|handler| handler.is_fault())
        {
            return Ok(true);
        }
        let (program, part) = (self.runner.program.clone(), self.debugger().part());
        Ok(match loops::find(&mut self.runner.inspector, &look, Some(&program)).await.map(|found| found.glance) {
            Ok(Glance::Endless(endless)) => self.watch.cleared.0.replace(endless.head) != Some(endless.head),
            Ok(Glance::Suspect) => true,
            Ok(Glance::Unseen) => program.sleeps_in_a_dead_end(&part),
            Ok(Glance::Idle | Glance::Waiting { .. } | Glance::Working) | Err(_) => false,
        })
    }
}
