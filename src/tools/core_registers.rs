use super::params::{ACCESS_PORT, DUMP_PATH, INTERFACE, PROBE};
use super::{Call, Effect, Kind, Param, Tool, fault_report};
use crate::base::Failure;
use crate::cortexm::Exception;
use crate::inspect::Scene;
use crate::stack::FRAMES_SHOWN;
use crate::verify::Verdict;

pub const TOOL: Tool = Tool {
    name: "core_registers",
    description: "Read the core's registers and, with elf_path, its call stack with arguments and locals. A running \
                  core is halted for a moment and resumed; a halted one stays halted.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("elf_path", Kind::Path, "The ELF that the target runs."),
        DUMP_PATH,
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let mut source = call.source(call.program().await?).await?;
    let sighting = source.sight().await?;
    call.note("cpu", source.cpu().name);
    call.note("core_state", sighting.look.state().name());
    let call_stack = |scene: &Scene<'_>| {
        scene.unwinder.names()?;
        let stack = scene.unwind(FRAMES_SHOWN + 1);
        let mut fields = scene.fields_of(&stack);
        let note = match stack.is_searched {
            true => "The lockup lost the PC. The frames after the handler's were found by searching the stack.",
            false => "The lockup lost the PC, so the first frame has no line.",
        };
        fields.extend(scene.has_lost_pc().then(|| ("call_stack_note".to_owned(), note.into())));
        Some(fields)
    };
    let stopped = source.stopped(sighting, call_stack).await?;
    call.note_all(fault_report::halt_fields(&stopped.snapshot, source.is_dump()));
    let active = Exception::active(stopped.snapshot.registers.xpsr);
    call.journal().note_some("in_exception", source.exception_name(active).await?);
    call.note_all(stopped.found.unwrap_or_default());
    Ok(stopped.verdict)
}
