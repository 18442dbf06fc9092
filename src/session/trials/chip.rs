//! Experiments on what the table of families says of this chip.

use super::{Tried, lone_word, whole_batch};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::cortexm::CPUID;
use crate::devicedb::ASLEEP_WORD;
use crate::engine::{Entry, Finding, Op};
use crate::session::board::after_reset;
use crate::session::dbgmcu::{self, Bits};
use crate::session::ledger::{Causes, Change};
use crate::session::{Board, flash_io};

fn not_in_table(what: &str) -> Tried {
    Ok(Finding::NotChecked(format!("our table does not have {what} of this part")))
}

/// From where the core boots, if the chip gave its size.
pub(super) fn flash(board: &Board) -> Option<Span> {
    let (part, kib) = (board.part(), board.identity.connection.measured_flash()?);
    part.boot_address().filter(|_| part.external_loader.is_none()).map(|start| Span::new(start, kib << 10))
}

pub(super) fn flash_size(board: &Board) -> Finding {
    match (board.identity.impossible_flash, board.identity.connection.measured_flash()) {
        _ if board.part().external_loader.is_some() => Finding::NotChecked("this part's flash is external".into()),
        (Some(kib), _) => Finding::Broken(format!("it gave {kib} KiB, which no part with this ID has")),
        (None, Some(kib)) => Finding::Held(format!("it gave {kib} KiB")),
        (None, None) => Finding::Inconclusive("the chip gave no size beside its running program".into()),
    }
}

pub(super) async fn dbgmcu(board: &mut Board) -> Tried {
    let part = board.part();
    let Some(id_code) = part.dbgmcu_control().map(|control| control - 4) else { return not_in_table("DBGMCU") };
    let reply = board.hot_plug(&[Op::word(id_code)]).await?;
    let Some(word) = reply.word_at(id_code) else { return Ok(Finding::Broken(reply.explain("read DBGMCU").message)) };
    let seen = format!("the ID code at {} read as {}", hex(id_code), hex(word));
    Ok(match word {
        0 | ASLEEP_WORD => Finding::Inconclusive(format!("{seen}, as it can while the core sleeps")),
        _ => Finding::held_if(word & 0xFFF == u32::from(part.id.0), seen),
    })
}

/// Flags pile up, and clearing them would take them from the firmware. So an older reset can pass for ours.
pub(super) async fn reset_flags(board: &mut Board) -> Tried {
    let Some(flags) = board.part().reset_flags() else { return not_in_table("the reset flags") };
    let ops = after_reset(&[Op::word(flags.register), Op::word(CPUID)]);
    let reply = board.run(board.batch(Entry::UnderReset, ops)).await?;
    let word = reply.word_at(flags.register).ok_or_else(|| reply.explain("read the reset flags"))?;
    let names = Causes::of(flags, word).names();
    let seen = format!("{} read as {} after a reset: [{}]", hex(flags.register), hex(word), names.join(", "));
    Ok(Finding::held_if(!names.is_empty(), seen))
}

pub(super) async fn unique_id(board: &mut Board) -> Tried {
    let Some(place) = board.part().unique_id() else { return not_in_table("the unique ID") };
    flash_io::layout_registers(board, &[]).await?;
    Ok(match flash_io::unique_id(board) {
        Some(_) => Finding::Held(format!("{place} gave words that differ from one another")),
        None => Finding::Broken(format!("{place} could not be read, or gave one word throughout")),
    })
}

pub(super) async fn sectors(board: &mut Board) -> Tried {
    let sectors = match flash_io::sectors(board).await {
        Err(failure) if failure.kind == ErrorKind::Unsupported => return Ok(Finding::NotChecked(failure.message)),
        outcome => outcome?,
    };
    let (part, size) = (board.part(), sectors.iter().map(|sector| sector.len).sum::<u32>());
    let seen = format!("{} sectors in {}", sectors.len(), Span::list(&Span::merge(sectors.iter().copied(), 0)));
    let Some(kib) = board.identity.connection.measured_flash() else {
        return Ok(Finding::Inconclusive(format!("{seen}, and the chip gave no size to hold them against")));
    };
    let layouts = part.flash_layouts(Some(kib << 10));
    let is_known = !part.geometry.is_measured || layouts.iter().any(|known| known.sectors().eq(sectors.clone()));
    let starts_right = sectors.first().is_some_and(|first| first.start == part.flash_origin());
    Ok(Finding::held_if(size == kib << 10 && starts_right && is_known, format!("{seen}, for {kib} KiB")))
}

/// All in one batch, as a connect may set these bits.
pub(super) async fn dbgmcu_write(board: &mut Board) -> Tried {
    let Some(&(register, bits)) = board.part().watchdog_freezes().first() else {
        return not_in_table("the watchdogs' bits");
    };
    let before = lone_word(board, register).await?;
    board.changed(Change::WatchdogsFrozen(register));
    let ops = [before ^ bits, before].map(|word| [Op::WriteWord(register, word), Op::word(register)]).concat();
    let read = board.hot_plug(&ops).await?.words_at(register);
    if lone_word(board, register).await? == before {
        board.undone(Change::WatchdogsFrozen(register));
    }
    let is_taken = read == [before ^ bits, before];
    let seen =
        format!("bits {} of {} {}", hex(bits), hex(register), if is_taken { "changed" } else { "did not change" });
    Ok(match is_taken || board.identity.cpu.is_mainline() {
        true => Finding::held_if(is_taken, seen),
        false => Finding::Inconclusive(format!("{seen}; on this core DBGMCU may need a clock from the firmware")),
    })
}

/// Only the bits that a connect is expected to set are cleared for it, as the others can keep the debug port alive.
pub(super) async fn connect_bits(board: &mut Board) -> Tried {
    let masks = dbgmcu::programmers_masks(&board.part());
    let writes = |words: &Bits| Vec::from_iter(words.iter().map(|(&at, &word)| Op::WriteWord(at, word)));
    let (found, _) = words_of(board, &masks).await?;
    let cleared: Bits = found.iter().map(|(&at, &word)| (at, word & !masks[&at])).collect();
    whole_batch(board, &writes(&cleared)).await?;
    let after = words_of(board, &masks).await;
    whole_batch(board, &writes(&found)).await?;
    let (after, is_said) = after?;
    let changes: Vec<(u32, u32)> = after.iter().map(|(&at, &word)| (at, word ^ cleared[&at])).collect();
    let is_as_assumed = changes.iter().all(|(at, bits)| *bits == 0 || is_said && bits & !masks[at] == 0);
    let listed: Vec<String> = changes.iter().map(|&(at, bits)| format!("{} of {}", hex(bits), hex(at))).collect();
    let said = if is_said { "said so" } else { "said nothing" };
    Ok(Finding::held_if(is_as_assumed, format!("a connect changed bits {}, and {said}", listed.join(" and "))))
}

/// Each of these registers, and whether the connect said that it has set bits of DBGMCU.
async fn words_of(board: &mut Board, registers: &Bits) -> Result<(Bits, bool), Failure> {
    let reply = whole_batch(board, &Vec::from_iter(registers.keys().copied().map(Op::word))).await?;
    let words = registers.keys().map(|&at| Some((at, reply.word_at(at)?))).collect::<Option<Bits>>();
    Ok((words.ok_or_else(|| reply.explain("read DBGMCU"))?, reply.connection.enables_low_power_debug))
}
