//! A program that has not crashed: whether it gets on, by the examination that a start makes.

use super::{Case, Diagnosis, State};
use crate::base::{Failure, hex};
use crate::cortexm::Exception;
use crate::ops::inspect::Examination;
use crate::ops::{chip, clues, faults, health};
use crate::program::health::{Activity, Awaited, Condition, Stuck};
use crate::session::{Look, Readable, console};
use crate::verify::{self, Verdict};

impl Case<'_> {
    /// `looks` are those since the first, of which the last has PC samples.
    pub(super) async fn running(&mut self, looks: &[Look]) -> Result<Verdict, Failure> {
        let recent = &looks[looks.len().saturating_sub(2)..];
        // Whether it has printed is not known here, and waiting for input is what a shell does.
        let mut examination = Examination::new(self.source, self.program.clone(), recent, true);
        let condition = examination.condition().await?;
        let Examination { looks: later, halt, .. } = examination;
        let halted_at = halt.iter().map(|halt| &halt.snapshot.readout.look);
        if let Some(late) = later.iter().chain(halted_at).find(|look| faults::has_crashed(look)) {
            return Ok(self.faulted_late(late));
        }
        let (overflow, reading) = match halt {
            Some(halt) => {
                self.found.stack = halt.found.1;
                (halt.found.0.overflow, Some(halt.verdict))
            }
            None => (Vec::new(), None),
        };
        let mut verdict = match &condition {
            Condition::Stuck(stuck) if self.source.is_dump() => self.moment_of(stuck, &condition).await?,
            _ => self.judge(condition, &[looks, &later].concat()).await?,
        };
        if let Some(tasks) = self.examine_tasks().await? {
            verdict = tasks;
        }
        // A program that has stopped is silent for that reason, unless its UART is what stopped it.
        let is_of_uart = self.found.findings.first().is_none_or(|first| first.contains("UART"));
        let console = if is_of_uart { self.console_trouble().await? } else { None };
        let others: Vec<String> = overflow.into_iter().chain(console).collect();
        if !others.is_empty() && self.found.findings.is_empty() {
            verdict = self.troubled();
        }
        self.found.findings.extend(others);
        if self.found.state == State::Healthy {
            self.found.stack = Default::default();
        }
        if verdict.is_verified() {
            // The examination has taken time.
            let last = self.source.last_look(self.program.as_ref()).await?;
            if let Some(replaced) = last.replaced {
                *self.found = Diagnosis::default();
                return Ok(replaced);
            }
            if let Some(look) = last.look.filter(|look| self.found.state == State::Healthy && faults::has_crashed(look))
            {
                return Ok(self.faulted_late(&look));
            }
        }
        Ok(reading.into_iter().fold(verdict, |verdict, reading| match reading.is_verified() && verdict.is_verified() {
            // The evidence of a healthy program's halt would only lengthen its result.
            true if self.found.state == State::Healthy => verdict,
            _ => verdict.and(reading),
        }))
    }

    fn faulted_late(&mut self, look: &Look) -> Verdict {
        self.conclude(State::Faulted, &faults::diagnosis(look));
        Verdict::unverified("the fault came while the program was examined", "Call again, for its line.")
    }

    /// For a program that runs on, and has a finding all the same.
    pub(super) fn troubled(&mut self) -> Verdict {
        self.found.state = State::Unknown;
        Verdict::unverified("the program was not seen to stop, but something is wrong with it", "Read `findings`.")
    }

    async fn judge(&mut self, condition: Condition, looks: &[Look]) -> Result<Verdict, Failure> {
        let (state, is_of_bench) = match &condition {
            Condition::GettingOn(activity) => return self.getting_on(activity, looks).await,
            Condition::DeadEnd(_) => (State::DeadEnd, false),
            Condition::Nameless(_) => (State::Unknown, false),
            Condition::Stuck(stuck) => (State::Stuck, health::waits_on_the_bench(self.session, self.source, stuck)),
        };
        let said = health::verdict(self.session, self.source, condition.clone(), self.program.as_deref()).await?;
        self.conclude(if is_of_bench { State::Unknown } else { state }, said.shortfall().unwrap_or_default());
        let step = match &said {
            Verdict::Failed(failure) => failure.next_step.clone(),
            Verdict::Unverified(gap) => gap.next_step.clone(),
            Verdict::Verified(_) => None,
        };
        if self.found.state == State::Unknown {
            return Ok(Verdict::unverified("it cannot be told whether the program gets on", step.unwrap_or_default()));
        }
        self.found.advice = step.map(|step| step.to_string());
        Ok(verify::came_to_rest(&condition, looks))
    }

    async fn getting_on(&mut self, activity: &Activity, looks: &[Look]) -> Result<Verdict, Failure> {
        if self.source.is_dump() {
            return Ok(one_moment());
        }
        // A kernel can idle in PendSV.
        let is_handler = |active: &Option<Exception>| active.is_some_and(|it| it != Exception::PEND_SV);
        if looks.iter().flat_map(|look| &look.exceptions).all(is_handler) {
            let because = "the core was in one interrupt handler or another at every reading";
            return Ok(Verdict::unverified(because, "Call profile, to see which take its time."));
        }
        if let Activity::AwaitingInput(flag) = activity
            && let Some((false, clock)) = clues::clock_of(self.source, flag).await?
        {
            self.conclude(State::Stuck, &format!("the program waits for input at {}, but {clock}", flag.name));
        } else {
            self.found.state = State::Healthy;
        }
        Ok(verify::seen_healthy(activity, looks))
    }

    /// Why the console has given nothing since the start, or nothing readable.
    async fn console_trouble(&mut self) -> Result<Option<String>, Failure> {
        let Some(board) = self.source.target.board() else { return Ok(None) };
        let (text, baud) = console::since_start(&board.probe);
        let is_garbled = verify::is_garbled(&text);
        let trouble = chip::console_trouble(self.source, baud, is_garbled).await?;
        if text.is_empty() || is_garbled {
            return Ok(trouble);
        }
        // A program may give up its console on purpose, as to save power.
        self.found.notes.extend(trouble.map(|trouble| format!("The console printed earlier. {trouble}")));
        Ok(None)
    }

    /// A dump cannot show that a wait lasts, only that nothing is likely to end it.
    async fn moment_of(&mut self, stuck: &Stuck, condition: &Condition) -> Result<Verdict, Failure> {
        let caller = stuck.caller.as_ref().map(|caller| format!(", called from {},", caller.brief()));
        let awaited = match &stuck.awaited {
            Some(Awaited::Flag(flag)) => &flag.name,
            Some(Awaited::Clock(name) | Awaited::Variable(name)) => name,
            Some(Awaited::Copy(_)) => {
                let said =
                    health::verdict(self.session, self.source, condition.clone(), self.program.as_deref()).await?;
                self.conclude(State::Stuck, said.shortfall().unwrap_or_default());
                return Ok(self.source.read_checked(&[]).await?.1);
            }
            None => return Ok(one_moment()),
        };
        let wait =
            format!("the program was waiting in {}{} for {awaited}", stuck.place.brief(), caller.unwrap_or_default());
        let handler = self.source.exception_name(stuck.handler).await?;
        let clue = clues::about(self.source, condition, self.program.as_deref()).await?;
        let needs_interrupt = !matches!(stuck.awaited, Some(Awaited::Flag(_)));
        // A table in RAM is most likely the program's own copy.
        let part = self.source.part();
        let foreign =
            stuck.other_vectors.filter(|&(vtor, _)| vtor == 0 || part.fold(vtor) >> 24 == part.flash_origin() >> 24);
        let why = match (handler.zip(clue), foreign) {
            (Some((handler, clue)), _) => Some(format!("it is in the handler of {handler}, and {clue}")),
            _ if stuck.is_masked => Some("interrupts are masked".to_owned()),
            (_, Some((vtor, own))) => Some(format!("VTOR is {}, not this program's table at {}", hex(vtor), hex(own))),
            (None, None) => None,
        };
        let Some(why) = why.filter(|_| needs_interrupt) else {
            self.found.notes.push(crate::base::sentence(&wait));
            return Ok(one_moment());
        };
        self.conclude(State::Stuck, &format!("{wait}, likely for ever: {why}"));
        Ok(self.source.read_checked(&[]).await?.1)
    }
}

fn one_moment() -> Verdict {
    let because = "a dump is of one moment, and this one shows no fault, dead end or deadlock";
    Verdict::unverified(because, "Call diagnose on the board, which shows whether the program gets on.")
}
