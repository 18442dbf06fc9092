//! Reading memory, and writing single values.

use std::time::Instant;

use super::output::elapsed;
use super::{Failure, Outcome, Session, fatal};
use crate::link::Refusal;
use crate::quirk::Quirk;

const ROW_LEN: usize = 16;
const READ_CAP: usize = 32 << 10;

impl Session<'_> {
    pub(super) fn print_memory(&mut self, width: usize, address: u32, len: usize) -> Outcome {
        let len = len.next_multiple_of(width);
        if width == 4 {
            self.out.line(format!(
                "\nReading 32-bit memory content\n  Size          : {len} Bytes\n  Address:      : 0x{address:08X}"
            ));
        }
        let is_refused = len > READ_CAP && self.probe.has(Quirk::ReadsCapped);
        let read = if is_refused { Err(Refusal::Failed) } else { self.read(address, len) };
        let bytes = read.map_err(|_| self.read_failure("failed to read the requested memory content"))?;
        let mut text = String::new();
        for (index, row) in bytes.chunks(ROW_LEN).enumerate() {
            text += &format!("0x{:08X} :", address.wrapping_add((index * ROW_LEN) as u32));
            for value in row.chunks(width) {
                text.push(' ');
                text.extend(value.iter().rev().map(|byte| format!("{byte:02X}")));
            }
            text.push('\n');
        }
        self.out.line(text + "\n");
        Ok(())
    }

    pub(super) fn upload(&mut self, address: u32, len: usize, file: &str) -> Outcome {
        let started = Instant::now();
        self.out.line(format!(
            "\nUPLOADING ...\n  File          : {}\n  Size          : {len} Bytes\n  \
             Address:      : 0x{address:X}\nRead progress:",
            super::flash::base_name(file)
        ));
        let bytes = self.read(address, len).map_err(|_| self.read_failure("Data read failed"))?;
        std::fs::write(file, bytes)
            .map_err(|error| fatal(format!("the bench's programmer cannot write {file}: {error}")))?;
        self.out.progress_bar();
        self.out.line(format!("\nData read successfully\nTime elapsed during read operation is: {}", elapsed(started)));
        Ok(())
    }

    pub(super) fn write_values(&mut self, width: usize, address: u32, values: &[u32], verify: bool) -> Outcome {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width)).collect();
        if width == 4 {
            self.out.line("\nWrite 32-bit data");
            for (index, value) in (0..).zip(values) {
                self.out.line(format!("w @0x{:08X}:  0x{value:08x}", address.wrapping_add(4 * index)));
            }
            self.out.line("\nDownloading...");
        } else {
            self.out.line("\nDownloading 8-bit data...");
        }
        self.out.progress_bar();
        let lead = if self.probe.has(Quirk::ByteWritesPadded) { address as usize % 4 } else { 0 };
        let mut sent = [vec![0; lead], bytes.clone()].concat();
        if self.probe.has(Quirk::ByteWritesPadded) {
            sent.resize(sent.len().next_multiple_of(4), 0);
        }
        let written = self.link.write(address - lead as u32, &sent).is_ok();
        let deceived = self.probe.has(Quirk::LoadIgnored);
        if !written || verify && !deceived && self.link.read(address, bytes.len()) != Ok(bytes) {
            let text = "Error: Failed to download data! If it's a Flash memory, it may be not erased or protected";
            return Err(match self.probe.has(Quirk::WriteEndsChain) {
                true => fatal(text.trim_start_matches("Error: ")),
                false => Failure::ChainGoesOn(text.to_owned()),
            });
        }
        self.out.line(if width == 4 {
            "32-bit data download complete"
        } else {
            "Downloading 8-bit data done successfully"
        });
        Ok(())
    }

    pub(super) fn read(&mut self, address: u32, len: usize) -> Result<Vec<u8>, Refusal> {
        if self.model.has_external_flash() && self.model.flash.contains(address) {
            self.start_loader()?;
        }
        self.link.read(address, len)
    }

    pub(super) fn read_failure(&self, message: &str) -> Failure {
        match self.probe.has(Quirk::ChainContinues) {
            true => Failure::ChainGoesOn(format!("Error: {message}")),
            false => fatal(message),
        }
    }
}
