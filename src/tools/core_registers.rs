use super::prelude::*;
use super::shared::{RunningElf, SourceArgs, SourceReport};
use crate::cortexm::Exception;
use crate::ops::inspect::Naming;
use crate::ops::inspect::halt::{self, HaltedView};
use crate::program::stack::FRAMES_SHOWN;
use crate::reports::{HaltReport, StackReport};
use crate::session::Readable;

pub const TOOL: Tool = Tool {
    name: "core_registers",
    description: "Read the core's registers and, with elf_path, its call stack with arguments and locals. A running \
                  core is halted for a moment and resumed; a halted one stays halted.",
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
        halt: HaltReport,
        /// The handler that the core is in.
        in_exception: Option<String>,
        stack: StackReport,
        /// What a lockup has done to the call stack.
        call_stack_note: Option<&'static str>,
        source: SourceReport,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let program = args.elf_path.if_any(session).await?;
    let mut source = args.source.open(session, program, Naming::USUAL, &mut report.source).await?;
    let seen = halt::identified_look(&mut source).await?;
    (report.cpu, report.halt.core_state) = (Some(source.target.cpu().name), Some(seen.look.state().name()));
    let call_stack = |scene: &HaltedView<'_>| {
        scene.unwinder.names()?;
        let stack = scene.unwind(FRAMES_SHOWN + 1);
        let note = match stack.is_searched {
            true => "The lockup lost the PC. The frames after the handler's were found by searching the stack.",
            false => "The lockup lost the PC, so the first frame has no line.",
        };
        Some((
            scene.report_of(&stack),
            scene.has_lost_pc().then_some(note),
            scene.namer().of_registers(scene.core.named()),
        ))
    };
    let stopped = halt::stopped(&mut source, seen, call_stack).await?;
    report.halt = HaltReport::of(&stopped.snapshot);
    report.in_exception = source.exception_name(Exception::active(stopped.snapshot.registers.xpsr)).await?;
    (report.stack, report.call_stack_note, report.halt.registers_point_to) = stopped.found.unwrap_or_default();
    Ok(stopped.verdict)
}
