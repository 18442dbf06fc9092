//! What a dump knows beside memory and registers. These names are the file's JSON keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// RFC 3339, in UTC.
    pub saved_at: String,
    pub saved_by: String,
    pub simulated: bool,
    pub device: Device,
    pub core: CoreRecord,
    /// Why the contents are not all of one moment.
    pub torn: Option<String>,
    /// `None` if no ELF was given.
    pub image: Option<ImageRecord>,
    pub console: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub id: u16,
    pub name: Option<String>,
    pub board: Option<String>,
    pub probe_serial: String,
}

/// What memory cannot show of the core, as the halt changes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CoreRecord {
    /// From before the halt, as are `dfsr` and `pc_samples`.
    pub dhcsr: u32,
    pub dfsr: u32,
    pub demcr: u32,
    pub pc_samples: Vec<u32>,
    pub reset_flags: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageRecord {
    pub file_name: String,
    pub sha256: String,
    /// Why the target was not seen to run this image. `None` if it was.
    pub doubt: Option<String>,
    /// Of the whole ELF file that we had loaded, which `sha256` cannot tell from a rebuild with other types.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loaded_elf_crc32: Option<u32>,
}

/// The note's JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    pub cpuid: u32,
    pub registers: BTreeMap<String, u32>,
    #[serde(flatten)]
    pub record: Record,
}
