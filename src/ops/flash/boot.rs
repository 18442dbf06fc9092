//! Whether a file is a program, and where in it the program lies.

use super::Placed;
use crate::base::{Advice, ErrorKind, Failure, Span, hex};
use crate::devicedb::Part;
use crate::program::image::Image;

/// The first bytes of an image that ST's signing tool has put its header on.
pub const SIGNED_HEADER: &[u8] = b"STM2";
/// The stack pointer and the reset vector.
const TABLE_LEN: u32 = 8;
/// The least alignment of a second vector table, and the least gap that sets data apart from a program.
const APART: u32 = 256;

/// Refuses an image that would leave the part with nothing to boot.
pub fn check(placed: &Placed) -> Result<(), Failure> {
    let Placed { image, region, .. } = placed;
    let part = &region.part;
    let table = Span::new(part.boot_address().unwrap_or(part.flash_origin()), TABLE_LEN);
    let Some(span) = image.bytes.spans().find(|span| region.folded(*span).overlaps(table)) else { return Ok(()) };
    if part.fold(span.start) == table.start && starts_program(image, part, span.start) {
        return Ok(());
    }
    let opening = image.bytes.get(Span::new(span.start, span.len.min(40))).unwrap_or_default();
    let (problem, step) = match entry(image, span.start) {
        _ if opening.starts_with(b"version https://git-lfs") => {
            ("it is a Git LFS pointer".into(), "Run `git lfs pull` to get the file itself.")
        }
        _ if is_text(opening) => (
            format!("it starts with the text {:?}", String::from_utf8_lossy(opening)),
            "Download or build the file again.",
        ),
        Some(entry) if region.ranges().iter().any(|flash| flash.contains(part.fold(entry))) => (
            format!("its reset vector {} lies outside it: it is linked for another address, or cut short", hex(entry)),
            "Give the `address` that it is meant for, or flash a HEX file of the same image.",
        ),
        _ => ("it does not start with a vector table".into(), "Check the file, and the address that it is meant for."),
    };
    let message = format!("this file would not boot from {}, as {problem}; nothing was erased", hex(table.start));
    Err(Failure::new(ErrorKind::ImageMisplaced, message).next(Advice::new(step).and(Advice::to_add(
        "not_a_program",
        "To write it there all the same, give not_a_program: true.",
        "",
    ))))
}

/// The first program in the image, without the data or further programs that lie apart from it.
pub fn program_span(placed: &Placed) -> Option<Span> {
    let Placed { image, region, .. } = placed;
    let part = &region.part;
    let first = image.bytes.spans().next()?.start;
    let table = || image.vector_table(|address| part.fold(address)).map(|table| table.address);
    let start = Some(first).filter(|&first| starts_program(image, part, first)).or_else(table)?;
    let mut groups = Span::merge(image.bytes.used_units(part.blank(), 4), APART).into_iter();
    let group = groups.find(|group| group.contains(start))?;
    let is_table = |at: &u32| *at > start && entry(image, *at).is_some_and(|to| to > *at && group.contains(to));
    let next = (group.aligned(APART).start..=group.last()).step_by(APART as usize).find(is_table);
    Some(Span::between(start, next.map_or(group.end(), u64::from)))
}

fn starts_program(image: &Image, part: &Part, address: u32) -> bool {
    let opening = image.bytes.get(Span::new(address, TABLE_LEN)).unwrap_or_default();
    if part.boot_pins.is_some() {
        // The boot ROM copies it to RAM, so its vectors point there.
        let runs_on_n6 = |entry: u32| matches!(entry >> 24, 0x24 | 0x34 | 0x70);
        return !is_text(opening)
            && (opening.starts_with(SIGNED_HEADER) || entry(image, address).is_some_and(runs_on_n6));
    }
    // Most parts also show the flash that they boot from at address 0.
    let views = |entry: u32| [entry, part.fold(entry), entry.saturating_add(part.flash_origin())];
    let is_code = |at: &u32| image.has_code_at(*at) && !Span::new(address, TABLE_LEN).contains(*at);
    !is_text(opening) && entry(image, address).is_some_and(|entry| views(entry).iter().any(is_code))
}

/// Where a reset would start, if the words at `address` are a stack top in some RAM and a Thumb address.
pub fn entry(image: &Image, address: u32) -> Option<u32> {
    let (stack, reset) = (image.bytes.word(address)?, image.bytes.word(address.checked_add(4)?)?);
    // ITCM, CCM, SRAM with DTCM, and external RAM. Some of ST's linker scripts give the last byte, so it may be odd.
    let is_ram = matches!(
        stack,
        0x100..=0x4_0000 | 0x1000_0001..=0x1004_0000 | 0x2000_0001..=0x4000_0000 | 0x6000_0001..=0xE000_0000
    );
    (is_ram && reset & 1 == 1 && reset != u32::MAX).then_some(reset & !1)
}

fn is_text(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r'))
}
