//! Finding the program that a bootloader has started.

use super::Inspector;
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::SRAM_REGION;
use crate::program::image::Image;
use crate::session::Look;

/// An application starts at a sector or after a header, which are aligned to one of these powers of two.
const ALIGNMENTS: std::ops::RangeInclusive<u32> = 9..=19;
/// Where an F3, F4 or G4 has its CCM, which may hold a stack.
const CCM: Span = Span::new(0x1000_0000, 0x1_0001);

/// The vector table of the program, other than `loader`, in which the core is at `pc`.
pub async fn table_of_program_at(
    inspector: &mut Inspector,
    pc: u32,
    look: &Look,
    loader: &Image,
) -> Result<Option<u32>, Failure> {
    let part = inspector.part();
    let is_flash = part.fold(pc) >> 24 == part.flash_origin() >> 24;
    // A program that takes no interrupt need not move VTOR.
    let below = ALIGNMENTS.map(|bits| pc >> bits << bits).filter(|_| is_flash);
    let mut tables: Vec<u32> = std::iter::once(look.vtor).filter(|&vtor| vtor != 0).chain(below).collect();
    tables.retain(|&table| !loader.has_code_at(table) && table >> 24 == pc >> 24);
    tables.dedup();
    if tables.is_empty() || part.is_boot_rom(pc) {
        return Ok(None);
    }
    let readout = match inspector.read(&tables.iter().map(|&table| Span::new(table, 8)).collect::<Vec<_>>()).await {
        Err(failure) if failure.kind == ErrorKind::ReadFailed => return Ok(None),
        outcome => outcome?,
    };
    Ok(tables.into_iter().find(|&table| {
        readout.word(table).zip(readout.word(table + 4)).is_some_and(|(sp, reset)| {
            let has_stack = sp % 4 == 0 && (SRAM_REGION.contains(sp) || CCM.contains(sp));
            has_stack && reset & 1 == 1 && reset > table && reset >> 24 == table >> 24
        })
    }))
}
