//! Unwinding a core that locked up in a handler, and whose PC no longer says where.

use super::registers::{LR, PC, SP};
use super::{CallStack, ExcReturn, ExceptionFrame, Memory, Place, Registers, Unwinder};

/// Bytes of a handler's code whose rules are tried.
const CODE_TRIED: u32 = 512;
/// Words of stack that are searched for a saved EXC_RETURN.
const WORDS_SEARCHED: u32 = 96;

impl Unwinder<'_> {
    /// `handler` is the vector of the active exception. `None` if no frame is found.
    pub fn unwind_lockup(&self, now: &Registers, handler: u32, memory: &Memory, limit: usize) -> Option<CallStack> {
        let by_rules = self.entry_by_rules(now, handler & !1, memory);
        let mut entry = by_rules.or_else(|| self.entry_by_search(now, memory))?;
        entry.core[PC] = Some(handler & !1);
        let mut stack = self.unwind(&entry, memory, limit);
        let own = stack.frames.iter().position(|frame| !frame.inlined)?;
        stack.frames.drain(..own);
        let first = stack.frames.first_mut()?;
        (first.place, first.scope) = (Place { file: None, line: None, ..first.place.clone() }, None);
        stack.is_searched = by_rules.is_none();
        Some(stack)
    }

    /// While LR holds EXC_RETURN no call was made, so one of the handler's own rules applies.
    /// A register counts only if all the rules that lead to a frame agree on it.
    fn entry_by_rules(&self, now: &Registers, handler: u32, memory: &Memory) -> Option<Registers> {
        let exc_return = ExcReturn::from_lr(now.lr()?)?;
        let function = self.function_at(handler)?;
        let places = (0..function.span.len.min(CODE_TRIED)).step_by(2).map(|offset| handler.wrapping_add(offset));
        let entries = places.filter_map(|at| self.apply_rules(function, at, now, memory)?.ok());
        let fitting = entries.filter(|entry| entry.lr() == now.lr() && self.leads_to_frame(exc_return, entry, memory));
        let agreed = fitting.reduce(|mut agreed, other| {
            agreed.core.iter_mut().zip(other.core).for_each(|(own, other)| *own = own.filter(|_| *own == other));
            agreed
        })?;
        match agreed.sp() {
            None if exc_return.on_process_stack() => Some(with(agreed, SP, now.sp()?)),
            sp => sp.map(|_| agreed),
        }
    }

    /// A handler's first push leaves EXC_RETURN just below where its stack began.
    fn entry_by_search(&self, now: &Registers, memory: &Memory) -> Option<Registers> {
        let unknown = Registers { core: [None; 16], ..*now };
        for offset in 0..WORDS_SEARCHED {
            let address = now.sp()?.checked_add(4 * offset)?;
            let Some(exc_return) = ExcReturn::from_lr(memory.word(address)?) else { continue };
            let entry = with(with(unknown, SP, address.checked_add(4)?), LR, exc_return.0);
            if self.leads_to_frame(exc_return, &entry, memory) {
                return Some(entry);
            }
        }
        None
    }

    fn leads_to_frame(&self, exc_return: ExcReturn, entry: &Registers, memory: &Memory) -> bool {
        let frame = ExceptionFrame::read(exc_return, entry, self.is_armv8, memory).ok();
        let stacked = frame.filter(ExceptionFrame::is_consistent).and_then(|frame| frame.stacked);
        let is_in_program = |stacked: Registers| {
            let in_code = stacked.has_thumb_state() && stacked.pc().is_some_and(|pc| self.function_at(pc).is_some());
            in_code || stacked.lr().is_some_and(|lr| self.called_through(lr, &stacked))
        };
        stacked.is_some_and(is_in_program)
    }
}

fn with(mut registers: Registers, number: usize, value: u32) -> Registers {
    registers.core[number] = Some(value);
    registers
}
