//! All that is known of each family without ST's database, and the source of each fact.
//!
//! A family with no header here is only named. Its addresses and sectors are read from the user's copy of that
//! database, whose licence lets us ship none of it.

use super::SpecialArea;
use super::family::OpenOcdBuild::{self, Master, Release, StsFork};
use super::family::ResetCause::{self, *};
use super::family::{Alias, FLASH, Fact, Family, FlashDriver, Known, ResetFlags, SecondCore, Source};
use crate::base::Span;

const fn header<T>(value: T) -> Known<T> {
    Some(Fact { value, source: Source::Header })
}

const fn openocd<T>(value: T) -> Known<T> {
    Some(Fact { value, source: Source::OpenOcd })
}

const fn assumed<T>(value: T) -> Known<T> {
    Some(Fact { value, source: Source::Assumed })
}

const fn driver(name: &'static str, work_area_kib: u32, needs: OpenOcdBuild) -> Known<FlashDriver> {
    let driver = FlashDriver { name, work_area: work_area_kib << 10, needs };
    if matches!(needs, StsFork) { assumed(driver) } else { openocd(driver) }
}

const fn unique_id(start: u32) -> Known<Span> {
    header(Span::new(start, 12))
}

/// The third word of an L0 or L1 lies apart from the other two.
const fn spread_unique_id(start: u32) -> Known<Span> {
    header(Span::new(start, 0x18))
}

const fn area(name: &'static str, start: u32, len: u32) -> SpecialArea {
    SpecialArea { name, span: Span::new(start, len) }
}

type Bits = &'static [(u32, ResetCause)];

const CSR: Bits = &[(28, Software), (29, IndependentWatchdog), (30, WindowWatchdog), (31, LowPower), (26, Pin)];
const RSR: Bits = &[(24, Software), (26, IndependentWatchdog), (28, WindowWatchdog), (30, LowPower), (22, Pin)];
const ONE_POWER_FLAG: Bits = &[(27, PowerOnOrBrownOut)];
/// Core 2's software reset and independent watchdog are taken to reset the whole chip, and so are core 1's.
const CORE_2_RSR: Bits = &[(25, Software), (27, IndependentWatchdog), (29, WindowWatchdog), (31, LowPower), (22, Pin)];
const REST_FOR_CORE_1: Bits = &[(23, PowerOn), (21, PowerOnOrBrownOut), (25, Software), (27, IndependentWatchdog)];
const REST_FOR_CORE_2: Bits = &[(23, PowerOn), (21, PowerOnOrBrownOut), (24, Software), (26, IndependentWatchdog)];

const fn flags(register: u32, usual: Bits, rest: Bits) -> Known<ResetFlags> {
    header(ResetFlags { register, bits: [usual, rest] })
}

const fn csr(register: u32) -> Known<ResetFlags> {
    flags(register, CSR, &[(27, PowerOnOrBrownOut), (25, OptionBytes)])
}

const fn rsr(register: u32) -> Known<ResetFlags> {
    flags(register, RSR, &[(23, PowerOn), (21, PowerOnOrBrownOut)])
}

const BOTH_WATCHDOGS: u32 = 3 << 11;
const STOP_AND_STANDBY: u32 = 0b110;
const SLEEP_TOO: u32 = 0b111;

/// Every part with internal flash has one of these.
pub(super) const SYSTEM_AREAS: [SpecialArea; 3] = [
    area("OTP", 0x08FF_0000, 0x1_0000),
    area("system memory, OTP or option bytes", 0x0BF0_0000, 0x10_0000),
    area("system memory, OTP or option bytes", 0x1FF0_0000, 0x10_0000),
];

pub(super) const UNKNOWN: Family = Family {
    series: "",
    parts: "",
    header: None,
    devices: &[],
    is_mpu: false,
    access_port: None,
    ram: None,
    flash: None,
    size_register: None,
    blank: None,
    banks_stay_put: None,
    flash_alias: None,
    special_areas: None,
    unique_id: None,
    reset_flags: None,
    debug_control: None,
    watchdog_freezes: None,
    openocd: None,
    second_core: None,
};

const USUAL: Family = Family { access_port: openocd(0), ram: header(0x2000_0000), flash: header(FLASH), ..UNKNOWN };

