//! Fields about where an image goes in flash, and what a write or an erase did.

use serde_json::{Value, json};

use super::{Hex, Nested, report};
use crate::base::{Span, hex};

const RANGES_SHOWN: usize = 16;

pub fn ranges(spans: &[Span]) -> Vec<Value> {
    let shown = spans.iter().take(RANGES_SHOWN).map(|span| json!({"address": hex(span.start), "bytes": span.len}));
    let rest = spans.len().checked_sub(RANGES_SHOWN).filter(|&count| count > 0);
    shown.chain(rest.map(|count| json!({"not_shown": count}))).collect()
}

report! {
    pub struct Placement {
        /// The file that was read.
        image_path: Option<String>,
        /// How many bytes it puts in flash.
        image_size_bytes: Option<usize>,
        /// Where a .bin goes.
        address: Option<Hex>,
        /// The address and length of each part of an ELF or HEX file.
        runs: Vec<Value>,
        /// The spaces between those parts.
        gaps: Vec<Value>,
        /// What is done about them.
        gaps_note: Option<&'static str>,
        /// The banks of a flash that is not one range.
        flash_banks: Vec<Value>,
        /// Where the address of flash is from, unless it was measured.
        flash_base_provenance: Option<&'static str>,
        /// The file uses a second view of flash.
        alias_note: Option<String>,
        /// This .bin will not run from where it goes.
        vector_warning: Option<String>,
    } unless verified {
        /// The bounds that the file's addresses were held to.
        flash_range_checked: Option<Value>,
    }
}

report! {
    pub struct FlashChange {
        /// The sectors that the programmer said it erased.
        programmer_erase: Option<String>,
        /// How much of the image was in flash already, and was not written.
        unchanged_bytes: usize,
        /// Nothing had to be written, or data that an erase took by mistake was written again.
        write_note: Option<&'static str>,
        /// Data beside the image that is gone.
        erased_beyond_image: Nested<LostNeighbours>,
        /// Data that an earlier, interrupted write had erased, and that is now back.
        neighbours_recovered: Vec<Value>,
        /// Files of such data that was not put back, as this chip is not known to be the one that lost it.
        neighbours_withheld: Vec<String>,
        /// How to put it back.
        neighbours_note: Option<&'static str>,
        /// Flash that the backup lacks, as it cannot be read.
        unreadable: Vec<Value>,
        /// The part of that which was erased.
        unreadable_given_up: Vec<Value>,
        /// A complaint of the programmer's that the read-back did not bear out.
        errors: Vec<String>,
    } unless verified {
        /// What flash is known to hold now, and how to put the old contents back.
        flash_state: Option<String>,
        /// The end of what the programmer printed.
        programmer_output: String,
    }
}

report! {
    pub struct LostNeighbours {
        /// How much was lost.
        bytes: u32,
        /// The first address that was lost.
        from: Option<Hex>,
        /// The last.
        to: Option<Hex>,
        /// How far flash was checked.
        checked_to: Option<Hex>,
        /// Each range that was lost.
        ranges: Vec<Value>,
        /// Where it can be found, or that it was not checked.
        note: Option<&'static str>,
    }
}
