//! Divides Thumb code into instructions and data. GDB would decode a literal pool as instructions.

use std::collections::BTreeSet;

use crate::base::{Span, word_of};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PieceKind {
    Instruction,
    /// One, two or four bytes with this value.
    Data(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    pub span: Span,
    pub kind: PieceKind,
}

/// `bytes` lie at `start`. With no `marks`, data is what an earlier instruction loads by the PC.
pub fn pieces<'a>(start: u32, bytes: &'a [u8], marks: &'a [(u32, bool)]) -> impl Iterator<Item = Piece> + 'a {
    let (mut offset, mut literals) = (0, BTreeSet::new());
    std::iter::from_fn(move || {
        let address = start.checked_add(u32::try_from(offset).ok()?)?;
        let rest = bytes.get(offset..).filter(|rest| !rest.is_empty())?;
        let (passed, ahead) = marks.split_at(marks.partition_point(|(mark, _)| *mark <= address));
        let room = ahead.first().map_or(rest.len(), |(next, _)| rest.len().min((next - address) as usize));
        let value = |len: usize| word_of(&rest[..len.min(room)]);

        let is_data = passed.last().map_or_else(|| literals.contains(&address), |(_, is_data)| *is_data);
        let width = if value(2) >> 11 >= 0b11101 { 4 } else { 2 };
        let (len, kind) = if is_data || width > room || address % 2 == 1 {
            let fits = |len: &usize| *len <= room && (address as usize).is_multiple_of(*len);
            let len = [4, 2].into_iter().find(fits).unwrap_or(1);
            (len, PieceKind::Data(value(len)))
        } else {
            literals.extend(loaded_words(address, value(2), value(4) >> 16));
            (width, PieceKind::Instruction)
        };
        offset += len;
        Some(Piece { span: Span::new(address, len as u32), kind })
    })
}

/// The words ahead that LDR, LDR.W or VLDR (literal) reads (Armv7-M ARM, chapter A7).
fn loaded_words(address: u32, first: u32, second: u32) -> impl Iterator<Item = u32> {
    let (offset, words) = match first {
        _ if first >> 11 == 0b01001 => (4 * (first & 0xFF), 1),
        0xF8DF => (second & 0xFFF, 1),
        0xED9F | 0xEDDF if second >> 9 & 7 == 0b101 => (4 * (second & 0xFF), 1 + (second >> 8 & 1)),
        _ => (0, 0),
    };
    (0..words).map(move |word| (address & !3).wrapping_add(4 + offset + 4 * word))
}
