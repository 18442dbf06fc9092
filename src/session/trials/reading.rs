//! Experiments that only read, beside whatever program the board runs or under a reset.

use super::{Tried, is_halted, is_locked_up, lone_word, owe_resume, whole_batch};
use crate::base::{ErrorKind, Failure, Span, hex, parse_address};
use crate::cortexm::{CPUID, DEMCR, DEMCR_VC_CORERESET, DHCSR, Dhcsr, SRAM_REGION};
use crate::engine::{Entry, Finding, Op, read_protection};
use crate::session::board::after_reset;
use crate::session::ledger::{Sign, Window};
use crate::session::readout::RESET_VECTOR;
use crate::session::{Board, options, restart};

pub(super) async fn hot_plug(board: &mut Board) -> Tried {
    // The first reading clears the reset bit.
    if is_halted(lone_word(board, DHCSR).await?) {
        return Ok(Finding::Inconclusive("the core was halted at the first reading".into()));
    }
    let between = board.ledger().now();
    let dhcsr = lone_word(board, DHCSR).await?;
    Ok(if board.ledger().since(between).is_broken() {
        Finding::Inconclusive("the core was reset between two readings, perhaps by its program".into())
    } else if is_locked_up(dhcsr) {
        Finding::Inconclusive("the core is locked up, so it cannot be seen to run on".into())
    } else {
        Finding::held_if(!is_halted(dhcsr), format!("the core was {}; no reset seen", Dhcsr(dhcsr).state().name()))
    })
}

pub(super) async fn address_zero(board: &mut Board) -> Tried {
    if !board.identity.cpu.boots_from_zero() {
        return Ok(Finding::NotChecked("this core need not boot from address 0".into()));
    }
    let in_flash = lone_word(board, steady_span(board).start + RESET_VECTOR).await?;
    Ok(match board.hot_plug(&[Op::word(RESET_VECTOR)]).await?.word_at(RESET_VECTOR) {
        None => Finding::Broken("flash could be read, and address 4 could not".into()),
        Some(word) if word == in_flash => Finding::Held("it shows flash".into()),
        Some(word) => Finding::Held(format!("it shows another memory, whose reset vector is {}", hex(word))),
    })
}

pub(super) async fn option_bytes(board: &mut Board) -> Tried {
    Ok(match options::read(board).await {
        Ok(readout) => {
            let level = read_protection(&readout.fields).map(|it| format!(", and {} is {:#X}", it.name, it.value));
            Finding::Held(format!("{} fields were understood{}", readout.fields.len(), level.unwrap_or_default()))
        }
        Err(failure) if failure.kind == ErrorKind::Unsupported => {
            Finding::NotChecked("this part has no option bytes".into())
        }
        Err(failure) if failure.kind == ErrorKind::ToolFailed => Finding::Broken(failure.message),
        Err(failure) => return Err(failure),
    })
}

pub(super) async fn secure_area(board: &mut Board) -> Tried {
    let fields = options::read(board).await?.fields;
    Ok(match fields.iter().find(|field| field.name == "SFSA") {
        None => Finding::NotChecked("this part has no SFSA".into()),
        Some(start) => {
            Finding::held_if(parse_address(&start.meaning).is_some(), format!("it gave {:?}", start.meaning))
        }
    })
}

pub(super) async fn left_as_found(board: &mut Board) -> Tried {
    let before = debug_bits(board).await?;
    owe_resume(board);
    whole_batch(board, &[Op::Halt, Op::Resume]).await?;
    let after_halt = debug_bits(board).await?;
    restart::run(board, &[]).await?;
    let after_reset = debug_bits(board).await?;
    let seen = format!("they were {before:?} before, {after_halt:?} after a halt, and {after_reset:?} after a reset");
    Ok(Finding::held_if([after_halt, after_reset] == [before; 2], seen))
}

/// C_DEBUGEN and VC_CORERESET.
async fn debug_bits(board: &mut Board) -> Result<[u32; 2], Failure> {
    let is_enabled = Dhcsr(lone_word(board, DHCSR).await?).is_debug_enabled();
    Ok([is_enabled.into(), lone_word(board, DEMCR).await? & DEMCR_VC_CORERESET])
}

pub(super) async fn reset_bit(board: &mut Board) -> Tried {
    let from = board.ledger().now();
    let reply = board.run(board.batch(Entry::UnderReset, after_reset(&[Op::word(DHCSR), Op::word(CPUID)]))).await?;
    reply.word_at(DHCSR).ok_or_else(|| reply.explain("read DHCSR"))?;
    Ok(Finding::Answered(match board.ledger().has_sign(Sign::ResetBit, Window { from, to: reply.during.to }) {
        true => "yes: the first reading showed the reset".into(),
        false => "no: the connect consumed it".into(),
    }))
}

/// The start of a vector table, which gives nothing of a user's program away.
pub(super) fn steady_span(board: &Board) -> Span {
    let part = board.part();
    let in_ram = part.vector_table_addr.map(|known| known.value).filter(|&address| SRAM_REGION.contains(address));
    Span::new(part.boot_address().or(in_ram).unwrap_or(SRAM_REGION.start), 8)
}
