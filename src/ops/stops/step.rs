//! Steps, made of single instructions and of runs to a return address.

use std::ops::Range;

use tokio::time::Instant;

use super::{Ending, Runner, Survey};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::{Exception, HaltReason, NVIC_ISPR0};
use crate::engine::Point;
use crate::program::code::{LineStep, Lines};
use crate::program::stack::ExcReturn;
use crate::session::debugger::{Halter, Motion, Stop};

/// What a register holds through which code reaches the NVIC's enable bits.
const NVIC_BASES: Range<u32> = 0xE000_E000..NVIC_ISPR0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Instruction,
    /// To the next line, into any function that has lines.
    Line,
    Over,
    Out,
}

impl Runner {
    pub async fn step(&mut self, step: Step, lines: &Lines) -> Result<Ending, Failure> {
        if Instant::now() >= self.end {
            return Ok(Ending::OutOfTime);
        }
        match step {
            Step::Instruction => self.instruction(&[]).await,
            Step::Line | Step::Over => self.line(lines, step == Step::Over).await,
            Step::Out => self.out(lines).await,
        }
    }

    /// One instruction. An interrupt that is taken instead runs to its end, unless `points` stop it.
    ///
    /// A timer goes on while the core is halted, so its interrupt would come first at every try. One that has had its
    /// turn is therefore held back.
    pub(super) async fn instruction(&mut self, points: &[Point]) -> Result<Ending, Failure> {
        let mut served = Vec::new();
        loop {
            let from = self.stop.clone();
            if let Some(next) = self.after_access_to_nvic().filter(|_| !served.is_empty()) {
                return self.return_to(next, |stop| stop.exception() == from.exception(), points).await;
            }
            self.step_without(points, &served).await?;
            if !self.is_undisturbed() || !self.stop.reason.is_some_and(HaltReason::is_step) {
                return Ok(Ending::Diverted);
            }
            let Some((pc, sp)) = self.interrupted_place(&from).await? else { return Ok(Ending::Arrived) };
            served.extend(self.stop.exception().and_then(Exception::irq));
            let ending = self.return_to(pc, |stop| stop.registers.sp() == sp, points).await?;
            if ending != Ending::Arrived || pc != from.pc() {
                return Ok(ending);
            }
        }
    }

    /// The next instruction, if this one may read or write the NVIC's enable bits, and so has to find them as they are.
    fn after_access_to_nvic(&self) -> Option<u32> {
        let (pc, registers) = (self.stop.pc(), &self.stop.registers.general);
        let length = match self.halfword(pc)? {
            first if first & 0xF000 == 0x6000 || first & 0xF600 == 0x5000 => 2,
            first if first & 0xFF60 == 0xF840 && self.halfword(pc.wrapping_add(2))? >> 12 != 15 => 4,
            _ => return None,
        };
        registers.iter().any(|register| NVIC_BASES.contains(register)).then_some(pc.wrapping_add(length))
    }

    /// The PC and SP to come back to, if the step from `from` has entered a handler.
    async fn interrupted_place(&mut self, from: &Stop) -> Result<Option<(u32, u32)>, Failure> {
        let is_new = self.stop.exception().is_some() && self.stop.exception() != from.exception();
        if !is_new || ExcReturn::from_lr(self.stop.registers.general[14]).is_none() {
            return Ok(None);
        }
        let survey = Survey::of(self, false).await?;
        let stacked = survey.stack.exceptions.first().and_then(|frame| frame.stacked);
        // A return from one handler into another has interrupted nothing of what was being stepped.
        let stepped = stacked.filter(|stacked| stacked.xpsr.map(Exception::active) == Some(from.exception()));
        Ok(stepped.and_then(|stacked| Some((stacked.pc()? & !1, stacked.sp()?))))
    }

    /// Runs to `address` in the frame that `is_frame` knows: recursion and other tasks pass there too.
    async fn return_to(
        &mut self,
        address: u32,
        is_frame: impl Fn(&Stop) -> bool,
        others: &[Point],
    ) -> Result<Ending, Failure> {
        let (back, mut served) = ([self.breakpoint(address)?], Vec::new());
        loop {
            self.advance(&[others, &back].concat(), Motion::RunUntil(self.end)).await?;
            if !self.is_at(&back) {
                let timed_out = self.stop.by == Halter::Us && self.stop.reset.is_none() && self.stop.fault.is_none();
                return Ok(if timed_out { Ending::OutOfTime } else { Ending::Diverted });
            }
            if is_frame(&self.stop) {
                return Ok(Ending::Arrived);
            }
            if Instant::now() >= self.end {
                return Ok(Ending::OutOfTime);
            }
            let (from, held_back) =
                (self.stop.exception(), if self.after_access_to_nvic().is_none() { served.len() } else { 0 });
            self.step_without(others, &served[..held_back]).await?;
            if !self.is_undisturbed() || self.is_at(others) {
                return Ok(Ending::Diverted);
            }
            served.extend(self.stop.exception().filter(|&now| Some(now) != from).and_then(Exception::irq));
        }
    }

