//! Where a step by lines ends. The rules are GDB's.
//!
//! At the first instruction of an inlined call, the core is both on the caller's line and on the callee's. A stop
//! there says how many such calls are still ahead, and a step into one of them executes nothing.

use super::lines::{Line, Lines};
use crate::base::Span;

/// A step that is under way.
pub struct LineStep<'a> {
    lines: &'a Lines,
    is_over: bool,
    /// It goes on as long as the PC is here.
    span: Span,
    line: Option<Line>,
    /// The function or inlined call that is being stepped.
    frame: Option<usize>,
}

impl<'a> LineStep<'a> {
    /// `None` if there is no line at `pc`.
    pub fn from(lines: &'a Lines, pc: u32, calls_ahead: usize, is_over: bool) -> Option<Self> {
        let (stretch, calls) = (lines.stretch_at(pc)?, lines.calls_at(pc));
        let frame = calls.get(calls_ahead).copied();
        let mut step = Self { lines, is_over, span: stretch.span, line: Some(stretch.line), frame };
        if let Some(&call) = calls_ahead.checked_sub(1).and_then(|index| calls.get(index)) {
            let end = lines.blocks[call].spans.iter().map(|span| span.end()).max().unwrap_or_default();
            (step.span, step.line) = (Span::between(step.span.start, end.min(step.span.end())), lines.call_site(call));
        }
        Some(step)
    }

    /// To the next line of the caller, from an inlined call, which has no return address. `None` outside of one.
    pub fn out_of_inlined(lines: &'a Lines, pc: u32, calls_ahead: usize) -> Option<Self> {
        let caller = *lines.calls_at(pc).get(calls_ahead + 1)?;
        Some(Self { lines, is_over: true, span: Span::new(pc, 0), line: None, frame: Some(caller) })
    }

    /// Whether it follows a call to `address`.
    pub fn enters(&self, address: u32) -> bool {
        !self.is_over && self.lines.has_line_at(address)
    }

    /// If it ends at `pc`, the number of inlined calls that are ahead there.
    pub fn ends_at(&mut self, pc: u32) -> Option<usize> {
        if self.span.contains(pc) {
            return None;
        }
        let (calls, ahead) = (self.lines.calls_at(pc), self.lines.calls_starting_at(pc));
        let Some(stretch) = self.lines.stretch_at(pc) else { return Some(ahead) };
        let frame = calls.get(ahead).copied();
        if frame == self.frame && ahead > 0 {
            let is_on_this_line = self.lines.call_site(calls[ahead - 1]) == self.line;
            return if is_on_this_line { (!self.is_over).then_some(ahead - 1) } else { Some(ahead) };
        }
        if calls.iter().skip(ahead + 1).any(|&outer| Some(outer) == self.frame) {
            return (!self.is_over).then_some(ahead);
        }
        self.span = stretch.span;
        if stretch.span.start != pc || Some(stretch.line) == self.line {
            // The middle of a line, as after a return, is stepped on from.
            (self.line, self.frame) = (Some(stretch.line), frame);
        } else if stretch.is_statement {
            return Some(ahead);
        } else if frame != self.frame {
            (self.line, self.frame) = (None, frame);
        }
        None
    }
}
