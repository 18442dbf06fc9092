//! Unwinding by `.ARM.exidx`, the table that C++ exceptions use (Arm's EHABI, sections 6, 7 and 10).

use object::{Object, ObjectSection};

use super::registers::{LR, PC, SP};
use super::unwind::UNREAD;
use super::{Memory, Registers, Unwinder};
use crate::base::{Span, word_of};
use crate::program::code::Function;
use crate::program::image::Elf;
use crate::program::thumb;

const CANNOT_UNWIND: u32 = 1;
const COMPACT: u32 = 1 << 31;

/// What undoes a prologue, from its end to its start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Undo {
    Add(i32),
    Pop(usize),
    SpFrom(usize),
}

impl Unwinder<'_> {
    /// `None` if the table has nothing for `at`, which is odd in a frame that is making a call.
    pub(super) fn by_exception_table(
        &self,
        function: &Function,
        at: u32,
        now: &Registers,
        memory: &Memory,
    ) -> Option<Result<Registers, &'static str>> {
        let steps = decode(&opcodes(self.elf.as_ref()?, at)?)?;
        // The table is made for calls. Anywhere else the prologue may be half done, or half undone.
        let caller = match at & 1 {
            1 => at_call(&steps, now, memory),
            _ => {
                let pushed = thumb::pushed_at(function.span, at, &|span| self.code(span).map(<[u8]>::to_vec))?;
                with_pushed(&steps, pushed, now, memory)
            }
        };
        Some(caller.ok_or(UNREAD))
    }
}

fn at_call(steps: &[Undo], now: &Registers, memory: &Memory) -> Option<Registers> {
    let (mut caller, mut sp) = (*now, now.sp()?);
    for &step in steps {
        sp = match step {
            Undo::Add(bytes) => sp.wrapping_add_signed(bytes),
            Undo::SpFrom(number) => caller.core[number]?,
            Undo::Pop(SP) => memory.word(sp)?,
            Undo::Pop(number) => {
                caller.core[if number == PC { LR } else { number }] = memory.word(sp);
                sp.wrapping_add(4)
            }
        };
    }
    caller.core[SP] = Some(sp);
    Some(caller)
}

/// A register whose place lies below the stack pointer has not been saved yet, or is back already.
fn with_pushed(steps: &[Undo], pushed: u32, now: &Registers, memory: &Memory) -> Option<Registers> {
    let (mut caller, entry_sp, mut depth) = (*now, now.sp()?.wrapping_add(pushed), 0_u32);
    for &step in steps.iter().rev() {
        match step {
            Undo::Add(bytes) => depth = depth.wrapping_add_signed(bytes),
            Undo::Pop(number) => {
                depth = depth.wrapping_add(4);
                if depth <= pushed {
                    caller.core[if number == PC { LR } else { number }] = memory.word(entry_sp.wrapping_sub(depth));
                }
            }
            Undo::SpFrom(_) => break,
        }
    }
    caller.core[SP] = Some(entry_sp);
    Some(caller)
}

/// An offset of 31 bits from the word's own address.
fn target(address: u32, word: u32) -> u32 {
    address.wrapping_add_signed((word << 1).cast_signed() >> 1)
}

/// The linker merges equal neighbours, so an entry holds until the next begins.
fn opcodes(elf: &Elf<'_>, at: u32) -> Option<Vec<u8>> {
    let is_index = |section: &object::read::elf::ElfSection32<'_, '_, object::LittleEndian>| {
        section.elf_section_header().sh_type.get(object::LittleEndian) == object::elf::SHT_ARM_EXIDX
    };
    let entries = elf.sections().filter(is_index).flat_map(|section| {
        let (start, data) = (section.address() as u32, section.data().unwrap_or_default());
        (0..).zip(data.as_chunks::<8>().0).map(move |(index, entry): (u32, _)| {
            let address = start.wrapping_add(index.wrapping_mul(8));
            (target(address, word_of(&entry[..4])) & !1, address.wrapping_add(4), word_of(&entry[4..]))
        })
    });
    let (_, mut address, mut first) = entries.filter(|&(start, ..)| start <= at).max_by_key(|&(start, ..)| start)?;
    let word = |address: u32| {
        let Span { start, len } = Span::word(address);
        let mut loaded = elf.sections().filter(|section| section.address() != 0);
        loaded.find_map(|section| section.data_range(start.into(), len.into()).ok()?).map(word_of)
    };
    if first == CANNOT_UNWIND {
        return None;
    } else if first & COMPACT == 0 {
        address = target(address, first);
        first = word(address)?;
    }
    let (skipped, more) = match first >> 24 {
        0x80 => (1, 0),
        0x81 | 0x82 => (2, first >> 16 & 0xFF),
        0x83.. => return None,
        // After the address of a personality routine, GCC and Clang write the same opcodes.
        _ => {
            address = address.wrapping_add(4);
            first = word(address)?;
            (1, first >> 24)
        }
    };
    let mut opcodes = first.to_be_bytes()[skipped..].to_vec();
    for index in 1..=more {
        opcodes.extend(word(address.wrapping_add(4 * index))?.to_be_bytes());
    }
    Some(opcodes)
}

/// `None` for a refusal to unwind, and for an opcode that no Cortex-M code has.
fn decode(opcodes: &[u8]) -> Option<Vec<Undo>> {
    let (mut bytes, mut steps) = (opcodes.iter().map(|&byte| i32::from(byte)), Vec::new());
    let pops = |mask: i32| (0..16).filter(move |number| mask >> number & 1 == 1).map(Undo::Pop);
    while let Some(opcode) = bytes.next() {
        match opcode {
            0x00..=0x3F => steps.push(Undo::Add(4 * opcode + 4)),
            0x40..=0x7F => steps.push(Undo::Add(-4 * (opcode & 0x3F) - 4)),
            0x80..=0x8F => steps.extend(pops(Some((opcode & 0xF) << 12 | bytes.next()? << 4).filter(|&it| it != 0)?)),
            0x90..=0x9C | 0x9E => steps.push(Undo::SpFrom(opcode as usize & 0xF)),
            0xA0..=0xAF => steps.extend(pops(((2 << (opcode & 7)) - 1) << 4 | (opcode & 8) << 11)),
            0xB0 => break,
            0xB1 => steps.extend(pops(bytes.next().filter(|mask| (1..16).contains(mask))?)),
            0xB2 => {
                // A ULEB128, of which three bytes exceed any stack.
                let (mut words, mut shifts) = (0, [0, 7, 14].into_iter());
                loop {
                    let byte = bytes.next()?;
                    words |= (byte & 0x7F) << shifts.next()?;
                    if byte < 0x80 {
                        break;
                    }
                }
                steps.push(Undo::Add(0x204 + 4 * words));
            }
            // The FPU's registers, and the code that authenticates a return address.
            0xB3 => steps.push(Undo::Add(8 * (bytes.next()? & 0xF) + 12)),
            0xB4 => steps.push(Undo::Add(4)),
            0xB5 => {}
            0xB8..=0xBF => steps.push(Undo::Add(8 * (opcode & 7) + 12)),
            0xC8 | 0xC9 => steps.push(Undo::Add(8 * (bytes.next()? & 0xF) + 8)),
            0xD0..=0xD7 => steps.push(Undo::Add(8 * (opcode & 7) + 8)),
            _ => return None,
        }
    }
    Some(steps)
}
