//! What a program passed to its dead end: an assert's text, an exit code, a task's name.

use super::{DeadEnd, Halt};
use crate::base::{ErrorKind, Failure, Span, word_of};
use crate::program::thumb::{self, Body};
use crate::program::variables::DebugInfo;

const TEXT_LIMIT: usize = 200;
/// Functions that are given the line of a failed assert, and as which argument.
const LINE_ARGUMENTS: [(&str, usize); 3] = [("__assert_func", 1), ("assert_failed", 1), ("_Error_Handler", 1)];
const LINE_LIMIT: u32 = 1 << 20;
/// The name of the running task in FreeRTOS and Zephyr, which keep it in an array, and ThreadX, which points to it.
const TASK_NAMES: [&str; 3] =
    ["pxCurrentTCB->pcTaskName", "_kernel.cpus[0].current->name", "_tx_thread_current_ptr->tx_thread_name[0]"];

impl Halt<'_> {
    pub(super) fn add_last_words(&self, end: &mut DeadEnd) {
        let name = end.place.function.clone().unwrap_or_default();
        if name == "__assert_func" {
            end.text = self.argument(end.depth, 3).and_then(|text| self.text(text));
        }
        if end.is_exit() {
            end.exit_code = (0..=end.depth).rev().find_map(|depth| self.argument(depth, 0)).map(u32::cast_signed);
        }
        // Asserts that differ only in their line can share one call, whose own line is then that of any of them.
        let line =
            LINE_ARGUMENTS.iter().filter(|(own, _)| *own == name).find_map(|&(_, at)| self.argument(end.depth, at));
        if let Some((caller, line)) = end.callers.first_mut().zip(line.filter(|line| (1..LINE_LIMIT).contains(line))) {
            caller.line = caller.line.and(Some(line));
        }
        // The kernel calls this hook while it switches away from the task.
        let is_in_task = end.exception.is_none() && self.core.sp() == self.core.psp;
        if is_in_task || name == "vApplicationStackOverflowHook" {
            end.task = self.unwinder.names().and_then(|names| self.task(names));
        }
    }

    /// From the code that called the function, or else from its own variable.
    fn argument(&self, depth: usize, number: usize) -> Option<u32> {
        let frame = self.frames.get(depth)?;
        let by_caller = || {
            let caller = self.frames.get(depth + 1).filter(|_| !frame.inlined)?;
            let (link, kept) = (caller.place.address, &caller.registers.core);
            let body = Body::from(self.unwinder.function_at(link.checked_sub(1)?)?.span.start, self.code);
            *thumb::arguments_at(link, &body, kept, self.code).get(number)?
        };
        by_caller().or_else(|| frame.argument(self.unwinder.names()?, number, self.memory))
    }

    fn task(&self, names: &DebugInfo) -> Option<String> {
        let read = |span| (self.data)(span).ok_or_else(|| Failure::new(ErrorKind::ReadFailed, "not read"));
        let name = TASK_NAMES.iter().find_map(|path| names.resolve(path).ok()?.finish(read).ok())?;
        self.text(name.span().start)
    }

    /// `None` unless there is printable text at `address`.
    fn text(&self, address: u32) -> Option<String> {
        let mut text = String::new();
        for at in (address..=u32::MAX).take(TEXT_LIMIT) {
            match word_of(&(self.data)(Span::new(at, 1))?) as u8 {
                0 => break,
                byte @ b' '..=b'~' => text.push(byte.into()),
                _ => return None,
            }
        }
        Some(text).filter(|text| !text.is_empty())
    }
}
