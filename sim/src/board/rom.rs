//! System memory: the factory-set values, the N6's boot ROM, and a bootloader that only waits.

use crate::model::{Family, Model};

/// Where a real N657 in development boot waits, and its stack there.
const N6_IDLE_LOOP: u32 = 0x1800_3A1A;
const N6_STACK: u32 = 0x3410_37A0;
const N6_FAULT_LOOP: u32 = 0x1800_0400;
/// After its vector table.
const BOOTLOADER_LOOP: u32 = 0x400;
const BOOTLOADER_STACK: u32 = 0x2000_1000;
/// `b .`
pub const BRANCH_TO_SELF: [u8; 2] = [0xFE, 0xE7];

pub fn contents(model: &Model, serial: &str) -> Vec<u8> {
    let (base, len) = model.rom;
    let mut rom = vec![0xFF; len as usize];
    let mut put = |address: u32, bytes: &[u8]| {
        if let Some(span) = super::span(base, len as usize, address, bytes.len()) {
            rom[span].copy_from_slice(bytes);
        }
    };
    put(model.registers.unique_id, &hex::decode(serial).unwrap_or_default());
    if let Some(address) = model.registers.flash_size {
        put(address, &((model.flash.len() / 1024) as u16).to_le_bytes());
    }
    if matches!(model.family, Family::F4 | Family::G0) {
        put(base, &BOOTLOADER_STACK.to_le_bytes());
        put(base + 4, &((base + BOOTLOADER_LOOP) | 1).to_le_bytes());
        put(base + BOOTLOADER_LOOP, &BRANCH_TO_SELF);
    }
    if model.family == Family::N6 {
        put(base, &N6_STACK.to_le_bytes());
        put(base + 4, &(N6_IDLE_LOOP | 1).to_le_bytes());
        for vector in 2..256 {
            put(base + 4 * vector, &(N6_FAULT_LOOP | 1).to_le_bytes());
        }
        put(N6_IDLE_LOOP, &BRANCH_TO_SELF);
        put(N6_FAULT_LOOP, &BRANCH_TO_SELF);
    }
    rom
}
