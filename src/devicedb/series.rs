//! Which series a device ID belongs to, for when neither ST's programmer nor its database is there to say.
//! The facts are from ST's device headers and from OpenOCD's flash drivers. None is measured.

use crate::base::DeviceId;
use crate::cortexm::Cpu;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Series {
    pub name: &'static str,
    /// The halfword that gives the size of flash.
    pub flash_size_at: Option<u32>,
}

pub fn of(id: DeviceId) -> Option<Series> {
    let (name, flash_size_at) = match id.0 {
        0x443 | 0x44C | 0x44D | 0x453 | 0x493 => ("STM32C0", 0x1FFF_75A0),
        0x440 | 0x442 | 0x444 | 0x445 | 0x448 => ("STM32F0", 0x1FFF_F7CC),
        0x410 | 0x412 | 0x414 | 0x418 | 0x420 | 0x428 | 0x430 => ("STM32F1", 0x1FFF_F7E0),
        0x411 => ("STM32F2", 0x1FFF_7A22),
        0x422 | 0x432 | 0x438 | 0x439 | 0x446 => ("STM32F3", 0x1FFF_F7CC),
        0x413 | 0x419 | 0x421 | 0x423 | 0x431 | 0x433 | 0x434 | 0x441 | 0x458 | 0x463 => ("STM32F4", 0x1FFF_7A22),
        0x449 | 0x451 => ("STM32F7", 0x1FF0_F442),
        0x452 => ("STM32F7", 0x1FF0_7A22),
        0x456 | 0x460 | 0x466 | 0x467 => ("STM32G0", 0x1FFF_75E0),
        0x468 | 0x469 | 0x479 => ("STM32G4", 0x1FFF_75E0),
        0x474 | 0x478 | 0x484 => ("STM32H5", 0x08FF_F80C),
        0x450 | 0x483 => ("STM32H7", 0x1FF1_E880),
        0x480 | 0x485 => ("STM32H7", 0x08FF_F80C),
        0x417 | 0x425 | 0x447 | 0x457 => ("STM32L0", 0x1FF8_007C),
        0x416 | 0x429 => ("STM32L1", 0x1FF8_004C),
        0x427 | 0x436 | 0x437 => ("STM32L1", 0x1FF8_00CC),
        0x415 | 0x435 | 0x461 | 0x462 | 0x464 | 0x470 | 0x471 => ("STM32L4", 0x1FFF_75E0),
        0x472 => ("STM32L5", 0x0BFA_05E0),
        0x486 => return Some(Series { name: "STM32N6", flash_size_at: None }),
        0x459 => ("STM32U0", 0x1FFF_3EA0),
        0x489 => ("STM32U0", 0x1FFF_6EA0),
        0x42A | 0x42B | 0x42C | 0x454 => ("STM32U3", 0x0BFA_07A0),
        0x455 | 0x476 | 0x481 | 0x482 => ("STM32U5", 0x0BFA_07A0),
        0x494..=0x496 => ("STM32WB", 0x1FFF_75E0),
        0x492 => ("STM32WBA", 0x0BF9_07A0),
        0x4B0 => ("STM32WBA", 0x0BFA_07A0),
        0x4B2 => ("STM32WBA", 0x0BF8_D7A0),
        0x497 => ("STM32WL", 0x1FFF_75E0),
        _ => return None,
    };
    Some(Series { name, flash_size_at: Some(flash_size_at) })
}

/// Where the STM32s with this core have DBGMCU, whose first word has the device ID.
pub fn id_registers(cpu: Cpu) -> &'static [u32] {
    match cpu.name {
        "Cortex-M0" | "Cortex-M0+" => &[0x4001_5800],
        "Cortex-M3" | "Cortex-M4" => &[0xE004_2000],
        "Cortex-M7" => &[0x5C00_1000, 0xE004_2000],
        "Cortex-M33" => &[0xE004_4000, 0x4402_4000],
        "Cortex-M55" => &[0x4400_1000, 0x5400_1000],
        _ => &[],
    }
}

/// What the halfword at [`Series::flash_size_at`] says, if it was programmed.
pub fn flash_kib(id: DeviceId, halfword: u16) -> Option<u32> {
    let kib = match (id.0, halfword) {
        (0x436, 0) => 384,
        (0x436, 1) => 256,
        (0x429, _) => halfword & 0xFF,
        _ => halfword,
    };
    (2..=8192).contains(&kib).then_some(kib.into())
}
