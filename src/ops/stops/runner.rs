//! From one stop to the next that was asked for.

use std::sync::Arc;

use tokio::time::Instant;

use super::Test;
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::cortexm::{Comparators, HaltReason, SRAM_REGION};
use crate::engine::Point;
use crate::ops::inspect::{Inspector, Program};
use crate::program::code::{Excerpt, Site};
use crate::program::image::Sparse;
use crate::session::debugger::{Debugger, Halter, Motion, Stop};
use crate::session::{Readable, Recovery, loaded};
use crate::verify::{self, Expected, Verdict};

/// Why a run or a step came to an end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Arrived,
    OutOfTime,
    /// The stop itself says what came first: a fault, a reset, or a halt of another cause.
    Diverted,
}

pub struct Runner {
    pub inspector: Inspector<Debugger>,
    pub program: Arc<Program>,
    /// Where the core is.
    pub stop: Stop,
    /// The stops that the condition let pass.
    pub passed: u32,
    pub(super) end: Instant,
    /// Those of the locations that it runs to.
    pub(super) sites: Vec<Site>,
    units: Comparators,
    /// The start-up code is going to run again.
    from_reset: bool,
}

impl Runner {
    /// Halts the core.
    pub async fn halt(inspector: Inspector, program: Arc<Program>, from_reset: bool) -> Result<Self, Failure> {
        let (mut inspector, stop) = inspector.attach_debugger(Recovery::reset_if(from_reset)).await?;
        let units = inspector.target.comparators().await?;
        Ok(Self { inspector, program, stop, passed: 0, end: Instant::now(), sites: Vec::new(), units, from_reset })
    }

    /// Compares every read-only byte. A breakpoint in another program would stop at nonsense.
    pub async fn check_image(&mut self) -> Result<Verdict, Failure> {
        let program = self.program.clone();
        match self.compare(&program.constant).await.unwrap_or_else(Verdict::Failed) {
            Verdict::Failed(failure) if matches!(failure.kind, ErrorKind::VerifyMismatch | ErrorKind::ReadFailed) => {
                self.inspector.target.board.saw_mismatch(&program.image);
                let message = format!("the target does not hold this ELF: {}", failure.message);
                Err(Failure { message, ..failure }.next(verify::OTHER_BUILD_STEP))
            }
            Verdict::Failed(failure) => Err(failure),
            holds => Ok(holds),
        }
    }

    /// Whether the core is at the first instruction of a program in flash, where a reset would not move it.
    pub fn is_at_reset_vector(&self) -> bool {
        let (image, part) = (&self.program.image, self.inspector.part());
        let table = image.vector_table(|address| part.fold(address)).filter(|it| !SRAM_REGION.contains(it.address));
        table.is_some_and(|it| self.from_reset || it.reset & !1 == self.stop.pc())
    }

    /// For the end of a run from there. Why it cannot be vouched for, if the program is no longer the same.
    pub async fn doubt_about_image(&mut self) -> Option<Verdict> {
        let expected = self.program.constant.within(self.program.image.program_bytes().spans());
        Some(verify::still_held(self.compare(&expected).await)).filter(|again| !again.is_verified())
    }

    async fn compare(&mut self, expected: &Sparse) -> Result<Verdict, Failure> {
        let read = self.inspector.read(&Vec::from_iter(expected.spans())).await?.image?;
        self.program.compare(&self.inspector.target.board, expected, &read).await
    }

    /// For a call's first restart, so that its reset can be seen. A RAM program's start rests on its load instead.
    pub async fn prepare_restart(&mut self) -> Result<(), Failure> {
        if self.program.image.is_for_ram() {
            Ok(())
        } else {
            self.inspector.target.leave_reset_vector(&self.stop).await
        }
    }

    /// Puts the core before the program's first instruction.
    pub async fn restart(&mut self) -> Result<Verdict, Failure> {
        let (in_ram, target, image) =
            (self.program.image.is_for_ram(), &mut self.inspector.target, &self.program.image);
        let part = target.part();
        let vectors = part.vector_table_addr.and_then(|address| image.vectors_at(address.value));
        let vectors = vectors.or_else(|| image.vector_table(|address| part.fold(address))).filter(|_| in_ram);
        if in_ram && vectors.is_none() {
            return Err(Failure::new(ErrorKind::ImageMisplaced, "this RAM image has no vector table to start from")
                .next("Leave out from_reset."));
        }
        let (stop, catch, vector) = target.restart().await?;
        self.stop = stop;
        let mut verdict = verify::restarted(&self.stop, catch, vector);
        if let Some(vectors) = vectors.filter(|_| !matches!(verdict, Verdict::Failed(_))) {
            let (stop, read) = target.reload(&image.bytes, vectors).await?;
            self.stop = stop;
            verdict = verify::holds(&image.bytes, &read, Expected::FreshLoad, |address| image.section_at(address));
            if verdict.is_verified() {
                loaded::keep(&target.board, image).await;
                self.inspector.forget_loaded_build();
            }
        }
        match verdict {
            Verdict::Failed(failure) => Err(failure),
            verdict => Ok(verdict),
        }
    }

