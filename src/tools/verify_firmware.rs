use super::arguments::Address;
use super::prelude::*;
use super::shared::{BoardArgs, flash_image, offer_reset};
use crate::ops::flash::{self, Purpose};
use crate::ops::inspect::{Program, in_background};
use crate::reports::Placement;
use crate::session::{Access, Recovery};
use crate::verify::Expected;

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
    let read = session.call.stage("comparing", 0.99, flash::read_over(&mut board, access, &expected)).await;
    let (read, image) = (read.map_err(|failure| offer_reset(failure, recovery))?, placed.image);
    let mismatch = match verify::holds(&expected, &read, Expected::Image, |address| image.section_at(address)) {
        Verdict::Failed(mismatch) => mismatch,
        verdict => return Ok(verdict),
    };
    if image.elf().is_none() {
        board.saw_mismatch(&image);
        return Err(mismatch.next("Call flash_firmware to write this file."));
    }
    let program = in_background(move || Ok(Program::of(image))).await?;
    Err(match program.compare(&board, &expected, &read).await?.filled_in() {
        Some(filled) => Failure { message: format!("flash has this build, but not this file: {filled}"), ..mismatch }
            .next("Give the signed or patched file. The ELF serves as `elf_path`, and may not boot if it is flashed."),
        None => {
            board.saw_mismatch(&program.image);
            mismatch.next("Call flash_firmware to write this file, or the signed or patched one if the build has one.")
        }
    })
}
