use super::prelude::*;
use super::shared::{BoardArgs, WatchArgs};
use crate::engine::Entry;
use crate::ops::inspect::{Inspector, Naming};
use crate::ops::start;
use crate::reports::{Hex, StartReport};
use crate::session::watch::Origin;
use crate::session::{Recovery, console, restart};

pub const TOOL: Tool = Tool {
    name: "reset_target",
    description: "Reset the target and let it boot from flash. Verified by the PC at the reset vector. With expect or \
                  console_seconds it also returns the boot text and fails on a crash; otherwise capture_console has that text.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        watch: WatchArgs,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        /// The kind of chip.
        family: String,
        /// `connect under reset` or `reset pulse`.
        reset_kind: Option<&'static str>,
        /// Where the core stopped after the reset.
        program_counter: Option<Hex>,
        /// The reset vector in flash.
        expected_reset_handler: Option<Hex>,
        start: StartReport,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let mut board = args.board.connect(session, Recovery::Reset).await?;
    let part = board.part();
    report.family.clone_from(&part.name);
    if args.watch.debug_in_sleep {
        start::allow_debug_in_sleep(&mut board, &mut report.start).await?;
    }
    console::open(&mut board.probe).await;
    let restart = restart::run(&mut board, &[]).await?;
    report.reset_kind = Some(if restart.entry == Entry::UnderReset { "connect under reset" } else { "reset pulse" });
    report.program_counter = Some(Hex(restart.stopped.pc));
    report.expected_reset_handler = restart.reset_vector.map(|vector| Hex(vector & !1));

    let reset = verify::was_reset(&restart, &part);
    if args.watch.first_given().is_none() || matches!(reset, Verdict::Failed(_)) {
        return Ok(reset);
    }
    let mut inspector = Inspector::new(board, None, Naming::USUAL)?;
    let (_, runs) =
        start::watch(&mut inspector, Origin::Reset(restart), &args.watch.listen(), None, &mut report.start).await?;
    Ok(reset.and(runs))
}
