use std::sync::Arc;

use serde_json::json;

use super::arguments::invalid;
use super::params::{
    ACCEPT_UNREADABLE, ACCESS_PORT, CONSOLE_SECONDS, EXPECT, FAIL_ON, IMAGE_ADDRESS, IMAGE_PATH, INTERFACE, PROBE,
    SETTLE,
};
use super::{Call, Effect, Kind, Param, Tool, fault_report, rtt, start};
use crate::base::{ErrorKind, Failure, hex};
use crate::flash::{self, Losses, Placed, Purpose};
use crate::inspect::{Inspector, Program, aside};
use crate::probe::{Access, Origin, RttStart, Target};
use crate::verify::{self, Verdict};

const FLASH_CHANGED: &str = "Flash has changed since it held the image.";

pub const TOOL: Tool = Tool {
    name: "flash_firmware",
    description: "Back up, write an image's changed sectors, and read it back. start: true also resets and verifies that it \
                  runs, with its boot text. A backup's path restores it.",
    effect: Effect::Destructive,
    params: &[
        IMAGE_PATH,
        IMAGE_ADDRESS,
        Param::new("start", Kind::Flag, "Boot the image and watch it."),
        EXPECT,
        FAIL_ON,
        CONSOLE_SECONDS,
        SETTLE,
        rtt::CONSOLE,
        start::DEBUG_IN_SLEEP,
        Param::new("keep_neighbours", Kind::Flag, "false erases other data in its sectors."),
        ACCEPT_UNREADABLE,
        Param::new("not_a_program", Kind::Flag, "Allow data at the boot address."),
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let starts = call.args.flag("start").unwrap_or(false);
    let sleep = Some(start::DEBUG_IN_SLEEP.name).filter(|name| call.args.flag(name) == Some(true));
    if let Some(name) = call.watch_argument().or(sleep).filter(|_| !starts) {
        return Err(invalid(name, "needs start: true").next("Add start: true, or leave it out."));
    }
    let (image, address) = call.flash_image().await?;
    let over_rtt = rtt::start(&call, &image).await?;
    let mut target = call.resettable_target().await?;
    let purpose = if call.args.flag("not_a_program") == Some(true) { Purpose::WriteData } else { Purpose::Write };
    let mut placed = flash::place(image, address, &target.identity, purpose, call.journal())?;
    placed.settle(&mut target).await?;
    let part = target.part();
    call.note("signing_required", part.requires_signing.map(|required| required.value));
    note_boot_path(&call, &placed);
    if starts {
        check_can_start(&placed)?;
        start::prepare(&call, &mut target).await?;
    }

    let accepted = Losses {
        neighbours: call.args.flag("keep_neighbours") == Some(false),
        unreadable: call.args.flag(ACCEPT_UNREADABLE.name) == Some(true),
    };
    let written = flash::write(&mut target, &placed, &call.required_path("image_path")?, accepted).await?;
    if !written.is_verified() {
        return Ok(written);
    }
    if !starts {
        call.note("next_step", placed.boot_step());
        return Ok(written);
    }
    call.note("flash_state", "Flash holds the image.");
    let image = placed.image.clone();
    let program = aside(move || Ok(Program::of(image))).await?;
    let mut inspector = call.inspector_of(target, Some(program.clone()))?;
    let runs = call.errand.stage("starting", 0.99, boot(&call, &mut inspector, &program, &placed, over_rtt)).await?;
    Ok(written.and(fault_report::after_start(&call, inspector.into(), runs).await))
}

async fn boot(
    call: &Call,
    inspector: &mut Inspector,
    program: &Arc<Program>,
    placed: &Placed,
    over_rtt: Option<RttStart>,
) -> Result<Verdict, Failure> {
    let (part, target) = (inspector.part(), &mut inspector.target);
    target.listen_to_start(over_rtt).await;
    let restart = target.restart_reading(placed.end()).await?;
    let boot_source =
        |address| json!({"vector_table": hex(address), "reset_handler": restart.reset_vector.map(|at| hex(at & !1))});
    call.journal().note_some("boot_source", part.boot_address().map(boot_source));
    // Whatever runs now was started by the programmer's exit, unwatched, and its boot text is gone.
    if let refused @ Verdict::Failed(_) = verify::was_reset(&restart, &part) {
        return Ok(refused);
    }
    if let Some(changed) = verify::changed_before_start(&placed.image, &restart) {
        call.note("flash_state", FLASH_CHANGED);
        return Ok(changed);
    }
    let resets_show = restart.showed_reset_bit;
    let (watched, runs) = start::watch(call, inspector, Origin::Reset(restart), Some(program)).await?;
    call.note(
        "start_note",
        "Started by a reset under the debugger. It may have run briefly before that; a cold boot was not observed.",
    );
    // Whoever else writes flash also resets the target.
    if runs.is_verified() && (watched.hints_at_reset || (!resets_show && watched.last_look_lost.is_none())) {
        return Ok(doubt_about_flash(call, &mut inspector.target, placed, watched.hints_at_reset)
            .await?
            .unwrap_or(runs));
    }
    Ok(runs)
}

/// `None` if flash seems to hold the image still. With no hint of a reset, only a changed end of the program counts.
async fn doubt_about_flash(
    call: &Call,
    target: &mut Target,
    placed: &Placed,
    hints_at_reset: bool,
) -> Result<Option<Verdict>, Failure> {
    let end = placed.image.bytes.within(placed.end().map(|read| read.span()));
    let expected = if hints_at_reset { &placed.image.bytes } else { &end };
    match flash::compare(target, Access::Live, &placed.image, expected).await {
        Ok(Verdict::Failed(mismatch)) => {
            call.note("flash_state", FLASH_CHANGED);
            let mismatch = mismatch.next(verify::OTHER_WRITER_STEP);
            Ok(Some(Verdict::unchecked("flash held the image, but not after the start", mismatch)))
        }
        Err(cancelled) if cancelled.kind == ErrorKind::Cancelled => Err(cancelled),
        Ok(Verdict::Unverified(_)) | Err(_) if hints_at_reset => {
            call.note("flash_state", "Flash held the image before the start.");
            Ok(Some(Verdict::unverified(
                "the target may have been reset by another writer, and flash could not be compared again",
                "Call verify_firmware.",
            )))
        }
        _ => Ok(None),
    }
}

fn note_boot_path(call: &Call, placed: &Placed) {
    let part = &placed.region.part;
    let Some(table) = placed.image.vector_table(|address| part.fold(address)) else { return };
    call.note("image_vector_table", hex(table.address));
    if let Some(boot) = part.boot_address().filter(|&boot| boot != part.fold(table.address)) {
        call.note(
            "boot_note",
            format!("A reset starts what is at {}, so this image runs only if that starts it.", hex(boot)),
        );
    }
}

fn check_can_start(placed: &Placed) -> Result<(), Failure> {
    let part = &placed.region.part;
    let problem = if part.boot_pins.is_some() {
        "this part is written in development boot, and boots from flash only once BOOT1 is moved"
    } else if placed.image.vector_table(|address| part.fold(address)).is_none() {
        "this file has no vector table that points into it, so it is no program for this address"
    } else {
        return Ok(());
    };
    Err(invalid("start", format!("cannot be verified: {problem}; nothing was erased"))
        .next("Leave out `start` to write it all the same."))
}
