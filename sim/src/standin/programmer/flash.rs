//! `-w`, `-v` and `-e`.

use std::path::Path;
use std::time::Instant;

use super::output::elapsed;
use super::{Failure, Outcome, Session, fatal};
use crate::link::{ConnectMode, Operation, Refusal};
use crate::quirk::Quirk;
use crate::segment::{self, Segment};
use crate::standin::wait_out;

impl Session<'_> {
    pub(super) fn download(&mut self, file: &str, address: Option<u32>) -> Outcome {
        let started = Instant::now();
        let name = base_name(file);
        let contents = std::fs::read(file).map_err(|_| fatal(format!("File does not exist: {name}")))?;
        self.out.line(format!("\n\nOpening and parsing file: {name}"));
        let segments = parse(&name, contents, address)?;
        self.out.line(format!(
            "\n\nMemory Programming ...\n  File          : {name}\n  Size          : {} \n  \
             Address       : 0x{:08X}\n\n",
            rounded_size(segments.iter().map(|segment| segment.bytes.len()).sum()),
            segments.first().map_or(0, |first| first.address),
        ));
        if !self.skip_erase {
            self.erase_for(&segments)?;
        }
        self.out.line("Download in Progress:");
        let waited = wait_out(self.link, &self.probe.serial, Quirk::WriteWaits);
        self.out.progress_bar();
        self.out.line("");
        // A part with no database entry has no loader either, and still gets the success line.
        if self.identified {
            waited
                .and_then(|()| self.program(&segments))
                .map_err(|_| fatal("failed to download  Sector[0]\nError: failed to download the File"))?;
        }
        self.out.line(format!("File download complete\nTime elapsed during download operation: {}", elapsed(started)));
        self.downloaded = segments;
        Ok(())
    }

    pub(super) fn verify(&mut self) -> Outcome {
        let started = Instant::now();
        self.out.line("\n\n\nVerifying...\n\n");
        self.out.progress_bar();
        for Segment { address, bytes } in std::mem::take(&mut self.downloaded) {
            let found = self.read(address, bytes.len()).map_err(|_| fatal("Download verification failed"))?;
            if let Some(offset) = found.iter().zip(&bytes).position(|(found, wanted)| found != wanted) {
                return Err(fatal(format!(
                    "Data mismatch found at address  0x{:08X} (byte = 0x{:02X} instead of 0x{:02X})\n\
                     Error: Download verification failed",
                    address.wrapping_add(offset as u32),
                    found[offset],
                    bytes[offset],
                )));
            }
        }
        self.out.line(format!(
            "\nTime elapsed during verifying operation: {}\n\n\nDownload verified successfully\n\n",
            elapsed(started)
        ));
        Ok(())
    }

    pub(super) fn erase_all(&mut self) -> Outcome {
        self.out.line("\nMass erase ...");
        self.erase_silently(self.model.flash.all_sectors().map(|sector| sector.number).collect())?;
        self.out.line("\nMass erase successfully achieved");
        Ok(())
    }

    pub(super) fn erase(&mut self, sectors: &[u32]) -> Outcome {
        let memory = if self.model.has_external_flash() { "external" } else { "internal" };
        for run in sectors.chunk_by(|sector, next| sector + 1 == *next) {
            self.out.line(match run {
                [first, .., last] => format!("Erasing {memory} memory sectors [{first} {last}]"),
                _ => format!("Erasing {memory} memory sector {}", run[0]),
            });
        }
        let index = |code: &u32| self.model.flash.all_sectors().find(|sector| self.sector_code(sector.number) == *code);
        self.erase_silently(sectors.iter().map(|code| index(code).map_or(u32::MAX, |sector| sector.number)).collect())
    }

    /// The programmer's number for a sector. Those that a smaller part lacks may or may not be counted.
    fn sector_code(&self, index: u32) -> u32 {
        let gap =
            self.model.flash.gap.filter(|&(count, _)| index >= count && !self.probe.has(Quirk::SectorsNumberedOn));
        index + gap.map_or(0, |(_, missing)| missing)
    }

    pub(super) fn start_loader(&mut self) -> Result<(), Refusal> {
        if !self.knows_flash() {
            return Err(Refusal::Failed);
        }
        if !self.loader_started {
            self.link.operate(Operation::StartLoader)?;
            self.loader_started = true;
        }
        Ok(())
    }

    fn knows_flash(&self) -> bool {
        self.identified && (self.has_external_loader || !self.model.has_external_flash())
    }

    fn erase_for(&mut self, segments: &[Segment]) -> Outcome {
        for (index, segment) in segments.iter().enumerate() {
            self.out.line(format!("Erasing memory corresponding to segment {index}:"));
            let sectors = self.model.flash.sectors_touched(segment.address, segment.end());
            if self.knows_flash() && !sectors.is_empty() {
                self.erase(&sectors.into_iter().map(|index| self.sector_code(index)).collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }

    fn erase_silently(&mut self, sectors: Vec<u32>) -> Outcome {
        let disturbed = self.probe.has(Quirk::HotplugWriteFails)
            && self.mode == ConnectMode::HotPlug
            && !self.model.has_external_flash();
        let erased =
            !disturbed && self.start_loader().and_then(|()| self.link.operate(Operation::Erase { sectors })).is_ok();
        erased.then_some(()).ok_or_else(|| fatal("failed to erase memory\n\n\nError: failed to erase memory"))
    }

    fn program(&mut self, segments: &[Segment]) -> Result<(), Refusal> {
        let in_ram =
            |segment: &Segment| self.model.rams.iter().any(|ram| segment.address.wrapping_sub(ram.base) < ram.len);
        let (ram, flash): (Vec<_>, Vec<_>) = segments.iter().cloned().partition(in_ram);
        if !flash.is_empty() {
            self.start_loader()?;
            self.link.operate(Operation::Program(flash))?;
        }
        ram.into_iter().try_for_each(|segment| self.link.operate(Operation::Write(segment)))
    }
}

pub fn base_name(file: &str) -> String {
    Path::new(file).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn parse(name: &str, bytes: Vec<u8>, address: Option<u32>) -> Result<Vec<Segment>, Failure> {
    let segments = match (name.rsplit('.').next(), address) {
        (Some("bin"), Some(address)) => Some(vec![Segment { address, bytes }]),
        (Some("bin"), None) => {
            return Err(fatal("You must enter the write address to download binary file for STM32 MCU devices."));
        }
        (Some("hex"), _) => segment::from_intel_hex(&String::from_utf8_lossy(&bytes)),
        _ => None,
    };
    segments.ok_or_else(|| fatal(format!("the bench's programmer takes only .bin and valid .hex files, not {name}")))
}

fn rounded_size(len: usize) -> String {
    match len {
        0..0x400 => format!("{len}.00 B"),
        0x400..0x10_0000 => format!("{:.2} KB", len as f64 / 1024.0),
        _ => format!("{:.2} MB", len as f64 / 1024.0 / 1024.0),
    }
}
