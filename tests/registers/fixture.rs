//! Small SVD files of our own, in an install of their own.

use std::path::PathBuf;
use std::sync::Arc;

use stlink_witness::internals::base::DeviceId;
use stlink_witness::internals::cortexm::Cpu;
use stlink_witness::internals::svd::{Chip, Library, Named, Register, RegisterMap};
use tempfile::TempDir;

pub const M0: u32 = 0x410C_C200;
pub const M0_PLUS: u32 = 0x410C_C601;
pub const M3: u32 = 0x411F_C231;
pub const M4: u32 = 0x410F_C241;
pub const M7: u32 = 0x411F_C271;
pub const M33: u32 = 0x410F_D214;
pub const M55: u32 = 0x411F_D221;

pub fn chip(id: u16, name: &str, cpuid: u32) -> Chip {
    Chip { device_id: Some(DeviceId(id)), device_name: Some(name.into()), board: None, cpu: Cpu::from_cpuid(cpuid) }
}

pub fn f407() -> Chip {
    chip(0x413, "STM32F405xx/F407xx/F415xx/F417xx", M4)
}

pub fn u575() -> Chip {
    chip(0x482, "STM32U575/STM32U585", M33)
}

pub struct Install(TempDir);

impl Install {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One part with ST's older blocks, and one with the newer ones and TrustZone.
    pub fn usual() -> Self {
        Self::empty().with("STM32F407", include_str!("older.svd")).with("STM32U575", include_str!("newer.svd"))
    }

    pub fn with(self, name: &str, xml: impl AsRef<[u8]>) -> Self {
        let path = self.file(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, xml).unwrap();
        self
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(format!("svd/{name}.svd"))
    }

    pub fn cache_folder(&self) -> PathBuf {
        self.0.path().join("cache")
    }

    /// As a new process has it.
    pub fn library(&self) -> Arc<Library> {
        Arc::new(Library::new(vec![self.0.path().join("svd")], self.cache_folder()))
    }

    pub fn map(&self, chip: Chip, svd: Option<&str>) -> RegisterMap {
        RegisterMap::new(self.library(), chip, svd)
    }
}

/// A file with one peripheral, which has these registers.
pub fn one_peripheral(name: &str, base: u32, registers: &[(&str, u32)]) -> String {
    let register = |(name, offset): &(&str, u32)| {
        format!("<register><name>{name}</name><addressOffset>{offset}</addressOffset></register>")
    };
    let registers: String = registers.iter().map(register).collect();
    device(&format!(
        "<peripheral><name>{name}</name><baseAddress>{base}</baseAddress><registers>{registers}</registers></peripheral>"
    ))
}

pub fn device(peripherals: &str) -> String {
    format!("<device><peripherals>{peripherals}</peripherals></device>")
}

pub fn register(map: &RegisterMap, name: &str) -> Register {
    match map.find(name).unwrap().named {
        Named::Register(register) => register,
        other => panic!("{name} is {other:?}"),
    }
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}
