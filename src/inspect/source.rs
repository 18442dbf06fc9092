//! Where memory and registers come from: a live target, or a dump of one.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use super::{Inspector, Program, aside};
use crate::base::{DeviceId, Failure, Span};
use crate::cortexm::Cpu;
use crate::devicedb::{Devices, Part};
use crate::effects::Consent;
use crate::image::Sparse;
use crate::probe::{Saved, Snapshot, Station, Target};
use crate::svd::{Chip, RegisterMap};
use crate::verify::{self, Verdict};

/// What a tool that takes `dump_path` reads through.
pub type Source = Inspector<Subject>;

pub enum Subject {
    Live(Box<Target>),
    Dump(Box<Saved>, Arc<Part>),
}

/// A target or a dump, borrowed.
pub enum Side<'a, T> {
    Live(T),
    Dump(&'a Saved, &'a Arc<Part>),
}

/// What an [`Inspector`] can read.
pub trait Readable: Send + Sync {
    fn side(&self) -> Side<'_, &Target>;
    fn side_mut(&mut self) -> Side<'_, &mut Target>;
}

impl Readable for Target {
    fn side(&self) -> Side<'_, &Target> {
        Side::Live(self)
    }

    fn side_mut(&mut self) -> Side<'_, &mut Target> {
        Side::Live(self)
    }
}

impl Readable for Subject {
    fn side(&self) -> Side<'_, &Target> {
        match self {
            Self::Live(target) => Side::Live(target),
            Self::Dump(saved, part) => Side::Dump(saved, part),
        }
    }

    fn side_mut(&mut self) -> Side<'_, &mut Target> {
        match self {
            Self::Live(target) => Side::Live(target),
            Self::Dump(saved, part) => Side::Dump(saved, part),
        }
    }
}

impl From<Inspector> for Source {
    fn from(live: Inspector) -> Self {
        let Inspector { target, program, map, stated, consent, identified, loaded, misfit } = live;
        Self { target: Subject::Live(Box::new(target)), program, map, stated, consent, identified, loaded, misfit }
    }
}

impl Source {
    /// Needs no probe. ST's files are used if they are there, for names.
    pub async fn of_dump(
        station: &Station,
        path: PathBuf,
        program: Option<Arc<Program>>,
        svd: Option<&str>,
    ) -> Result<Self, Failure> {
        let saved = aside(move || Saved::read(&path)).await?;
        let (device, install) = (&saved.dump.record.device, station.install().ok());
        let (id, name) = (DeviceId(device.id), device.name.as_deref());
        let database = install.as_ref().and_then(|install| install.devices.vendor_folder().map(PathBuf::from));
        // Not the install's own table, which would remember this file's word for a live target.
        let part = Devices::new(station.board_file.clone(), database).part(id, name);
        let (device_name, board) = (device.name.clone(), device.board.clone());
        let chip = Chip { device_id: Some(id), device_name, board, cpu: Some(saved.dump.cpu) };
        let library = install.map(|install| install.svd_files.clone()).unwrap_or_default();
        let checksum = saved.dump.record.image.as_ref().and_then(|image| image.loaded_elf_crc32);
        let loaded = checksum.map(|checksum| station.loaded_elf(&device.probe_serial, checksum));
        let (target, map) = (Subject::Dump(Box::new(saved), part), Arc::new(RegisterMap::new(library, chip, svd)));
        // Reading a file has no effects.
        Ok(Self {
            target,
            program,
            map,
            stated: Arc::new([]),
            consent: Consent::Given,
            identified: None,
            loaded,
            misfit: None,
        })
    }
}

impl<T: Readable> Inspector<T> {
    pub fn dump(&self) -> Option<&Saved> {
        match self.target.side() {
            Side::Live(_) => None,
            Side::Dump(saved, _) => Some(saved),
        }
    }

    pub fn is_dump(&self) -> bool {
        self.dump().is_some()
    }

    pub fn cpu(&self) -> Cpu {
        match self.target.side() {
            Side::Live(target) => target.identity.cpu,
            Side::Dump(saved, _) => saved.dump.cpu,
        }
    }

    pub fn part(&self) -> Arc<Part> {
        match self.target.side() {
            Side::Live(target) => target.part(),
            Side::Dump(_, part) => part.clone(),
        }
    }

    /// As much of the start of `span` as a dump has, which may be nothing. A target has it all.
    pub fn readable_part(&self, span: Span) -> Span {
        let Some(saved) = self.dump() else { return span };
        let mut held = saved.dump.memory.spans().chain(constant_of(&self.program).spans());
        let start = held.find(|held| held.contains(span.start)).and_then(|held| held.intersection(span));
        start.unwrap_or(Span::new(span.start, 0))
    }

    /// The core's registers and `spans`, from one halt. A core that ran is resumed, and the verdict
    /// covers that, the halt and the words.
    pub async fn snapshot(&mut self, spans: &[Span]) -> Result<(Snapshot, Verdict), Failure> {
        let reads = if self.is_dump() { Vec::new() } else { self.clear(spans).await? };
        let (snapshot, halt) = match self.target.side_mut() {
            Side::Dump(saved, _) => (saved.snapshot(spans, constant_of(&self.program))?, None),
            Side::Live(target) => {
                let earlier = target.look().await?;
                let snapshot = target.snapshot(&earlier, reads, Vec::new()).await?;
                let halt = verify::one_halt(&snapshot);
                (snapshot, Some(halt))
            }
        };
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
