use super::arguments::Address;
use super::prelude::*;
use super::shared::{BoardArgs, WatchArgs, Wire, flash_image};
use crate::base::hex;
use crate::ops::faults;
use crate::ops::flash::{self, Losses, Placed, Purpose};
use crate::ops::inspect::{Inspector, Naming, Program, in_background};
use crate::ops::start::{self, BootReport};
use crate::reports::{FlashChange, Hex, Placement};
use crate::session::{Recovery, remembered, rtt};

pub const TOOL: Tool = Tool {
    name: "flash_firmware",
    description: "Back up, write an image's changed sectors, and read it back. start: true also resets and verifies that it \
                  runs, with its boot text. A backup's path restores it.",
    effect: Effect::Destructive,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Absolute path of an ELF, Intel HEX or .bin file.
        image_path: PathBuf,
        /// Where a .bin goes, such as "0x08000000".
        address: Option<Address>,
        /// Boot the image and watch it.
        start: bool,
        watch: WatchArgs,
        /// Default uart.
        console: Option<Wire>,
        /// false erases other data in its sectors.
        keep_neighbours: Option<bool>,
        /// Erase unreadable flash, unsaved.
        accept_unreadable: bool,
        /// Allow data at the boot address.
        not_a_program: bool,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        placement: Placement,
        /// This part boots only images with ST's header.
        signing_required: bool,
        /// Where the image has its vector table, if a reset does not start there.
        image_vector_table: Option<Hex>,
        /// What a reset starts instead.
        boot_note: Option<String>,
        boot: BootReport,
        change: FlashChange,
        /// How to boot an image that was only written.
        next_step: Option<&'static str>,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let sleep = args.watch.debug_in_sleep.then_some("debug_in_sleep");
    if let Some(name) = args.watch.first_given().or(args.console.map(|_| "console")).or(sleep).filter(|_| !args.start) {
        return Err(invalid(name, "needs start: true").next("Add start: true, or leave it out."));
    }
    let image = flash_image(&args.image_path, args.address, &mut report.placement).await?;
    let over_rtt = Wire::rtt_start(args.console, &image).await?;
    let mut board = args.board.connect(session, Recovery::Reset).await?;
    let purpose = if args.not_a_program { Purpose::WriteData } else { Purpose::Write };
    let mut placed = flash::place(image, args.address.map(|at| at.0), &board.identity, purpose, &mut report.placement)?;
    placed.settle(&mut board).await?;
    report_boot_path(&placed, report);
    if args.start {
        placed.check_can_start().map_err(|problem| {
            invalid("start", format!("cannot be verified: {problem}; nothing was erased"))
                .next("Leave out `start` to write it all the same.")
        })?;
    }
    if args.watch.debug_in_sleep {
        start::allow_debug_in_sleep(&mut board, &mut report.boot.start).await?;
    }

    let accepted = Losses { neighbours: args.keep_neighbours == Some(false), unreadable: args.accept_unreadable };
    let written = flash::write(&mut board, &placed, &args.image_path, accepted, &mut report.change).await?;
    if written.is_verified() && placed.image.elf().is_some() {
        remembered::note(&board.probe, &args.image_path, placed.image.elf_checksum());
    }
    if !written.is_verified() || !args.start {
        report.next_step = written.is_verified().then(|| placed.boot_step());
        return Ok(written);
    }

    let image = placed.image.clone();
    let program = in_background(move || Ok(Program::of(image))).await?;
    rtt::listen_to_start(&mut board, over_rtt).await;
    let (mut inspector, listen) = (Inspector::new(board, Some(program), Naming::USUAL)?, args.watch.listen());
    let runs =
        session.call.stage("starting", 0.99, start::boot(&mut inspector, &placed, &listen, &mut report.boot)).await?;
    Ok(written.and(faults::after_start(&mut inspector, runs, &mut report.boot.start).await))
}

fn report_boot_path(placed: &Placed, report: &mut Report) {
    let part = &placed.region.part;
    report.signing_required = part.requires_signing.is_some_and(|required| required.value);
    let Some(table) = placed.image.vector_table(|address| part.fold(address)) else { return };
    if let Some(boot) = part.boot_address().filter(|&boot| boot != part.fold(table.address)) {
        report.image_vector_table = Some(Hex(table.address));
        report.boot_note =
            Some(format!("A reset starts what is at {}, so this image runs only if that starts it.", hex(boot)));
    }
}
