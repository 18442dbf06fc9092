//! Where DBGMCU has its control register and its watchdog bits, from ST's device headers.

use crate::base::DeviceId;

/// DBGMCU_CR. The N6's is left out: nothing shows that a debugger can read it while it has no clock.
pub fn control_register(id: DeviceId, series: &str) -> Option<u32> {
    Some(match (series, id.0) {
        ("STM32F1" | "STM32F2" | "STM32F3" | "STM32F4" | "STM32F7" | "STM32G4" | "STM32L1" | "STM32L4", _)
        | (_, 0x495 | 0x497) => 0xE004_2004,
        ("STM32C0" | "STM32F0" | "STM32G0" | "STM32L0" | "STM32U0", _) => 0x4001_5804,
        ("STM32L5" | "STM32U3" | "STM32U5" | "STM32WBA", _) => 0xE004_4004,
        ("STM32H5", _) => 0x4402_4004,
        (_, 0x450 | 0x480 | 0x485) => 0x5C00_1004,
        _ => return None,
    })
}

/// The bits of DBGMCU_CR for Sleep, Stop and Standby. The newer series keep their debug clock in Sleep without one.
pub fn low_power_bits(series: &str) -> u32 {
    match series {
        "STM32C0" | "STM32F0" | "STM32G0" | "STM32H5" | "STM32L5" | "STM32U0" | "STM32U3" | "STM32U5" | "STM32WBA" => {
            0b110
        }
        _ => 0b111,
    }
}

/// Each register, with the bits that stop the window and the independent watchdog in a halt. Empty if not known.
pub fn watchdog_freezes(id: DeviceId, series: &str) -> &'static [(u32, u32)] {
    const BOTH: u32 = 3 << 11;
    match (series, id.0) {
        ("STM32F1", _) => &[(0xE004_2004, 3 << 8)],
        ("STM32F2" | "STM32F3" | "STM32F4" | "STM32F7" | "STM32G4" | "STM32L1" | "STM32L4", _) => {
            &[(0xE004_2008, BOTH)]
        }
        ("STM32C0" | "STM32F0" | "STM32G0" | "STM32L0" | "STM32U0", _) => &[(0x4001_5808, BOTH)],
        ("STM32L5" | "STM32U3" | "STM32U5" | "STM32WBA", _) => &[(0xE004_4008, BOTH)],
        ("STM32H5", _) => &[(0x4402_4008, BOTH)],
        (_, 0x495 | 0x497) => &[(0xE004_203C, BOTH)],
        (_, 0x450 | 0x480) => &[(0x5C00_1034, 1 << 6), (0x5C00_1054, 1 << 18)],
        (_, 0x485) => &[(0x5C00_103C, 1 << 11), (0x5C00_1054, 1 << 18)],
        (_, 0x486) => &[(0x4400_1010, 1 << 11), (0x4400_101C, 1 << 18)],
        _ => &[],
    }
}
