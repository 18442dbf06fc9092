use serde_json::{Map, Value};

use super::prelude::*;
use super::shared::{RunningElf, SourceArgs, SourceReport};
use crate::ops::diagnose::{Diagnosis, State, diagnose};
use crate::ops::inspect::Naming;
use crate::reports::Aside;

pub const TOOL: Tool = Tool {
    name: "diagnose",
    description: "Call first when firmware misbehaves. Finds a fault, dead end, hang, reset loop, deadlock or bad \
                  console, with the cause and line. May halt for a moment; never resets.",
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
        /// `healthy`, `faulted`, `dead_end`, `stuck`, `reset_loop`, `halted` or `unknown`.
        condition: Option<&'static str>,
        /// What is wrong, the weightiest first. Each is a sentence with its evidence.
        findings: Vec<String>,
        /// What usually mends the first.
        advice: Option<String>,
        /// The innermost frames, each as its function and line.
        call_stack: Vec<String>,
        /// What else was seen, and is no sign of trouble by itself.
        notes: Vec<String>,
        places: Aside<Vec<Map<String, Value>>>,
        source: SourceReport,
    }
}

/// Of all the findings, and of the call stack. With the other fields, a result stays under 2,000 bytes.
const FINDINGS_BYTES: usize = 800;
const STACK_BYTES: usize = 380;

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    report.condition = Some(State::Unknown.name());
    // A program that resets, or that has not moved VTOR, is not seen to run, so it is enough that the target holds it.
    let program = match args.elf_path.needed(session).await {
        Err(failure) if failure.kind == ErrorKind::InvalidArgument && !args.elf_path.is_given() => None,
        outcome => Some(outcome?),
    };
    let mut source = args.source.open(session, program, Naming::USUAL, &mut report.source).await?;
    let mut found = Diagnosis::default();
    let verdict = diagnose(session, &mut source, args.elf_path.is_given(), &mut found).await;
    (report.condition, report.notes) = (Some(found.state.name()), found.notes);
    report.advice = found.advice.filter(|_| verdict.as_ref().is_ok_and(Verdict::is_verified));
    report.findings = within(FINDINGS_BYTES, found.findings);
    report.call_stack = within(STACK_BYTES, found.stack.brief());
    report.places = found.stack.places;
    verdict
}

/// The first lines that fit, and a mark for the rest. Only the very first is ever cut short.
fn within(budget: usize, lines: Vec<String>) -> Vec<String> {
    let (mut kept, mut room) = (Vec::new(), budget);
    for mut line in lines {
        if let Some(rest) = room.checked_sub(line.len()) {
            room = rest;
            kept.push(line);
            continue;
        }
        line.truncate(if kept.is_empty() { line.floor_char_boundary(room) } else { 0 });
        kept.push(line + "...");
        break;
    }
    kept
}
