//! Starting the image that a call has written to flash.

use serde_json::{Value, json};

use crate::base::{ErrorKind, Failure, hex};
use crate::ops::flash::{self, Placed};
use crate::ops::inspect::Inspector;
use crate::reports::{StartReport, report};
use crate::session::watch::Origin;
use crate::session::{Access, Board, restart};
use crate::streams::Listen;
use crate::verify::{self, Verdict};

const FLASH_CHANGED: &str = "Flash has changed since it held the image.";

report! {
    pub struct BootReport {
        start: StartReport,
        /// How the start differs from one by power-on.
        start_note: Option<&'static str>,
    } unless verified {
        /// What flash is known to hold now, and how to put the old contents back.
        flash_state: Option<&'static str>,
        /// The vector table and the reset handler that a reset starts.
        boot_source: Option<Value>,
    }
}

/// The claim that `placed`, which is the inspector's program and is in flash, runs after a reset.
pub async fn boot(
    inspector: &mut Inspector,
    placed: &Placed,
    listen: &Listen,
    report: &mut BootReport,
) -> Result<Verdict, Failure> {
    let (part, program) = (inspector.part(), inspector.program().cloned());
    report.flash_state = Some("Flash holds the image.");
    let restart = restart::run(&mut inspector.target, placed.end()).await?;
    let handler = restart.reset_vector.map(|at| hex(at & !1));
    report.boot_source = part.boot_address().map(|table| json!({"vector_table": hex(table), "reset_handler": handler}));
    // Whatever runs now was started by the programmer's exit, unwatched, and its boot text is gone.
    if let refused @ Verdict::Failed(_) = verify::was_reset(&restart, &part) {
        return Ok(refused);
    }
    if let Some(changed) = verify::changed_before_start(&placed.image, &restart) {
        report.flash_state = Some(FLASH_CHANGED);
        return Ok(changed);
    }
    let (resets_show, started) = (restart.showed_reset_bit, restart.at);
    let (watched, runs) =
        super::watch(inspector, Origin::Reset(restart), listen, program.as_ref(), &mut report.start).await?;
    report.start_note = Some("A cold boot was not observed.");
    // Whoever else writes flash also resets the target.
    let hints_at_reset = inspector.target.ledger().since(started).is_broken();
    if runs.is_verified() && (hints_at_reset || (!resets_show && watched.lost_look.is_none())) {
        return Ok(doubt_about_flash(&mut inspector.target, placed, hints_at_reset, report).await?.unwrap_or(runs));
    }
    Ok(runs)
}

/// `None` if flash seems to hold the image still. With no hint of a reset, only a changed end of the program counts.
async fn doubt_about_flash(
    board: &mut Board,
    placed: &Placed,
    hints_at_reset: bool,
    report: &mut BootReport,
) -> Result<Option<Verdict>, Failure> {
    let end = placed.image.bytes.within(placed.end().map(|read| read.span()));
    let expected = if hints_at_reset { &placed.image.bytes } else { &end };
    match flash::compare(board, Access::Live, &placed.image, expected).await {
        Ok(Verdict::Failed(mismatch)) => {
            report.flash_state = Some(FLASH_CHANGED);
            let mismatch = mismatch.next(verify::OTHER_WRITER_STEP);
            Ok(Some(Verdict::unchecked("flash held the image, but not after the start", mismatch)))
        }
        Err(cancelled) if cancelled.kind == ErrorKind::Cancelled => Err(cancelled),
        Ok(Verdict::Unverified(_)) | Err(_) if hints_at_reset => {
            report.flash_state = Some("Flash held the image before the start.");
            Ok(Some(Verdict::unverified(
                "the target may have been reset by another writer, and flash could not be compared again",
                "Call verify_firmware.",
            )))
        }
        _ => Ok(None),
    }
}
