//! What a file of ST's database leaves out, from ST's CMSIS device headers. Access ports are from OpenOCD's target
//! files, or assumed for the H5.

use super::parts::{csr_flags, rsr_flags};
use super::{Bit, Design, ResetFlags};

#[derive(Clone, Copy)]
pub struct Header {
    /// Where RAM starts.
    pub ram: u32,
    /// Where it lies apart from that.
    pub dtcm: Option<u32>,
    pub access_port: u32,
    pub dbgmcu: Option<u32>,
    pub unique_id: u32,
    /// Where it differs from the database's.
    pub flash_size: Option<u32>,
    pub reset_flags: ResetFlags,
    pub watchdog: u32,
    pub watchdog_freeze: Option<Bit>,
    /// Only where one of the bench's designs fits.
    pub flash_controller: Option<(Design, u32)>,
}

const BIT_27: u32 = 1 << 27;

/// The address of RCC_CSR and its RMVF bit, DBGMCU, and the unique ID.
const fn usual(csr: u32, clear_bit: u32, dbgmcu: u32, unique_id: u32) -> Header {
    Header {
        ram: 0x2000_0000,
        dtcm: None,
        access_port: 0,
        dbgmcu: Some(dbgmcu),
        unique_id,
        flash_size: None,
        reset_flags: csr_flags(csr, clear_bit, BIT_27),
        watchdog: 0x4000_3000,
        watchdog_freeze: Some((dbgmcu + 8, 1 << 12)),
        flash_controller: None,
    }
}

const fn like_f4(unique_id: u32) -> Header {
    Header {
        reset_flags: csr_flags(0x4002_3874, 24, BIT_27 | 1 << 25),
        flash_controller: Some((Design::F4, 0x4002_3C00)),
        ..usual(0, 0, 0xE004_2000, unique_id)
    }
}

const fn like_g0(csr: u32, dbgmcu: u32, flash_controller: u32) -> Header {
    Header { flash_controller: Some((Design::G0, flash_controller)), ..usual(csr, 23, dbgmcu, 0x1FFF_7590) }
}

const fn like_h7(rsr: u32, unique_id: u32) -> Header {
    Header {
        ram: 0x2400_0000,
        dtcm: Some(0x2000_0000),
        reset_flags: rsr_flags(rsr),
        watchdog: 0x5800_4800,
        watchdog_freeze: Some((0x5C00_1054, 1 << 18)),
        ..usual(0, 0, 0x5C00_1000, unique_id)
    }
}

/// `None` for a series whose header is not at hand.
pub fn of(series: &str, device_id: u32) -> Option<Header> {
    Some(match (series.strip_prefix("STM32")?, device_id) {
        ("C0", _) => usual(0x4002_1060, 23, 0x4001_5800, 0x1FFF_7550),
        ("F0", _) => usual(0x4002_1024, 24, 0x4001_5800, 0x1FFF_F7AC),
        ("F1", _) => {
            Header { watchdog_freeze: Some((0xE004_2004, 1 << 8)), ..usual(0x4002_1024, 24, 0xE004_2000, 0x1FFF_F7E8) }
        }
        ("F2" | "F4", _) => like_f4(0x1FFF_7A10),
        ("F3", _) => usual(0x4002_1024, 24, 0xE004_2000, 0x1FFF_F7AC),
        ("F7", 0x452) => like_f4(0x1FF0_7A10),
        ("F7", _) => like_f4(0x1FF0_F420),
        ("G0", _) => like_g0(0x4002_1060, 0x4001_5800, 0x4002_2000),
        ("G4" | "L4", _) => like_g0(0x4002_1094, 0xE004_2000, 0x4002_2000),
        ("H5", _) => Header { access_port: 1, ..usual(0x4402_0CF4, 23, 0x4402_4000, 0x08FF_F800) },
        ("H7", 0x480) => like_h7(0x5802_4530, 0x08FF_F800),
        ("H7", 0x485) => Header { ram: 0x2000_0000, dtcm: None, access_port: 1, ..like_h7(0x5802_4530, 0x08FF_F800) },
        ("H7", _) => Header { flash_controller: Some((Design::H7, 0x5200_2000)), ..like_h7(0x5802_44D0, 0x1FF1_E800) },
        ("L0", _) => usual(0x4002_1050, 23, 0x4001_5800, 0x1FF8_0050),
        ("L1", 0x416 | 0x429) => usual(0x4002_3834, 24, 0xE004_2000, 0x1FF8_0050),
        ("L1", _) => usual(0x4002_3834, 24, 0xE004_2000, 0x1FF8_00D0),
        ("L5", _) => usual(0x4002_1094, 23, 0xE004_4000, 0x0BFA_0590),
        ("U0", 0x489) => Header { flash_size: Some(0x1FFF_6EA0), ..usual(0x4002_1094, 23, 0x4001_5800, 0x1FFF_6E50) },
        ("U3", _) => usual(0x4003_0D14, 23, 0xE004_4000, 0x0BFA_0700),
        ("U5", _) => usual(0x4602_0CF4, 23, 0xE004_4000, 0x0BFA_0700),
        ("WB" | "WL", _) => {
            Header { watchdog_freeze: Some((0xE004_203C, 1 << 12)), ..like_g0(0x5800_0094, 0xE004_2000, 0x5800_4000) }
        }
        ("WB07", _) => Header { dbgmcu: None, watchdog_freeze: None, ..usual(0x4840_0094, 23, 0, 0x1000_1EF0) },
        ("WBA", 0x492) => Header { access_port: 1, ..usual(0x4602_0CF4, 23, 0xE004_4000, 0x0BF9_0700) },
        _ => return None,
    })
}
