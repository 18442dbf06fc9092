//! What a halt in a run means: its end, or that the program is to go on.

use super::follow::{Occasion, Run};
use super::scene::Scene;
use crate::base::{ErrorKind, Failure, Printed, files, hex};
use crate::cortexm::SEMIHOSTING_CALL;
use crate::ops::faults;
use crate::ops::stops::Runner;
use crate::program::testing::Tally;
use crate::session::Readable;
use crate::session::debugger::Halter;
use crate::session::ledger::Continuity;
use crate::verify::{self, Finish};

impl Run<'_> {
    /// `None` if the program is to go on.
    pub async fn at_stop(&mut self, occasion: Occasion) -> Result<Option<Finish>, Failure> {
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
            (_, Some(trouble)) if is_in_fault || scene.has_given_up || !has_ended => Finish::Trouble(trouble.clone()),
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
        if !self.expects_tests(tally) && !self.job.program.image.is_for_ram() {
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
    pub async fn locked_up(&mut self, lockup: Failure) -> Result<Finish, Failure> {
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

    pub async fn exited(&mut self, code: i32) -> Result<Finish, Failure> {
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
    pub async fn check_end(&mut self) -> Result<(), Failure> {
        let (image, pc, part) = (&self.job.program.image, self.runner.stop.pc(), self.runner.inspector.part());
        if self.runner.stop.reset.is_none() && !image.has_code_at(verify::loaded_address(image, &part, pc)) {
            self.signs.ended_outside = Some(pc);
        }
        self.signs.reset = self.signs.reset.take().or(self.uncaught_reset());
        self.check_catch().await
    }

    /// What has reset the target, if the ledger shows that something has.
    pub fn uncaught_reset(&self) -> Option<String> {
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
}
