use super::params::{ACCESS_PORT, EXPECT, FAIL_ON, INTERFACE, PROBE, SECONDS, SETTLE};
use super::{Call, Effect, Param, Tool, start};
use crate::base::{Failure, hex};
use crate::clt::programmer::Mode;
use crate::probe::Origin;
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "reset_target",
    description: "Reset the target and let it boot from flash. Verified by the PC at the reset vector. With expect or \
                  console_seconds it also returns the boot text and fails on a crash; otherwise capture_console has that text.",
    effect: Effect::Disturbs,
    params: &[
        EXPECT,
        FAIL_ON,
        Param::new("console_seconds", SECONDS, "How long to watch the boot. Default 3 with expect, else not at all."),
        SETTLE,
        start::DEBUG_IN_SLEEP,
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let mut target = call.resettable_target().await?;
    let part = target.part();
    call.note("family", part.name.as_str());
    start::prepare(&call, &mut target).await?;
    target.open_console().await;
    let restart = target.restart().await?;
    call.note("reset_kind", if restart.mode == Mode::UnderReset { "connect under reset" } else { "reset pulse" });
    call.note("program_counter", hex(restart.stopped.pc));
    call.note("expected_reset_handler", restart.reset_vector.map(|vector| hex(vector & !1)));

    let reset = verify::was_reset(&restart, &part);
    if call.watch_argument().is_none() || matches!(reset, Verdict::Failed(_)) {
        return Ok(reset);
    }
    let (_, runs) = start::watch(&call, &mut call.inspector_of(target, None)?, Origin::Reset(restart), None).await?;
    Ok(reset.and(runs))
}
