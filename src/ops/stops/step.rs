//! Steps, made of single instructions and of runs to a return address.

use tokio::time::Instant;

use super::{Ending, Runner, Survey};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::{Exception, HaltReason};
use crate::engine::Point;
use crate::program::code::Lines;
use crate::program::stack::ExcReturn;
use crate::session::debugger::{Halter, Motion, Stop};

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
            Step::Out => self.out().await,
        }
    }

    /// One instruction. An interrupt that is taken instead runs to its end, unless `points` stop it.
    pub(super) async fn instruction(&mut self, points: &[Point]) -> Result<Ending, Failure> {
        loop {
            let from = self.stop.clone();
            self.advance(points, Motion::Step).await?;
            if !self.is_undisturbed() || !self.stop.reason.is_some_and(HaltReason::is_step) {
                return Ok(Ending::Diverted);
            }
            let Some((pc, sp)) = self.interrupted_place(&from).await? else { return Ok(Ending::Arrived) };
            let ending = self.return_to(pc, |stop| stop.registers.sp() == sp, points).await?;
            if ending != Ending::Arrived || pc != from.pc() {
                return Ok(ending);
            }
        }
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
        let back = [self.breakpoint(address)?];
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
            self.advance(others, Motion::Step).await?;
            if !self.is_undisturbed() || self.is_at(others) {
                return Ok(Ending::Diverted);
            }
        }
    }

    async fn line(&mut self, lines: &Lines, over: bool) -> Result<Ending, Failure> {
        let start = self.stop.pc();
        let line = lines.line_at(start).ok_or_else(|| {
            Failure::new(ErrorKind::Stripped, "the ELF has no line for the place where the core is")
                .next("Step by `instruction` or `out`, or run until a location.")
        })?;
        loop {
            let ending = self.instruction_or_call(|callee| over || lines.line_at(callee).is_none()).await?;
            let pc = self.stop.pc();
            let is_next = lines.line_at(pc).is_none_or(|now| now != line && lines.starts_statement(pc));
            let is_passed = lines.is_in_prologue(pc) || over && lines.is_inside_inlined_call(pc, start);
            if ending != Ending::Arrived || is_next && !is_passed {
                return Ok(ending);
            }
            if Instant::now() >= self.end {
                return Ok(Ending::OutOfTime);
            }
        }
    }

    /// One instruction, or the whole of a call to an address that `passes_over` accepts.
    async fn instruction_or_call(&mut self, passes_over: impl Fn(u32) -> bool) -> Result<Ending, Failure> {
        let (pc, sp) = (self.stop.pc(), self.stop.registers.sp());
        let ending = self.instruction(&[]).await?;
        match self.call_length(pc).map(|len| pc.wrapping_add(len)) {
            Some(link) if ending == Ending::Arrived && link != self.stop.pc() && passes_over(self.stop.pc()) => {
                self.return_to(link, |stop| stop.registers.sp() == sp, &[]).await
            }
            _ => Ok(ending),
        }
    }

    /// The length of the instruction at `address`, if it is a `BL` or a `BLX`.
    fn call_length(&self, address: u32) -> Option<u32> {
        let halfword = |at: u32| Some(u16::from_le_bytes(*self.code(Span::new(at, 2))?.first_chunk()?));
        let first = halfword(address)?;
        if first & 0xFF87 == 0x4780 {
            return Some(2);
        }
        (first & 0xF800 == 0xF000 && halfword(address.wrapping_add(2))? & 0xD000 == 0xD000).then_some(4)
    }

    fn code(&self, span: Span) -> Option<&[u8]> {
        let image = &self.program.image;
        image.bytes.get(span).or_else(|| crate::program::code::bytes_at(image.elf()?, span))
    }

    async fn out(&mut self) -> Result<Ending, Failure> {
        let frames = Survey::of(self, false).await?.stack.frames;
        if frames.first().is_some_and(|frame| frame.inlined) {
            return self.out_of_inlined(frames.iter().take_while(|frame| frame.inlined).count()).await;
        }
        let caller = frames.get(1).and_then(|frame| frame.registers.pc().zip(frame.registers.sp()));
        let (pc, sp) = caller.ok_or_else(|| {
            Failure::new(ErrorKind::InvalidArgument, "`step` out has nowhere to go: this function has no known caller")
                .next("Run until a location instead.")
        })?;
        self.return_to(pc & !1, |stop| stop.registers.sp() == sp, &[]).await
    }

    /// An inlined call has no return address, so it is stepped through, over its own calls.
    async fn out_of_inlined(&mut self, depth: usize) -> Result<Ending, Failure> {
        loop {
            let ending = self.instruction_or_call(|_| true).await?;
            if ending != Ending::Arrived {
                return Ok(ending);
            }
            if Survey::of(self, false).await?.stack.frames.iter().take_while(|frame| frame.inlined).count() < depth {
                return Ok(ending);
            }
            if Instant::now() >= self.end {
                return Ok(Ending::OutOfTime);
            }
        }
    }
}
