//! Stopping the watchdogs for a long halt that lies within one call. It is tried, and never required.

use super::Board;
use super::dbgmcu::{self, Bits};
use super::ledger::Change;
use crate::cortexm::DHCSR;
use crate::engine::Op;

/// Returns the bits that it may have set, for [`thaw`].
pub async fn freeze(board: &mut Board) -> Bits {
    let (mut ours, mut words) = (Bits::new(), Bits::new());
    let found = read(board).await;
    for &(register, bits) in board.part().watchdog_freezes() {
        let Some(&word) = found.get(&register).filter(|&word| word & bits != bits) else { continue };
        board.changed(Change::WatchdogsFrozen(register));
        dbgmcu::note_ours(&board.probe, register, bits & !word);
        ours.insert(register, bits & !word);
        words.insert(register, word | bits);
    }
    write(board, &words).await;
    ours
}

/// Bits that are not seen to be clear again stay in the result, and are left to `release_probe`.
pub async fn thaw(board: &mut Board, ours: Bits) {
    if ours.is_empty() {
        return;
    }
    let found = read(board).await;
    let words = ours.iter().filter_map(|(register, bits)| Some((*register, found.get(register)? & !bits))).collect();
    for register in write(board, &words).await {
        board.undone(Change::WatchdogsFrozen(register));
        dbgmcu::note_cleared(&board.probe, register, ours.get(&register).copied().unwrap_or(0));
    }
}

/// The freeze registers, if DBGMCU gave its ID code before and after: that of a sleeping core can read as anything.
async fn read(board: &mut Board) -> Bits {
    let part = board.part();
    let Some(id_code) = part.dbgmcu_control().map(|control| control - 4) else { return Bits::new() };
    let registers = || part.watchdog_freezes().iter().map(|&(register, _)| register);
    let ops: Vec<Op> = [id_code].into_iter().chain(registers()).chain([id_code, DHCSR]).map(Op::word).collect();
    let Ok(reply) = board.hot_plug(&ops).await else { return Bits::new() };
    let is_true = reply.words_at(id_code).iter().filter(|&word| word & 0xFFF == u32::from(part.id.0)).count() == 2;
    registers().filter(|_| is_true).filter_map(|register| Some((register, reply.word_at(register)?))).collect()
}

/// Returns the registers that read back as written.
async fn write(board: &mut Board, words: &Bits) -> Vec<u32> {
    if words.is_empty() {
        return Vec::new();
    }
    let writes = words.iter().flat_map(|(&register, &word)| [Op::WriteWord(register, word), Op::word(register)]);
    let Ok(reply) = board.hot_plug(&Vec::from_iter(writes.chain([Op::word(DHCSR)]))).await else { return Vec::new() };
    words.iter().filter(|&(&register, &word)| reply.word_at(register) == Some(word)).map(|(&at, _)| at).collect()
}
