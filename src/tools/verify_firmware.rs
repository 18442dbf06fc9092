use super::arguments::Address;
use super::prelude::*;
use super::shared::{BoardArgs, flash_image, offer_reset};
use crate::ops::flash::{self, Purpose};
use crate::reports::Placement;
use crate::session::{Access, Recovery};

pub const TOOL: Tool = Tool {
    name: "verify_firmware",
    description: "Compare flash with a file while the program runs. External flash needs allow_reset.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Absolute path of an ELF, Intel HEX or .bin file.
        image_path: PathBuf,
        /// Where a .bin goes, such as "0x08000000".
        address: Option<Address>,
        /// Reset a program that keeps the debugger out.
        allow_reset: bool,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        placement: Placement,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let recovery = Recovery::reset_if(args.allow_reset);
    let image = flash_image(&args.image_path, args.address, &mut report.placement).await?;
    let mut board = args.board.connect(session, recovery).await.map_err(|failure| offer_reset(failure, recovery))?;
    let placed =
        flash::place(image, args.address.map(|at| at.0), &board.identity, Purpose::Compare, &mut report.placement)?;
    if placed.region.is_external() && !args.allow_reset {
        return Err(invalid("allow_reset", "is needed for external flash, which only a loader in RAM can read")
            .next("Give allow_reset: true, which ends the program and loses the state that it is in."));
    }
    let access = if args.allow_reset { placed.region.write_access() } else { Access::Live };
    let expected = placed.image.constant_bytes();
    match session.call.stage("comparing", 0.99, flash::compare(&mut board, access, &placed.image, &expected)).await {
        Ok(Verdict::Failed(mismatch)) => Err(mismatch.next("Call flash_firmware to write this file.")),
        outcome => outcome.map_err(|failure| offer_reset(failure, recovery)),
    }
}
