use super::prelude::*;
use super::shared::BoardArgs;
use crate::session::{Recovery, restart};

pub const TOOL: Tool = Tool {
    name: "reset_quietly",
    description: "As reset_target, but the serial port is left to the program that has it open.",
    effect: Effect::Disturbs,
    body: body!(run: BoardArgs => Report),
};

report! {
    struct Report {
        family: String,
    }
}

async fn run(session: &Session, args: &BoardArgs, report: &mut Report) -> Result<Verdict, Failure> {
    let mut board = args.connect(session, Recovery::Reset).await?;
    let part = board.part();
    report.family.clone_from(&part.name);
    Ok(verify::was_reset(&restart::run(&mut board, &[]).await?, &part))
}
