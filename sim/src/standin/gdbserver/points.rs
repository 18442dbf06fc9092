//! Breakpoints and watchpoints, set through the target's own registers. Like ST's server, this
//! accepts some that can never fire.

use std::collections::BTreeMap;

use crate::link::{Link, Refusal};
use crate::model::Model;

const FP_CTRL: u32 = 0xE000_2000;
const FP_COMP0: u32 = 0xE000_2008;
const DWT_COMP0: u32 = 0xE000_1020;
const BKPT: [u8; 2] = [0x00, 0xBE];

/// The type digit of a `Z` packet, and the address.
type Point = (u32, u32);

pub struct Points {
    first_revision: bool,
    replaced_code: BTreeMap<u32, Vec<u8>>,
    breakpoints: Vec<Option<Point>>,
    watchpoints: Vec<Option<Point>>,
}

impl Points {
    pub fn new(model: &Model) -> Points {
        Points {
            first_revision: model.core.fp_ctrl >> 28 == 0,
            replaced_code: BTreeMap::new(),
            breakpoints: vec![None; model.breakpoints() as usize],
            watchpoints: vec![None; model.core.watchpoints as usize],
        }
    }

    pub fn insert(&mut self, link: &mut Link, point: Point, len: u32) -> Result<(), Refusal> {
        let (kind, address) = point;
        match kind {
            0 => {
                let code = link.read(address, BKPT.len())?;
                self.replaced_code.entry(address).or_insert(code);
                link.write(address, &BKPT)
            }
            1 => {
                let slot = swap(&mut self.breakpoints, None, Some(point))?;
                let halfword = if address & 2 == 0 { 1 << 30 } else { 1 << 31 };
                let comparator = if self.first_revision { address & 0x1FFF_FFFC | halfword } else { address };
                link.write_word(FP_CTRL, 3)?;
                link.write_word(FP_COMP0 + 4 * slot, comparator | 1)
            }
            _ => {
                let base = DWT_COMP0 + 16 * swap(&mut self.watchpoints, None, Some(point))?;
                let function = match kind {
                    2 => 6,
                    3 => 5,
                    _ => 7,
                };
                link.write_word(base, address)?;
                link.write_word(base + 4, if matches!(len, 2 | 4) { len.ilog2() } else { 0 })?;
                link.write_word(base + 8, function)
            }
        }
    }

    pub fn remove(&mut self, link: &mut Link, point: Point) -> Result<(), Refusal> {
        match point {
            (0, address) => link.write(address, &self.replaced_code.remove(&address).ok_or(Refusal::Failed)?),
            (1, _) => link.write_word(FP_COMP0 + 4 * swap(&mut self.breakpoints, Some(point), None)?, 0),
            _ => link.write_word(DWT_COMP0 + 16 * swap(&mut self.watchpoints, Some(point), None)? + 8, 0),
        }
    }
}

/// Puts `new` in the first comparator that holds `old`, and returns its number.
fn swap(slots: &mut [Option<Point>], old: Option<Point>, new: Option<Point>) -> Result<u32, Refusal> {
    let index = slots.iter().position(|&slot| slot == old).ok_or(Refusal::Failed)?;
    slots[index] = new;
    Ok(index as u32)
}
