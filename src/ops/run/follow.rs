//! From a program's first instruction to the end of its run.

use std::time::Duration;

use tokio::time::Instant;

use super::output::Output;
use super::scene::Scene;
use super::serve::serve;
use super::{Job, RunReport};
use crate::base::{ErrorKind, Failure, Printed, files, hex};
use crate::cortexm::{CoreState, DEMCR_VC_CORERESET, SEMIHOSTING_CALL};
use crate::ops::faults;
use crate::ops::inspect::loops;
use crate::ops::stops::Runner;
use crate::program::dump;
use crate::program::health::Glance;
use crate::program::semihosting::Host;
use crate::program::testing::{Case, Outcome, Panic, Tally, blamed_frame, clipped};
use crate::reports::files::bulk_file;
use crate::session::Readable;
use crate::session::debugger::{Debugger, Halter};
use crate::session::ledger::{Continuity, Moment};
use crate::verify::{self, Finish, RunSigns, Verdict};

/// After a summary, the time for an exit, a crash or another group of tests to come.
const SETTLE: Duration = Duration::from_millis(400);
/// After a fault, the time for its handler to print, or to let the program go on.
const HANDLER_TIME: Duration = Duration::from_secs(1);
const GLANCE_INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);
const FRAME_LIMIT: usize = 110;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub end: Option<Instant>,
    pub stall: Option<Duration>,
}

/// Why the core is to be looked at while it is halted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Occasion {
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
    signs: RunSigns,
    /// Of the end, or of a fault that may become the end.
    pub scene: Option<Scene>,
    /// The first that ended a test. Only it gets a dump.
    reported: Option<Scene>,
    faults_handled: u32,
    watch: Watch,
}

/// The clocks of one start.
struct Watch {
    began: Instant,
    began_in_ledger: Moment,
    /// The transcript's count, and when it last grew.
    progress: (u64, Instant),
    /// When the core was last let go from a stop.
    resumed: Instant,
    next_glance: Instant,
    /// The loop that a halt has shown to be no dead end, and how often a suspicion came to nothing.
    cleared: (Option<u32>, u32),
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

