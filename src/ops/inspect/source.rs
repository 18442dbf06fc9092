//! Where memory and registers come from: a live target, or a dump of one.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use super::{Inspector, Naming, Program, in_background};
use crate::base::{DeviceId, Failure, Span};

use crate::devicedb::Devices;
use crate::effects::Consent;
use crate::program::image::Sparse;
use crate::session::{DumpReader, Readable, Saved, Session, Snapshot, loaded};
use crate::svd::{Chip, RegisterMap};
use crate::verify::{self, Verdict};

/// What a tool that takes `dump_path` reads through.
pub type Source = Inspector<Box<dyn Readable>>;

impl From<Inspector> for Source {
    fn from(live: Inspector) -> Self {
        let Inspector { target, program, map, stated, consent, loaded, mismatch } = live;
        Self { target: Box::new(target), program, map, stated, consent, loaded, mismatch }
    }
}

impl Source {
    /// Needs no probe. ST's files are used if they are there, for names.
    pub async fn of_dump(
        session: &Session,
        path: PathBuf,
        program: Option<Arc<Program>>,
        naming: Naming<'_>,
    ) -> Result<Self, Failure> {
        let saved = in_background(move || Saved::read(&path)).await?;
        let host = &session.host;
        session.log().simulated = Some(saved.dump.record.simulated);
        let (device, install) = (&saved.dump.record.device, host.install().ok());
        let (id, name) = (DeviceId(device.id), device.name.as_deref());
        let database = install.as_ref().and_then(|install| install.devices.vendor_folder().map(PathBuf::from));
        // Not the install's own table, which would remember this file's word for a live target.
        let part = Devices::new(host.board_file.clone(), database).part(id, name).seen_from(saved.dump.cpu);
        let (device_name, board) = (device.name.clone(), device.board.clone());
        let chip = Chip { device_id: Some(id), device_name, board, cpu: Some(saved.dump.cpu) };
        let library = install.map(|install| install.svd_files.clone()).unwrap_or_default();
        let checksum = saved.dump.record.image.as_ref().and_then(|image| image.loaded_elf_crc32);
        let loaded = checksum.map(|checksum| loaded::of_dump(host, &device.probe_serial, checksum));
        let target = Box::new(DumpReader { saved, part, constant: constant_of(&program).clone() });
        let map = Arc::new(RegisterMap::new(library, chip, naming.svd));
        // Reading a file has no effects.
        Ok(Self { target, program, map, stated: Arc::new([]), consent: Consent::Given, loaded, mismatch: None })
    }
}

impl<T: Readable> Inspector<T> {
    pub fn is_dump(&self) -> bool {
        self.target.dump().is_some()
    }

    /// As much of the start of `span` as a dump has, which may be nothing. A target has it all.
    pub fn readable_part(&self, span: Span) -> Span {
        let Some(saved) = self.target.dump() else { return span };
        let held = Span::merge(saved.dump.memory.spans().chain(constant_of(&self.program).spans()), 0);
        let start = held.iter().find(|held| held.contains(span.start)).and_then(|held| held.intersection(span));
        start.unwrap_or(Span::new(span.start, 0))
    }

    /// The core's registers and `spans`, from one halt. A core that ran is resumed, and the verdict
    /// covers that, the halt and the words.
    pub async fn snapshot(&mut self, spans: &[Span]) -> Result<(Snapshot, Verdict), Failure> {
        let reads = self.clear(spans).await?;
        let earlier = self.target.look().await?;
        let snapshot = self.target.snapshot(&earlier, reads, Vec::new()).await?;
        let halt = (!self.is_dump()).then(|| verify::one_halt(&snapshot));
        let words = self.believes(&snapshot.readout, spans);
        let verdict = match halt {
            Some(halt) if spans.is_empty() => halt,
            Some(halt) => halt.and(words),
            None => words,
        };
        Ok((snapshot, verdict))
    }
}

pub(super) fn constant_of(program: &Option<Arc<Program>>) -> &Sparse {
    static NOTHING: LazyLock<Sparse> = LazyLock::new(Sparse::default);
    program.as_ref().map_or(&NOTHING, |program| &program.constant)
}
