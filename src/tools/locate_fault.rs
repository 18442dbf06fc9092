use serde_json::{Map, Value};

use super::prelude::*;
use super::shared::{RunningElf, SourceArgs, SourceReport};
use crate::base::{Detail, sentence};
use crate::ops::inspect::halt::{self, IdentifiedLook};
use crate::ops::inspect::{Inspector, Naming};
use crate::ops::{faults, health};
use crate::reports::FaultReport;
use crate::session::Readable;

pub const TOOL: Tool = Tool {
    name: "locate_fault",
    description: "For a core in a fault handler, locked up or in a dead end: the function, line and instruction, the \
                  call stack with arguments and locals, and the cause. Halts for a moment, and never resets.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Default: the last one.
        elf_path: RunningElf,
        source: SourceArgs,
    }
}

report! {
    struct Report {
        /// The kind of core.
        cpu: Option<&'static str>,
        /// What is wrong, in a sentence.
        diagnosis: String,
        /// `dead_end` or `unhandled_interrupt`, where it is no fault.
        trouble_kind: Option<ErrorKind>,
        /// The function that the program gave up in, its caller, and the assertion or task.
        dead_end: Map<String, Value>,
        fault: FaultReport,
        source: SourceReport,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let program = args.elf_path.if_any(session).await?;
    let mut source = args.source.open(session, program, Naming::USUAL, &mut report.source).await?;
    report.cpu = Some(source.target.cpu().name);
    let mut seen = look(&mut source, report).await?;
    if !faults::has_crashed(&seen.look)
        && let Some(found) = health::locate_dead_end(session, &mut source, &seen).await?
    {
        if !found.has_crashed {
            (report.fault.halt, report.fault.place.stack) = (found.halt, found.stack);
            found.trouble.into_iter().for_each(|trouble| report_dead_end(trouble, report));
            return Ok(seen.identity.into_iter().fold(found.verdict, Verdict::and));
        }
        seen = look(&mut source, report).await?;
    }
    let verdict;
    (report.fault, verdict) = faults::locate(session, &mut source, seen).await?;
    Ok(verdict)
}

async fn look(source: &mut Inspector<impl Readable>, report: &mut Report) -> Result<IdentifiedLook, Failure> {
    let seen = halt::identified_look(source).await?;
    report.fault.halt.core_state = Some(seen.look.state().name());
    report.diagnosis = faults::diagnosis(&seen.look);
    Ok(seen)
}

fn report_dead_end(trouble: Failure, report: &mut Report) {
    report.diagnosis = sentence(&trouble.message);
    report.trouble_kind = Some(trouble.kind);
    for detail in trouble.details {
        match detail {
            Detail::DeadEnd(fields) => report.dead_end = fields,
            Detail::InException(name) => report.fault.in_exception = Some(name),
            _ => {}
        }
    }
}
