//! A short cut past rsemu for the plainest 16-bit instructions, of which a debugger's checksum loop runs millions.
//!
//! Nothing here stores or touches a peripheral. Any other instruction ends the sprint, and is left to rsemu.

use rsemu::cpu::arm::v7m::isa::Cond;

use super::bus::Bus;

const N: u32 = 1 << 31;
const Z: u32 = 1 << 30;
const C: u32 = 1 << 29;
const V: u32 = 1 << 28;
/// How much code around the PC is fetched beforehand.
const WINDOW: usize = 256;

pub struct Sprinter {
    pub r: [u32; 16],
    pub xpsr: u32,
}

impl Sprinter {
    /// Returns how many instructions were run.
    pub fn run(&mut self, bus: &mut Bus, limit: u32) -> u32 {
        let mut code = [0; WINDOW];
        let starts = [self.r[15].wrapping_sub(WINDOW as u32 / 2), self.r[15] & !(WINDOW as u32 - 1)];
        let Some(start) = starts.into_iter().find(|&start| bus.fetch(start, &mut code).is_some()) else { return 0 };
        for done in 0..limit {
            let at = self.r[15].wrapping_sub(start) as usize;
            let Some(&[low, high]) = code.get(at..at + 2) else { return done };
            let Some(next) = self.execute(u16::from_le_bytes([low, high]).into(), bus) else { return done };
            self.r[15] = next;
        }
        limit
    }

    /// Returns the next PC. With `None`, nothing has changed.
    #[inline(always)]
    fn execute(&mut self, op: u32, bus: &mut Bus) -> Option<u32> {
        let pc = self.r[15];
        let [d, n, m, high] = [0, 3, 6, 8].map(|shift| (op >> shift & 7) as usize);
        let (imm5, imm8, source) = (op >> 6 & 0x1F, op & 0xFF, self.r[n]);
        let branch = |halfwords: i32| Some(pc.wrapping_add(4).wrapping_add_signed(2 * halfwords));
        match op >> 11 {
            0b00000 if imm5 == 0 => self.r[d] = self.logical(source),
            0b00000 => self.r[d] = self.shifted(source << imm5, source >> (32 - imm5)),
            0b00001 if imm5 != 0 => self.r[d] = self.shifted(source >> imm5, source >> (imm5 - 1)),
            0b00011 => {
                let operand = if op & 0x400 == 0 { self.r[m] } else { m as u32 };
                self.r[d] = self.sum(source, operand, op & 0x200 != 0);
            }
            0b00100 => self.r[high] = self.logical(imm8),
            0b00101 => drop(self.sum(self.r[high], imm8, true)),
            0b00110 | 0b00111 => self.r[high] = self.sum(self.r[high], imm8, op & 0x800 != 0),
            0b01000 => match imm5 {
                0b0000 => self.r[d] = self.logical(self.r[d] & source),
                0b0001 => self.r[d] = self.logical(self.r[d] ^ source),
                0b1010 => drop(self.sum(self.r[d], source, true)),
                0b1100 => self.r[d] = self.logical(self.r[d] | source),
                _ => return None,
            },
            0b01011 if op >> 9 & 3 == 2 => self.r[d] = load::<1>(bus, source.wrapping_add(self.r[m]))?,
            0b01101 => self.r[d] = load::<4>(bus, source.wrapping_add(4 * imm5))?,
            0b01111 => self.r[d] = load::<1>(bus, source.wrapping_add(imm5))?,
            0b11010 | 0b11011 if op >> 8 & 0xF < 14 => {
                if Cond((op >> 8 & 0xF) as u8).passes(self.xpsr) {
                    return branch((imm8 as i8).into());
                }
            }
            0b11100 => return branch((op << 21) as i32 >> 21),
            _ => return None,
        }
        Some(pc.wrapping_add(2))
    }

    fn logical(&mut self, result: u32) -> u32 {
        self.xpsr = self.xpsr & !(N | Z) | result & N | (u32::from(result == 0) * Z);
        result
    }

    /// The carry is the lowest bit of `carry`.
    fn shifted(&mut self, result: u32, carry: u32) -> u32 {
        self.xpsr = self.xpsr & !C | ((carry & 1) * C);
        self.logical(result)
    }

    fn sum(&mut self, first: u32, second: u32, subtracts: bool) -> u32 {
        let second = if subtracts { !second } else { second };
        let wide = u64::from(first) + u64::from(second) + u64::from(subtracts);
        let overflow = ((first ^ wide as u32) & (second ^ wide as u32)) >> 31;
        self.xpsr = self.xpsr & !V | (overflow * V);
        self.shifted(wide as u32, (wide >> 32) as u32)
    }
}

fn load<const LEN: usize>(bus: &mut Bus, address: u32) -> Option<u32> {
    let mut word = [0; 4];
    address.is_multiple_of(LEN as u32).then(|| bus.fetch(address, &mut word[..LEN]))??;
    Some(u32::from_le_bytes(word))
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;
    use crate::board::cpu::{Cpu, Opcode};
    use crate::lock;
    use crate::model::Model;

    #[test]
    fn every_instruction_that_it_takes_does_what_rsemu_does() {
        const PC: u32 = 0x2000_1000;
        let model = Model::named("f407").unwrap();
        let bus = Arc::new(Mutex::new(Bus::new(model, "")));
        let mut random = fastrand::Rng::with_seed(1);
        random.fill(lock(&bus).ram(0x2000_0000, 0x2000).unwrap());
        let mut cpu = Cpu::new(model.core.config, bus.clone()).unwrap();
        cpu.reset();
        for op in 0..=u16::MAX {
            let mut core = cpu.registers();
            let values = [0, 1, 8, 0x7FFF_FFFF, 0x8000_0000, u32::MAX, 0x2000_0100, random.u32(..)];
            core.r[..8].fill_with(|| values[random.usize(..values.len())]);
            (core.r[15], core.xpsr) = (PC, random.u32(..16) << 28 | 1 << 24);
            lock(&bus).write(PC, &op.to_le_bytes());
            let mut sprinter = Sprinter { r: core.r, xpsr: core.xpsr };
            if sprinter.run(&mut lock(&bus), 1) == 1 {
                cpu.set_registers(&core);
                cpu.step(Opcode(op, 0), false);
                core = cpu.registers();
            }
            assert_eq!((sprinter.r, sprinter.xpsr), (core.r, core.xpsr), "{op:#06x}");
        }
    }
}
