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

async fn read(board: &mut Board) -> Bits {
    let registers: Vec<u32> = board.part().watchdog_freezes().iter().map(|&(register, _)| register).collect();
    dbgmcu::true_words(&mut board.probe, &registers).await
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