const WITH_M0: Family = Family {
    debug_control: header((0x4001_5804, STOP_AND_STANDBY)),
    watchdog_freezes: header(&[(0x4001_5808, BOTH_WATCHDOGS)]),
    ..USUAL
};

const WITH_M3: Family = Family {
    debug_control: header((0xE004_2004, SLEEP_TOO)),
    watchdog_freezes: header(&[(0xE004_2008, BOTH_WATCHDOGS)]),
    ..USUAL
};

const WITH_M33: Family = Family {
    // Secure flash has to be programmed through this view.
    flash_alias: header(Alias { window: Span::new(0x0C00_0000, 0x40_0000), writable: true }),
    size_register: header(0x0BFA_07A0),
    unique_id: unique_id(0x0BFA_0700),
    debug_control: header((0xE004_4004, STOP_AND_STANDBY)),
    watchdog_freezes: header(&[(0xE004_4008, BOTH_WATCHDOGS)]),
    openocd: driver("stm32l4x", 8, Master),
    ..USUAL
};

const F1_AREAS: Known<&[SpecialArea]> = header(&[area("option bytes", 0x1FFF_F800, 0x10)]);
const L0_AREAS: Known<&[SpecialArea]> =
    assumed(&[area("option bytes", 0x1FF8_0000, 0x20), area("data EEPROM", 0x0808_0000, 0x4000)]);

const F4: Family = Family {
    size_register: header(0x1FFF_7A22),
    special_areas: assumed(&[
        area("OTP", 0x1FFF_7800, 0x210),
        area("option bytes", 0x1FFF_C000, 0x10),
        area("option bytes", 0x4002_3C14, 8),
    ]),
    unique_id: unique_id(0x1FFF_7A10),
    reset_flags: flags(0x4002_3874, CSR, &[(27, PowerOn), (25, PowerOnOrBrownOut)]),
    openocd: driver("stm32f2x", 32, Release),
    ..WITH_M3
};

const F7: Family = Family {
    series: "STM32F7",
    // ST's database lists this view for the H7 too, which does not have it.
    flash_alias: header(Alias { window: Span::new(0x0020_0000, 0x20_0000), writable: false }),
    special_areas: None,
    ..F4
};

const H7: Family = Family {
    series: "STM32H7",
    ram: header(0x2400_0000),
    size_register: header(0x1FF1_E880),
    special_areas: assumed(&[area("option bytes", 0x5200_201C, 0x34)]),
    unique_id: unique_id(0x1FF1_E800),
    reset_flags: rsr(0x5802_44D0),
    debug_control: header((0x5C00_1004, SLEEP_TOO)),
    watchdog_freezes: header(&[(0x5C00_1034, 1 << 6), (0x5C00_1054, 1 << 18)]),
    openocd: driver("stm32h7x", 64, Release),
    ..USUAL
};

const L1: Family = Family {
    series: "STM32L1",
    blank: openocd(0x00),
    special_areas: L0_AREAS,
    reset_flags: csr(0x4002_3834),
    openocd: driver("stm32lx", 2, Release),
    ..WITH_M3
};

const L4: Family = Family {
    size_register: header(0x1FFF_75E0),
    unique_id: unique_id(0x1FFF_7590),
    reset_flags: csr(0x4002_1094),
    openocd: driver("stm32l4x", 8, Release),
    ..WITH_M3
};

const U0: Family =
    Family { series: "STM32U0", reset_flags: csr(0x4002_1094), openocd: driver("stm32l4x", 4, Master), ..WITH_M0 };

const U5: Family = Family { series: "STM32U5", reset_flags: csr(0x4602_0CF4), ..WITH_M33 };

const WB: Family =
    Family { reset_flags: csr(0x5800_0094), watchdog_freezes: header(&[(0xE004_203C, BOTH_WATCHDOGS)]), ..L4 };