    fn debugger(&mut self) -> &mut Debugger {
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

    async fn listen_afresh(&mut self) -> Result<(), Failure> {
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

    /// The test `name`, which `finish` has cut short, and the failure of the run by that.
    pub fn casualty(&self, name: &str, finish: Finish) -> (Case, Failure) {
        let mut case = Case::new(Outcome::Failed, name);
        let scene = self.scene.as_ref();
        let place = scene.and_then(|scene| scene.place.as_ref().or_else(|| blamed_frame(&scene.frames)));
        (case.file, case.line) = place.map(|place| (place.file.clone(), place.line)).unwrap_or_default();
        let at = place.map(|place| format!(", in {}", place.brief())).unwrap_or_default();
        let mut trouble = match finish {
            Finish::Trouble(trouble) => trouble,
            Finish::Exited(code) => {
                Failure::new(ErrorKind::ExitCode, format!("the program exited with code {code}{at}"))
            }
            _ => {
                let seconds = self.watch.progress.1.elapsed().as_secs_f64();
                Failure::new(
                    ErrorKind::Timeout,
                    format!("the time ran out, {seconds:.1} s after the last test began or ended{at}"),
                )
                .next("Read `backtrace` for what it waits for. If it is only slow, allow more time.")
            }
        };
        if let Some(Panic { place, message }) = Panic::in_text(self.output.transcript.last_words()) {
            place.into_iter().for_each(|(file, line)| (case.file, case.line) = (Some(file), Some(line)));
            trouble =
                Failure::new(ErrorKind::TestsFailed, if message.is_empty() { "it panicked".into() } else { message });
        }
        case.say(&trouble.message);
        trouble.message = format!("{} did not finish: {}", clipped(name, 120), clipped(&trouble.message, 300));
        trouble.next_step.get_or_insert_with(|| "Look at the line in `failures`.".into());
        (case, trouble)
    }

    /// Has the scene reported, with a dump, if it is the first. The core is still at it.
    pub async fn keep_scene(&mut self) -> Result<(), Failure> {
        let Some(mut scene) = self.scene.take().filter(|scene| self.reported.is_none() && !scene.frames.is_empty())
        else {
            return Ok(());
        };
        let dumped = match scene.dump {
            None => scene.add_dump(&mut self.runner, files::name_of(&self.job.order.path)).await,
            Some(_) => Ok(()),
        };
        self.reported = Some(scene);
        dumped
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

    fn expects_tests(&self, tally: &Tally) -> bool {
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

    /// `None` if the program is to go on.
    async fn at_stop(&mut self, occasion: Occasion) -> Result<Option<Finish>, Failure> {
        let Runner { inspector, stop, program, .. } = &mut self.runner;
        let opcode = inspector.target.opcode_at(stop.pc(), &program.image).await;
        let is_own_stop = stop.by == Halter::Itself
            && stop.reset.is_none()
            && stop.fault.is_none()
            && opcode != Some(SEMIHOSTING_CALL);
        let is_breakpoint = is_own_stop && matches!(opcode, Some([_, 0xBE]));
        if let Some(tap) = self.output.rtt.as_mut().filter(|tap| is_own_stop && !is_breakpoint && tap.watch().is_some())
        {
            return tap.at_watch(&mut inspector.target).await.map(|()| None);
        }
        self.output.drain(&mut inspector.target.board).await?;
        let tally = self.output.transcript.tally();
        self.check_catch().await?;
        let is_repeating = self.signs.was_blind && tally.repeats_first_test;
        let uncaught =
            || self.uncaught_reset().or(is_repeating.then(|| "an unknown cause (its first test ran again)".into()));
        if let Some(cause) = self.runner.stop.reset.map(str::to_owned).or_else(uncaught) {
            return self.was_reset(&cause, &tally).await;
        }
        let is_in_fault = self.runner.stop.exception().is_some_and(|exception| exception.is_fault());
        let is_new_fault = self.runner.stop.fault.is_some() && self.runner.stop.by == Halter::Itself;
        if let Some(first) = &self.scene {
            // A handler that has itself faulted, or has stopped at a breakpoint, is not going to return.
            let has_gone_on = first.progress != self.output.transcript.progress() || !is_in_fault;
            if !has_gone_on {
                return Ok(first.trouble.clone().map(Finish::Trouble));
            }
            (self.scene, self.faults_handled) = (None, self.faults_handled.saturating_add(1));
        }
        let mut scene =
            Scene { progress: self.output.transcript.progress(), ..Scene::of(&mut self.runner, &tally).await? };
        if is_new_fault {
            // The handler may reset the chip. A program that faults on purpose is not dumped each time.
            if self.faults_handled == 0 && self.reported.is_none() {
                scene.add_dump(&mut self.runner, files::name_of(&self.job.order.path)).await?;
            }
            self.scene = Some(scene);
            return Ok(None);
        }
        let has_ended = tally.has_ended && scene.test.is_none();
        let place = || scene.frames.first().map_or_else(|| hex(self.runner.stop.pc()), |place| place.brief());
        let finish = match (scene.exit_code, &scene.trouble) {
            (Some(code), _) if code == 0 || has_ended => Finish::Exited(code),
            (_, Some(trouble)) if is_in_fault || !has_ended => Finish::Trouble(trouble.clone()),
            _ if has_ended || tally.has_restarted => Finish::Summarised,
            _ if is_own_stop => {
                let what = if is_breakpoint { "at a breakpoint instruction" } else { "by another debugger" };
                Finish::Trouble(Failure::new(ErrorKind::Halted, format!("the core was halted {what}, in {}", place())))
            }
            _ if scene.is_spinning && (scene.test.is_some() || tally.running.is_some()) => {
                Finish::Trouble(Failure::new(ErrorKind::DeadEnd, format!("it loops for ever in {}", place())))
            }
            _ if occasion == Occasion::OutOfTime => Finish::OutOfTime,
            _ => {
                self.watch.cleared.1 += u32::from(occasion == Occasion::LooksStuck);
                return Ok(None);
            }
        };
        let is_in_test = !tally.has_restarted && (scene.test.is_some() || tally.running.is_some());
        let is_telling = is_in_test
            || matches!(finish, Finish::Trouble(_))
            || matches!(finish, Finish::OutOfTime) && self.expects_tests(&tally);
        self.scene = is_telling.then_some(scene);
        Ok(Some(finish))
    }

    /// A program with no tests is followed on, as its user may have pressed the button.
    async fn was_reset(&mut self, cause: &str, tally: &Tally) -> Result<Option<Finish>, Failure> {
        let progress = self.output.transcript.progress();
        if let Some(trouble) = self.scene.take_if(|scene| scene.progress != progress).map_or(self.fault(), |_| None) {
            let message = format!("{}; the target was then reset", trouble.message);
            return Ok(Some(Finish::Trouble(Failure { message, ..trouble })));
        }
        self.signs.reset = Some(cause.into());
        if !self.expects_tests(tally) && !self.job.is_for_ram() {
            self.debugger().board.call().print(Printed::Note(format!("the target was reset, by {cause}"))).await;
            self.watch.began_in_ledger = self.debugger().ledger().now();
            if self.runner.stop.reset.take().is_some() {
                self.listen_afresh().await?;
            }
            return Ok(None);
        }
        if tally.has_ended {
            return Ok(Some(Finish::Summarised));
        }
        self.scene = Some(Scene::after_reset(&mut self.runner, tally).await?);
        let trouble = Failure::new(ErrorKind::WasReset, format!("the target was reset, by {cause}"))
            .next("Look for a watchdog that is not fed, or code that resets the chip.");
        Ok(Some(Finish::Trouble(trouble)))
    }

    /// The fault whose handler has not let the program go on.
    fn fault(&self) -> Option<Failure> {
        self.scene.as_ref()?.trouble.clone()
    }

    /// A core that has locked up is left so, and so gives no scene but that of the fault before.
    async fn locked_up(&mut self, lockup: Failure) -> Result<Finish, Failure> {
        self.output.drain(&mut self.runner.inspector.target.board).await?;
        let look = self.debugger().glance().await.ok();
        let message = match (self.fault(), look) {
            (Some(fault), _) => format!("{}; it then locked up", fault.message),
            (None, Some(look)) => faults::diagnosis(&look).trim_end_matches('.').replacen("The core", "the core", 1),
            (None, None) => lockup.message.clone(),
        };
        self.scene.get_or_insert_default();
        Ok(Finish::Trouble(Failure { message, ..lockup }))
    }

    async fn exited(&mut self, code: i32) -> Result<Finish, Failure> {
        self.output.drain(&mut self.runner.inspector.target.board).await?;
        self.check_end().await?;
        // A handler may well end the run by semihosting.
        if let Some(fault) = self.fault().filter(|_| self.runner.stop.exception().is_some()) {
            return Ok(Finish::Trouble(fault));
        }
        self.faults_handled += u32::from(self.scene.take().is_some());
        let tally = self.output.transcript.tally();
        let is_expected =
            if self.job.hosted.is_some() || tally.framework.is_none() { code == 0 } else { tally.has_ended };
        if !is_expected {
            self.scene = Some(Scene::of(&mut self.runner, &tally).await?);
        }
        Ok(Finish::Exited(code))
    }

    /// Notes what would make the text another program's, or that of a second start.
    async fn check_end(&mut self) -> Result<(), Failure> {
        let (image, pc, part) = (&self.job.program.image, self.runner.stop.pc(), self.runner.inspector.part());
        if self.runner.stop.reset.is_none() && !image.has_code_at(verify::loaded_address(image, &part, pc)) {
            self.signs.ended_outside = Some(pc);
        }
        self.signs.reset = self.signs.reset.take().or(self.uncaught_reset());
        self.check_catch().await
    }

    /// What has reset the target, if the ledger shows that something has.
    fn uncaught_reset(&self) -> Option<String> {
        match self.runner.inspector.target.ledger().since(self.watch.began_in_ledger) {
            Continuity::Broken(sign) => Some(format!("an unknown cause ({sign})")),
            Continuity::Unbroken | Continuity::Unknown(_) => None,
        }
    }

    /// A GDB server takes the core's reset bit, so with one only the vector catch is sure to show a reset.
    async fn check_catch(&mut self) -> Result<(), Failure> {
        let debugger = &mut self.runner.inspector.target;
        self.signs.was_blind |= debugger.board.abilities().has_gdb_server && !debugger.catches_resets().await?;
        Ok(())
    }

    pub fn conclude(mut self, report: &mut RunReport) -> (Tally, RunSigns) {
        self.output.finish();
        let (tally, board) = (self.output.transcript.tally(), &mut self.runner.inspector.target.board);
        if let Some(framework) = tally.framework {
            (report.framework, report.not_run) = (Some(framework.name()), tally.not_run);
            report.set_counts(tally.counts);
        }
        (report.faults_handled, report.semihosting_refused) =
            (self.faults_handled, self.host.refused.into_iter().collect());
        if let Some(Scene { backtrace, notes, dump, .. }) = self.reported.or(self.scene) {
            report.backtrace = backtrace.iter().map(|frame| clipped(frame, FRAME_LIMIT)).collect();
            report.notes = notes.iter().take(2).map(|note| clipped(note, 2 * FRAME_LIMIT)).collect();
            let stored = dump.map(|dump| match &self.job.order.dump_path {
                Some(path) => Ok((path.display().to_string(), dump::store(path, &dump?)?)),
                None => bulk_file(board.settings(), "crash.core", &dump?)
                    .map(|path| (path, None))
                    .ok_or_else(|| Failure::new(ErrorKind::FileUnusable, "the state folder cannot be written")),
            });
            (report.dump_path, report.dump_note) = match stored {
                Some(Ok((path, older))) => {
                    (Some(path), older.map(|older| format!("The older dump is kept as {}.", older.display())))
                }
                Some(Err(failure)) => (None, Some(format!("No dump was saved: {}.", failure.message))),
                None => (None, None),
            };
        }
        self.signs.deafness = self.output.deafness(board);
        self.signs.lost_bytes = self.output.report(board, report);
        (tally, self.signs)
    }
}
