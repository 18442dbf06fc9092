//! Whether a kernel's lists, as they were read, can be believed.

use super::{Fact, Verdict, verified};
use crate::program::rtos::Survey;

pub fn tasks_agree(survey: &Survey, in_dump: bool) -> Verdict {
    match (&survey.flaw, in_dump) {
        (None, _) => verified(Fact::TaskListsAgree(survey.tasks.len())),
        (Some(flaw), _) if survey.is_damaged => Verdict::unverified(
            format!("the kernel's task lists are likely damaged: {flaw}, alike at each reading"),
            "Look for a task whose stack has overflowed, or a stray write.",
        ),
        (Some(flaw), true) => Verdict::unverified(
            format!(
                "{flaw}: the kernel was changing its lists at the halt, they are damaged, or the dump lacks a part"
            ),
            "Save another dump. If that shows the same, look for a stack overflow or a stray write.",
        ),
        (Some(flaw), false) => Verdict::unverified(
            format!("{flaw}: the lists kept changing under the read, or they are damaged"),
            "Call save_dump, which halts for a moment, and list the tasks of the dump.",
        ),
    }
}
