//! Facts by series, from ST's device headers, OpenOCD and probe-rs. None is measured.

use super::SpecialArea;
use crate::base::{DeviceId, Span, pattern};

/// Where nearly every STM32 has its flash.
pub const FLASH: u32 = 0x0800_0000;

/// The series in a device name, such as `STM32L4` in `STM32L43xxx/STM32L44xxx`.
pub fn series_of(device_name: &str) -> String {
    let found = pattern!(r"STM32(WBA|WB0|WL3|WB|WL|MP|[A-Z][0-9])").find(device_name);
    found.map(|series| series.as_str().to_owned()).unwrap_or_default()
}

pub fn access_port(id: DeviceId, series: &str) -> u8 {
    const STM32H7RS: DeviceId = DeviceId(0x485);
    u8::from(id == STM32H7RS || matches!(series, "STM32H5" | "STM32WBA" | "STM32N6"))
}

/// Whether bank 2 of a smaller part lies where the largest has it: the H74x and H75x, and the G47x and G48x.
pub fn banks_stay_put(id: DeviceId) -> bool {
    matches!(id.0, 0x450 | 0x469)
}

/// A second view of main flash.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Alias {
    pub window: Span,
    /// Secure flash has to be programmed through its secure view; the F7's ITCM view is read-only.
    pub writable: bool,
}

impl Alias {
    pub fn fold(self, address: u32) -> u32 {
        if self.window.contains(address) { address - self.window.start + FLASH } else { address }
    }
}

pub fn flash_alias(series: &str) -> Option<Alias> {
    match series {
        // ST's database lists this view for the H7 too, which does not have it.
        "STM32F7" => Some(Alias { window: Span::new(0x0020_0000, 0x20_0000), writable: false }),
        "STM32L5" | "STM32U3" | "STM32U5" | "STM32H5" | "STM32WBA" => {
            Some(Alias { window: Span::new(0x0C00_0000, 0x40_0000), writable: true })
        }
        _ => None,
    }
}

/// What a flag of the RCC says of a past reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum ResetCause {
    Software,
    IndependentWatchdog,
    WindowWatchdog,
    LowPower,
    PowerOn,
    PowerOnOrBrownOut,
    OptionBytes,
    Pin,
}

/// The RCC register whose flags name the causes of past resets. They pile up until cleared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResetFlags {
    pub register: u32,
    /// The bit of each cause, in two parts: those that all series of a kind share, and the rest.
    pub bits: [&'static [(u32, ResetCause)]; 2],
}

pub fn reset_flags(id: DeviceId, series: &str) -> Option<ResetFlags> {
    use ResetCause::*;
    let common = |register| ResetFlags {
        register,
        bits: [
            &[(28, Software), (29, IndependentWatchdog), (30, WindowWatchdog), (31, LowPower), (26, Pin)],
            match series {
                "STM32F2" | "STM32F4" | "STM32F7" => &[(27, PowerOn), (25, PowerOnOrBrownOut)],
                "STM32F1" | "STM32H5" => &[(27, PowerOnOrBrownOut)],
                _ => &[(27, PowerOnOrBrownOut), (25, OptionBytes)],
            },
        ],
    };
    let h7 = |register| ResetFlags {
        register,
        bits: [
            &[(24, Software), (26, IndependentWatchdog), (28, WindowWatchdog), (30, LowPower), (22, Pin)],
            &[(23, PowerOn), (21, PowerOnOrBrownOut)],
        ],
    };
    Some(match (series, id.0) {
        ("STM32F0" | "STM32F1" | "STM32F3", _) => common(0x4002_1024),
        ("STM32F2" | "STM32F4" | "STM32F7", _) => common(0x4002_3874),
        ("STM32C0" | "STM32G0", _) => common(0x4002_1060),
        ("STM32G4" | "STM32L4" | "STM32L5" | "STM32U0", _) => common(0x4002_1094),
        ("STM32L0", _) => common(0x4002_1050),
        ("STM32L1", _) => common(0x4002_3834),
        ("STM32H5", _) => common(0x4402_0CF4),
        ("STM32U3", _) => common(0x4003_0D14),
        ("STM32U5" | "STM32WBA", _) => common(0x4602_0CF4),
        (_, 0x495 | 0x497) => common(0x5800_0094),
        (_, 0x450) => h7(0x5802_44D0),
        (_, 0x480 | 0x485) => h7(0x5802_4530),
        _ => return None,
    })
}

/// Areas to refuse by name even where ST's database is off or silent.
pub fn special_areas(series: &str) -> Vec<SpecialArea> {
    let area = |name, start, len| SpecialArea { name, span: Span::new(start, len) };
    let mut areas = match series {
        "STM32F2" | "STM32F4" => vec![
            area("OTP", 0x1FFF_7800, 0x210),
            area("option bytes", 0x1FFF_C000, 0x10),
            area("option bytes", 0x4002_3C14, 8),
        ],
        "STM32F0" | "STM32F1" | "STM32F3" => vec![area("option bytes", 0x1FFF_F800, 0x10)],
        "STM32L0" | "STM32L1" => {
            vec![area("option bytes", 0x1FF8_0000, 0x20), area("data EEPROM", 0x0808_0000, 0x4000)]
        }
        "STM32H5" => vec![area("data flash", 0x0900_0000, 0x1_8000)],
        "STM32H7" => vec![area("option bytes", 0x5200_201C, 0x34)],
        "STM32N6" => return vec![area("OTP", 0x4600_9000, 0x1000), area("OTP", 0x5600_9000, 0x1000)],
        _ => Vec::new(),
    };
    areas.extend([
        area("OTP", 0x08FF_0000, 0x1_0000),
        area("system memory, OTP or option bytes", 0x0BF0_0000, 0x10_0000),
        area("system memory, OTP or option bytes", 0x1FF0_0000, 0x10_0000),
    ]);
    areas
}
