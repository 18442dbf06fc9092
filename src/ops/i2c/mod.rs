//! I2C transfers: through the chip's own block, or by the firmware's shell.

pub mod block;
pub mod shell;

use crate::reports::report;

report! {
    pub struct I2cReport {
        /// The 7-bit addresses that answered a scan.
        devices: Vec<String>,
        /// How many did.
        count: Option<usize>,
        /// The bytes that were read. A transfer that failed has none.
        read_hex: String,
        /// How many bytes of `write_hex` the device acknowledged.
        written_bytes: Option<usize>,
        /// The block or Zephyr device that was used.
        bus: String,
        /// What was typed at the shell.
        sent: String,
    } unless verified {
        /// The byte that the device refused: 0 for its address, and 1 for the first of `write_hex`.
        nak_at_byte: Option<usize>,
        /// What the shell answered.
        reply: String,
    }
}

impl I2cReport {
    fn found(&mut self, addresses: &[u8]) {
        self.devices = addresses.iter().map(|address| format!("{address:#04x}")).collect();
        self.count = Some(addresses.len());
    }
}