    /// The breakpoints for `addresses`. A GDB server would accept some that can never fire.
    pub async fn breakpoints(&mut self, addresses: &[u32]) -> Result<Vec<Point>, Failure> {
        let mut points = Vec::new();
        for &address in addresses {
            let point = self.breakpoint(address)?;
            if matches!(point, Point::Software(_)) && self.program.image.bytes.byte(address).is_none() {
                self.check_is_copied(address).await?;
            }
            points.extend((!points.contains(&point)).then_some(point));
        }
        let needed = points.iter().filter(|point| matches!(point, Point::Hardware(_))).count();
        if needed > self.units.breakpoints {
            let has = self.units.breakpoints;
            let message = format!("this takes {needed} hardware breakpoints, and the core has {has}");
            return Err(Failure::new(ErrorKind::BreakpointRefused, message)
                .next("Give fewer locations. Each overload, template instance and inlined copy takes one, so name one of them, or try a line of a caller."));
        }
        Ok(points)
    }

    pub(super) fn breakpoint(&self, address: u32) -> Result<Point, Failure> {
        // Start-up code would copy a RAM function over a software breakpoint.
        let is_loaded = self.program.image.bytes.byte(address).is_some();
        match (SRAM_REGION.contains(address), self.units.reach(address)) {
            (true, reached) if is_loaded || !reached => Ok(Point::Software(address)),
            (_, true) => Ok(Point::Hardware(address)),
            (_, false) => {
                let message =
                    format!("this core's breakpoint unit ends at 0x1FFFFFFF, and {} is not RAM", hex(address));
                Err(Failure::new(ErrorKind::BreakpointRefused, message).next("Stop in a caller, or watch a variable."))
            }
        }
    }

    async fn check_is_copied(&mut self, address: u32) -> Result<(), Failure> {
        let excerpt = Excerpt::find(self.program.image.elf().unwrap_or_default(), &hex(address))?;
        let readout = self.inspector.read(&[excerpt.span]).await?;
        if self.from_reset || readout.bytes(excerpt.span) != Some(&excerpt.bytes) {
            let message =
                format!("the code at {} is copied to RAM as the program starts, and is not yet", hex(address));
            return Err(Failure::new(ErrorKind::BreakpointRefused, message).next("Run until main first."));
        }
        Ok(())
    }

    pub fn watch(&self, span: Span) -> Result<Point, Failure> {
        match self.units.watches {
            0 => Err(Failure::new(ErrorKind::BreakpointRefused, "this core has no watchpoint comparator")
                .next("Use sample_values with `until`.")),
            _ => Ok(Point::Watch(span)),
        }
    }

    /// Starts the clock, and gets the core off a BKPT of the program's own.
    pub async fn set_off(&mut self, end: Instant) -> Result<(), Failure> {
        self.end = end;
        let opcode = Span::new(self.stop.pc(), 2);
        if self.stop.by == Halter::Earlier && matches!(self.program.image.bytes.get(opcode), Some([_, 0xBE])) {
            self.stop = self.inspector.target.skip_breakpoint_instruction(&self.stop).await?;
        }
        Ok(())
    }

    /// Runs until one of `points` stops the core while `test` holds.
    pub async fn run_to(&mut self, points: &[Point], mut test: Option<&mut Test>) -> Result<Ending, Failure> {
        loop {
            let is_on = |point: &Point| point.code() == Some(self.stop.pc());
            // A breakpoint fires before its instruction, so the core has to be stepped off it.
            if points.iter().any(is_on) && self.stop.by != Halter::Us {
                let others: Vec<Point> = points.iter().copied().filter(|point| !is_on(point)).collect();
                if self.instruction(&others).await? == Ending::Arrived {
                    self.advance(points, Motion::RunUntil(self.end)).await?;
                }
            } else {
                self.advance(points, Motion::RunUntil(self.end)).await?;
            }
            if self.stop.reset.is_some() || self.stop.fault.is_some() {
                return Ok(Ending::Diverted);
            }
            if !self.is_at(points) {
                return Ok(if self.stop.by == Halter::Us { Ending::OutOfTime } else { Ending::Diverted });
            }
            let Some(test) = test.as_deref_mut() else { return Ok(Ending::Arrived) };
            if test.holds(self).await? {
                return Ok(Ending::Arrived);
            }
            self.passed = self.passed.saturating_add(1);
            if Instant::now() >= self.end {
                return Ok(Ending::OutOfTime);
            }
        }
    }

    /// Whether one of `points` has stopped the core.
    pub(super) fn is_at(&self, points: &[Point]) -> bool {
        let says = |test: fn(HaltReason) -> bool| self.stop.reason.is_some_and(test);
        let fired = |point: &Point| match point.code() {
            Some(address) => address == self.stop.pc() && says(HaltReason::has_breakpoint),
            None => says(HaltReason::has_watchpoint),
        };
        self.is_undisturbed() && points.iter().any(fired)
    }

    pub(super) fn is_undisturbed(&self) -> bool {
        self.stop.by == Halter::Itself && self.stop.reset.is_none() && self.stop.fault.is_none()
    }

    pub(super) async fn advance(&mut self, points: &[Point], motion: Motion) -> Result<(), Failure> {
        let stop = self.inspector.target.advance(&self.stop, points, motion).await?;
        self.arrive_at(stop);
        Ok(())
    }

    pub(super) async fn step_without(&mut self, points: &[Point], irqs: &[u32]) -> Result<(), Failure> {
        let stop = self.inspector.target.step_without(&self.stop, points, irqs).await?;
        self.arrive_at(stop);
        Ok(())
    }

    fn arrive_at(&mut self, stop: Stop) {
        let site = self.sites.iter().find(|site| site.address == stop.pc());
        self.stop = stop;
        self.stop.calls_ahead = site.map_or(0, |site| site.calls_ahead);
    }
}