    async fn line(&mut self, lines: &Lines, over: bool) -> Result<Ending, Failure> {
        if !over && self.stop.calls_ahead > 0 {
            self.stop.calls_ahead -= 1;
            return Ok(Ending::Arrived);
        }
        let step = LineStep::from(lines, self.stop.pc(), self.stop.calls_ahead, over).ok_or_else(|| {
            Failure::new(ErrorKind::Stripped, "the ELF has no line for the place where the core is")
                .next("Step by `instruction` or `out`, or run until a location.")
        })?;
        self.finish(step, lines).await
    }

    async fn finish(&mut self, mut step: LineStep<'_>, lines: &Lines) -> Result<Ending, Failure> {
        // The prologue of the function that the step has entered, at whose end it stops.
        let mut entered: Option<Span> = None;
        loop {
            let (from, sp) = (self.stop.pc(), self.stop.registers.sp());
            let mut ending = self.instruction(&[]).await?;
            let pc = self.stop.pc();
            match self.link_of_call(from, pc).filter(|_| ending == Ending::Arrived) {
                Some(_) if entered.is_none() && step.enters(pc) => {
                    entered = Some(lines.prologue_at(pc).unwrap_or(Span::new(pc, 0)));
                }
                Some(link) => ending = self.return_to(link, |stop| stop.registers.sp() == sp, &[]).await?,
                None => {}
            }
            if ending != Ending::Arrived {
                return Ok(ending);
            }
            let pc = self.stop.pc();
            let calls_ahead = match entered {
                _ if self.is_in_switch_helper(pc) => None,
                Some(prologue) => (!prologue.contains(pc)).then(|| lines.calls_starting_at(pc)),
                None => step.ends_at(pc),
            };
            if let Some(calls_ahead) = calls_ahead {
                self.stop.calls_ahead = calls_ahead;
                return Ok(ending);
            }
            if Instant::now() >= self.end {
                return Ok(Ending::OutOfTime);
            }
        }
    }

    /// The return address, if the instruction at `from` has called `to`. On a Cortex-M0, a `BL` is also a long jump.
    fn link_of_call(&self, from: u32, to: u32) -> Option<u32> {
        let link = from.wrapping_add(self.call_length(from)?);
        let function = self.program.functions().and_then(|functions| functions.at(from));
        let is_jump = function.is_some_and(|function| function.span.contains(to) && function.span.start != to);
        (link != to && !is_jump && !self.is_in_switch_helper(to)).then_some(link)
    }

    /// GCC's helpers for a `switch` on a Cortex-M0 are called, but return to the chosen case.
    fn is_in_switch_helper(&self, address: u32) -> bool {
        let function = self.program.functions().and_then(|functions| functions.at(address));
        function.is_some_and(|function| function.name().starts_with("__gnu_thumb1_case_"))
    }

    /// The length of the instruction at `address`, if it is a `BL` or a `BLX`.
    fn call_length(&self, address: u32) -> Option<u32> {
        let first = self.halfword(address)?;
        if first & 0xFF87 == 0x4780 {
            return Some(2);
        }
        (first & 0xF800 == 0xF000 && self.halfword(address.wrapping_add(2))? & 0xD000 == 0xD000).then_some(4)
    }

    fn halfword(&self, address: u32) -> Option<u16> {
        let (image, span) = (&self.program.image, Span::new(address, 2));
        let code = image.bytes.get(span).or_else(|| crate::program::code::bytes_at(image.elf()?, span))?;
        Some(u16::from_le_bytes(*code.first_chunk()?))
    }

    async fn out(&mut self, lines: &Lines) -> Result<Ending, Failure> {
        if let Some(step) = LineStep::out_of_inlined(lines, self.stop.pc(), self.stop.calls_ahead) {
            return self.finish(step, lines).await;
        }
        let frames = Survey::of(self, false).await?.stack.frames;
        let caller = frames.get(1).and_then(|frame| frame.registers.pc().zip(frame.registers.sp()));
        let (pc, sp) = caller.ok_or_else(|| {
            Failure::new(ErrorKind::InvalidArgument, "`step` out has nowhere to go: this function has no known caller")
                .next("Run until a location instead.")
        })?;
        let ending = self.return_to(pc & !1, |stop| stop.registers.sp() == sp, &[]).await?;
        if ending == Ending::Arrived {
            self.stop.calls_ahead = lines.calls_starting_at(self.stop.pc());
        }
        Ok(ending)
    }
}
