//! What a program passed to its dead end: an assert's text, an exit code, a task's name.

use super::{DeadEnd, Halt};
use crate::base::{ErrorKind, Failure, Span, word_of};
use crate::thumb::{self, Body};
use crate::variables::DebugInfo;

const TEXT_LIMIT: usize = 200;
/// The name of the running task in FreeRTOS and Zephyr, which keep it in an array, and ThreadX, which points to it.
const TASK_NAMES: [&str; 3] =
    ["pxCurrentTCB->pcTaskName", "_kernel.cpus[0].current->name", "_tx_thread_current_ptr->tx_thread_name[0]"];

impl Halt<'_> {
    pub(super) fn add_last_words(&self, end: &mut DeadEnd) {
        let name = end.place.function.clone().unwrap_or_default();
        let argument = |number| self.argument(end.depth, number);
        let place = || Some(format!("{}:{}", self.text(argument(0)?)?, argument(1)?));
        match name.as_str() {
            "__assert_func" => end.text = argument(3).and_then(|text| self.text(text)),
            "assert_failed" | "vAssertCalled" | "_Error_Handler" => end.text = place(),
            _ if end.is_exit() => {
                end.exit_code = (0..=end.depth).rev().find_map(|depth| self.argument(depth, 0)).map(u32::cast_signed);
            }
            _ => {}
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
