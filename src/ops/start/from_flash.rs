//! Starting the image that a call has written to flash.

use serde_json::{Value, json};

use crate::base::{ErrorKind, Failure, Span, hex};
use crate::effects::{self, ClearedRead};
use crate::ops::flash::{self, Placed};
use crate::ops::inspect::Inspector;
use crate::program::image::{Run, Sparse};
use crate::reports::{StartReport, report};
use crate::session::watch::Origin;
use crate::session::{Access, Board, restart};
use crate::streams::Listen;
use crate::verify::{self, Verdict};

const FLASH_CHANGED: &str = "Flash has changed since it held the image.";
/// Parts of a program that are this close are read as one.
const READ_GAP: u32 = 1024;
/// An engine takes one long read in a batch, and few commands.
const SECOND_READ_LIMIT: u32 = 32 << 10;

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
    // Our reset hides that of anyone who has written flash since the read-back, so it is all compared again.
    let compared = placed.image.program_bytes();
    let restart = restart::run(&mut inspector.target, &reads_at_reset(&compared)).await?;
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
    let unread = compared.without(&Span::merge(restart.flash.iter().map(Run::span), 0));
    let (resets_show, started) = (restart.showed_reset_bit, restart.at);
    let (watched, runs) =
        super::watch(inspector, Origin::Reset(restart), listen, program.as_ref(), &mut report.start).await?;
    report.start_note = Some("A cold boot was not observed.");
    // Whoever else writes flash also resets the target.
    let hints_at_reset = inspector.target.ledger().since(started).is_broken();
    let expected = match () {
        () if hints_at_reset => &placed.image.bytes,
        () if !resets_show && watched.lost_look.is_none() => &compared,
        () => &unread,
    };
    if !runs.is_verified() || expected.is_empty() {
        return Ok(runs);
    }
    let is_needed = hints_at_reset || !unread.is_empty();
    Ok(doubt_about_flash(&mut inspector.target, placed, expected, is_needed, report).await?.unwrap_or(runs))
}

/// As much of `program` as fits in the batch of a reset: its longest part and, say, a vector table that lies apart.
fn reads_at_reset(program: &Sparse) -> Vec<ClearedRead> {
    let mut spans = Span::merge(program.spans().map(|span| span.aligned(4)), READ_GAP);
    spans.sort_by_key(|span| span.len);
    let longest = spans.pop();
    let second = spans.into_iter().rfind(|span| span.len <= SECOND_READ_LIMIT);
    longest.into_iter().chain(second).filter_map(|span| effects::clear(span).ok()).collect()
}

/// `None` if flash still holds `expected`, or if that cannot be seen and no comparison `is_needed`.
async fn doubt_about_flash(
    board: &mut Board,
    placed: &Placed,
    expected: &Sparse,
    is_needed: bool,
    report: &mut BootReport,
) -> Result<Option<Verdict>, Failure> {
    match flash::compare(board, Access::Live, &placed.image, expected).await {
        Ok(Verdict::Failed(mismatch)) => {
            report.flash_state = Some(FLASH_CHANGED);
            let mismatch = mismatch.next(verify::OTHER_WRITER_STEP);
            Ok(Some(Verdict::unchecked("flash held the image, but not after the start", mismatch)))
        }
        Err(cancelled) if cancelled.kind == ErrorKind::Cancelled => Err(cancelled),
        Ok(Verdict::Unverified(_)) | Err(_) if is_needed => {
            report.flash_state = Some("Flash held the image before the start.");
            Ok(Some(Verdict::unverified(
                "another program may have written flash since the read-back, and it could not be compared again",
                "Call verify_firmware.",
            )))
        }
        _ => Ok(None),
    }
}
