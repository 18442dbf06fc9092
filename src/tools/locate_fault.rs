use super::params::{ACCESS_PORT, DUMP_PATH, INTERFACE, PROBE};
use super::{Call, Effect, Kind, Param, Tool, fault_report, health_report};
use crate::base::Failure;
use crate::verify::Verdict;

pub const TOOL: Tool = Tool {
    name: "locate_fault",
    description: "For a core in a fault handler, locked up or in a dead end: the function, line and instruction, the \
                  call stack with arguments and locals, and the cause. Halts for a moment, and never resets.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("elf_path", Kind::Path, "The ELF that the target runs. Without it, addresses only."),
        DUMP_PATH,
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let mut source = call.source(call.program().await?).await?;
    call.note("cpu", source.cpu().name);
    let sighting = source.sight().await?;
    call.note("core_state", sighting.look.state().name());
    call.note("diagnosis", fault_report::diagnosis(&sighting.look));
    if !fault_report::has_crashed(&sighting.look)
        && let Some(found) = health_report::locate_dead_end(&call, &mut source, &sighting).await?
    {
        return Ok(sighting.identity.into_iter().fold(found, Verdict::and));
    }
    let (fields, verdict) = fault_report::locate(&call, &mut source, sighting).await?;
    call.note_all(fields);
    Ok(verdict)
}