const WBA: Family = Family { series: "STM32WBA", access_port: openocd(1), ..U5 };

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    Family {
        series: "STM32C0", header: Some("stm32c011xx.h"),
        devices: &[
            (0x443, openocd(32)), (0x44C, openocd(64)), (0x44D, openocd(256)), (0x453, openocd(32)), (0x493, openocd(128)),
        ],
        size_register: header(0x1FFF_75A0), unique_id: unique_id(0x1FFF_7550), reset_flags: csr(0x4002_1060),
        openocd: driver("stm32l4x", 4, Master),
        ..WITH_M0
    },
    Family { series: "STM32C5", devices: &[(0x45A, None)], ..UNKNOWN },
    Family {
        series: "STM32F0", header: Some("stm32f051x8.h"),
        devices: &[
            (0x440, openocd(64)), (0x442, openocd(256)), (0x444, openocd(32)), (0x445, openocd(32)), (0x448, openocd(128)),
        ],
        size_register: header(0x1FFF_F7CC), unique_id: unique_id(0x1FFF_F7AC), reset_flags: csr(0x4002_1024),
        special_areas: F1_AREAS, openocd: driver("stm32f1x", 4, Release),
        ..WITH_M0
    },
    Family {
        series: "STM32F1", header: Some("stm32f103xb.h"),
        devices: &[
            (0x410, openocd(128)), (0x412, openocd(32)), (0x414, openocd(512)), (0x418, openocd(256)),
            (0x420, openocd(128)), (0x428, openocd(512)), (0x430, openocd(1024)),
        ],
        size_register: header(0x1FFF_F7E0), unique_id: unique_id(0x1FFF_F7E8),
        reset_flags: flags(0x4002_1024, CSR, ONE_POWER_FLAG), watchdog_freezes: header(&[(0xE004_2004, 3 << 8)]),
        special_areas: F1_AREAS, openocd: driver("stm32f1x", 4, Release),
        ..WITH_M3
    },
    Family { series: "STM32F2", header: Some("stm32f207xx.h"), devices: &[(0x411, openocd(1024))], ..F4 },
    Family {
        series: "STM32F3", header: Some("stm32f303xc.h"),
        devices: &[
            (0x422, openocd(256)), (0x432, openocd(256)), (0x438, openocd(64)), (0x439, openocd(64)), (0x446, openocd(512)),
        ],
        size_register: header(0x1FFF_F7CC), unique_id: unique_id(0x1FFF_F7AC), reset_flags: csr(0x4002_1024),
        special_areas: F1_AREAS, openocd: driver("stm32f1x", 4, Release),
        ..WITH_M3
    },
    Family {
        series: "STM32F4", header: Some("stm32f407xx.h"),
        devices: &[
            (0x413, openocd(1024)), (0x419, openocd(2048)), (0x421, openocd(512)), (0x423, openocd(256)),
            (0x431, openocd(512)), (0x433, openocd(512)), (0x434, openocd(2048)), (0x441, header(1024)),
            (0x458, openocd(128)), (0x463, openocd(1536)),
        ],
        ..F4
    },
    Family {
        parts: "F72x and F73x", header: Some("stm32f722xx.h"), devices: &[(0x452, openocd(512))],
        size_register: header(0x1FF0_7A22), unique_id: unique_id(0x1FF0_7A10),
        ..F7
    },
    Family {
        parts: "F74x to F77x", header: Some("stm32f767xx.h"), devices: &[(0x449, openocd(1024)), (0x451, openocd(2048))],
        size_register: header(0x1FF0_F442), unique_id: unique_id(0x1FF0_F420),
        ..F7
    },
    Family {
        series: "STM32G0", header: Some("stm32g071xx.h"),
        devices: &[(0x456, openocd(64)), (0x460, openocd(128)), (0x466, openocd(64)), (0x467, openocd(512))],
        size_register: header(0x1FFF_75E0), unique_id: unique_id(0x1FFF_7590), reset_flags: csr(0x4002_1060),
        openocd: driver("stm32l4x", 4, Release),
        ..WITH_M0
    },
    Family {
        series: "STM32G4", header: Some("stm32g474xx.h"),
        devices: &[(0x468, openocd(128)), (0x469, openocd(512)), (0x479, openocd(512))],
        banks_stay_put: openocd(()),
        ..L4
    },
    Family { series: "STM32G5", devices: &[(0x44A, None)], ..UNKNOWN },
    Family {
        series: "STM32H5", header: Some("stm32h563xx.h"),
        devices: &[(0x474, header(128)), (0x478, header(512)), (0x484, header(2048))],
        access_port: assumed(1), size_register: header(0x08FF_F80C), unique_id: unique_id(0x08FF_F800),
        special_areas: header(&[area("data flash", 0x0900_0000, 0x1_8000)]),
        reset_flags: flags(0x4402_0CF4, CSR, ONE_POWER_FLAG), debug_control: header((0x4402_4004, STOP_AND_STANDBY)),
        watchdog_freezes: header(&[(0x4402_4008, BOTH_WATCHDOGS)]), openocd: driver("stm32h5x", 32, StsFork),
        ..WITH_M33
    },
    Family { parts: "H72x and H73x", header: Some("stm32h723xx.h"), devices: &[(0x483, openocd(1024))], ..H7 },
    Family {
        parts: "H74x and H75x", header: Some("stm32h755xx.h"), devices: &[(0x450, openocd(2048))],
        banks_stay_put: header(()), reset_flags: flags(0x5802_44D0, RSR, REST_FOR_CORE_1),
        second_core: header(SecondCore {
            cpu: "Cortex-M4", boot_register: 0x5200_2048, usual_boot_address: 0x0810_0000, work_area: 0x3800_0000,
            reset_flags: ResetFlags { register: 0x5802_4590, bits: [CORE_2_RSR, REST_FOR_CORE_2] },
            debug_control: (0x5C00_1004, SLEEP_TOO << 3),
            watchdog_freezes: &[(0x5C00_1040, 1 << 11), (0x5C00_1058, 3 << 18)],
        }),
        ..H7
    },
    Family {
        parts: "H7Ax and H7Bx", header: Some("stm32h7a3xx.h"), devices: &[(0x480, openocd(2048))],
        size_register: header(0x08FF_F80C), unique_id: unique_id(0x08FF_F800), reset_flags: rsr(0x5802_4530),
        ..H7
    },
    Family {
        parts: "H7Rx and H7Sx", header: Some("stm32h7s3xx.h"), devices: &[(0x485, openocd(64))],
        access_port: openocd(1), ram: header(0x2000_0000), size_register: openocd(0x08FF_F80C),
        unique_id: unique_id(0x08FF_F800), reset_flags: rsr(0x5802_4530),
        watchdog_freezes: header(&[(0x5C00_103C, 1 << 11), (0x5C00_1054, 1 << 18)]),
        openocd: driver("stm32h7x", 64, Master),
        ..H7
    },
    Family {
        series: "STM32L0", header: Some("stm32l053xx.h"),
        devices: &[(0x417, openocd(64)), (0x425, openocd(32)), (0x447, openocd(192)), (0x457, openocd(16))],
        size_register: header(0x1FF8_007C), unique_id: spread_unique_id(0x1FF8_0050), reset_flags: csr(0x4002_1050),
        debug_control: header((0x4001_5804, SLEEP_TOO)), watchdog_freezes: WITH_M0.watchdog_freezes,
        ..L1
    },
    Family {
        parts: "L1, up to 128 KB", header: Some("stm32l152xb.h"), devices: &[(0x416, openocd(128)), (0x429, openocd(128))],
        size_register: header(0x1FF8_004C), unique_id: spread_unique_id(0x1FF8_0050),
        ..L1
    },
    Family {
        parts: "L1, larger", header: Some("stm32l152xe.h"),
        devices: &[(0x427, openocd(256)), (0x436, openocd(384)), (0x437, openocd(512))],
        size_register: header(0x1FF8_00CC), unique_id: spread_unique_id(0x1FF8_00D0),
        ..L1
    },
    Family {
        series: "STM32L4", header: Some("stm32l476xx.h"),
        devices: &[
            (0x415, openocd(1024)), (0x435, openocd(256)), (0x461, openocd(1024)), (0x462, openocd(512)),
            (0x464, openocd(128)), (0x470, openocd(2048)), (0x471, openocd(1024)),
        ],
        ..L4
    },
    Family {
        series: "STM32L5", header: Some("stm32l552xx.h"), devices: &[(0x472, openocd(512))],
        size_register: header(0x0BFA_05E0), unique_id: unique_id(0x0BFA_0590), reset_flags: csr(0x4002_1094),
        openocd: driver("stm32l4x", 8, Release),
        ..WITH_M33
    },
    Family { series: "STM32MP", parts: "MP15", devices: &[(0x500, None)], is_mpu: true, ..UNKNOWN },
    // DBGMCU_CR and the unique ID are left out: nothing shows that a debugger can read them while they have no clock.
    Family {
        series: "STM32N6", header: Some("stm32n657xx.h"), devices: &[(0x486, None)], access_port: openocd(1),
        special_areas: header(&[area("OTP", 0x4600_9000, 0x1000), area("OTP", 0x5600_9000, 0x1000)]),
        reset_flags: rsr(0x4602_8034), watchdog_freezes: header(&[(0x4400_1010, 1 << 11), (0x4400_101C, 1 << 18)]),
        ..UNKNOWN
    },
    Family {
        parts: "U031", header: Some("stm32u031xx.h"), devices: &[(0x459, openocd(64))],
        size_register: header(0x1FFF_3EA0), unique_id: unique_id(0x1FFF_3E50),
        ..U0
    },
    Family {
        parts: "U073 and U083", header: Some("stm32u083xx.h"), devices: &[(0x489, openocd(256))],
        size_register: header(0x1FFF_6EA0), unique_id: unique_id(0x1FFF_6E50),
        ..U0
    },
    Family {
        series: "STM32U3", parts: "U335 to U366", header: Some("stm32u366xx.h"),
        devices: &[(0x42B, header(512)), (0x42C, header(256))], reset_flags: csr(0x4003_0D14), openocd: None,
        ..WITH_M33
    },
    Family {
        series: "STM32U3", parts: "U375 to U3C5", header: Some("stm32u385xx.h"),
        devices: &[(0x42A, openocd(2048)), (0x454, openocd(1024))], reset_flags: csr(0x4003_0D14),
        ..WITH_M33
    },
    Family {
        parts: "U575 and U585", header: Some("stm32u575xx.h"), devices: &[(0x482, openocd(2048))],
        openocd: driver("stm32l4x", 8, Release),
        ..U5
    },
    Family {
        parts: "U5, the others", header: Some("stm32u5a5xx.h"),
        devices: &[(0x455, openocd(512)), (0x476, openocd(4096)), (0x481, openocd(4096))],
        ..U5
    },
    Family { series: "STM32V8", devices: &[(0x499, None)], ..UNKNOWN },
    Family {
        series: "STM32WB", header: Some("stm32wb15xx.h"),
        devices: &[(0x494, openocd(320)), (0x495, openocd(1024)), (0x496, openocd(512))],
        ..WB
    },
    // It has no DBGMCU, and its size register has another format.
    Family {
        series: "STM32WB0", parts: "WB06 and WB07", header: Some("stm32wb07.h"), devices: &[(0x01E, None)],
        access_port: assumed(0), flash: header(0x1004_0000),
        reset_flags: flags(0x4840_0094, &[(28, Software), (29, IndependentWatchdog), (26, Pin)], ONE_POWER_FLAG),
        ..USUAL
    },
    Family {
        parts: "WBA2x", header: Some("stm32wba25xx.h"), devices: &[(0x4B2, openocd(512))],
        size_register: header(0x0BF8_D7A0), unique_id: unique_id(0x0BF8_D700),
        watchdog_freezes: header(&[(0xE004_4008, 1 << 12)]),
        ..WBA
    },
    Family {
        parts: "WBA5x", header: Some("stm32wba55xx.h"), devices: &[(0x492, openocd(1024))],
        size_register: header(0x0BF9_07A0), unique_id: unique_id(0x0BF9_0700),
        ..WBA
    },
    Family { parts: "WBA6x", header: Some("stm32wba65xx.h"), devices: &[(0x4B0, openocd(2048))], ..WBA },
    Family { series: "STM32WL", parts: "WL5x and WLEx", header: Some("stm32wl55xx.h"), devices: &[(0x497, openocd(256))], ..WB },
    Family { series: "STM32WL4", devices: &[(0x49A, None)], ..UNKNOWN },
];
