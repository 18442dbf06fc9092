//! Reading memory in bulk, and erasing and programming flash.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

use super::lease::Owed;
use super::locks::unusable;
use super::restart::halted_core;
use super::target::resetting_chain;
use super::{Sealed, Target};
use crate::base::{ErrorKind, Failure, Span, files};
use crate::clt::process::{Child, Fate};
use crate::clt::programmer::{Mode, OUTPUT_LIMIT, OptionBytes, Step, Transcript};
use crate::clt::recording::{Program, arguments_of};
use crate::cortexm::{CPUID, CoreState, DHCSR, Dhcsr};
use crate::effects::{self, ClearedRead};
use crate::image::{self, Run, Sparse};

pub(super) const UPLOAD_FILE: &str = "upload.bin";
const DOWNLOAD_FILE: &str = "download.hex";
/// For what flash holds just before a write. More would make a chain that some programmers cut short.
const LAST_LOOK_FILES: [&str; 2] = ["before-1.bin", "before-2.bin"];
const WRITE_LOG: &str = "write.log";
const WRITE_LIMIT: Duration = Duration::from_secs(300);
const FLASH_CHANGED: &str = "flash: erased or written";
const LOADER_RAN: &str = "RAM: lost, as ST's flash loader runs there";

/// How memory is got at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Beside the running program.
    Live,
    /// With the core stopped by a reset. Erasing internal flash beside a running program fails.
    UnderReset,
    /// External flash, through the part's loader.
    Loader,
}

/// Bytes read from the target over a sound link.
#[derive(Debug, Clone)]
pub struct ReadBack {
    pub bytes: Sparse,
    /// The core slept, and memory can then read as zeros.
    pub asleep: bool,
    /// The core was to be halted throughout, and was not so at the end: a watchdog may have reset it.
    pub left_its_halt: bool,
    pub(super) _sealed: Sealed,
}

impl ReadBack {
    pub(super) fn awake(bytes: Sparse) -> Self {
        Self { bytes, asleep: false, left_its_halt: false, _sealed: Sealed }
    }
}

/// What the programmer said of an erase or write. Only a read-back tells what happened.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub complaint: Option<Failure>,
    pub erased_sectors: Vec<(u32, u32)>,
    pub output: String,
}

fn stayed_halted(transcript: &Transcript) -> bool {
    matches!(transcript.words_at(DHCSR)[..], [word] if Dhcsr(word).state() == CoreState::Halted)
}

impl Target {
    /// One launch a span: what a chain does after a failed upload is not known.
    pub async fn upload(&mut self, access: Access, reads: Vec<ClearedRead>) -> Result<ReadBack, Failure> {
        let (mut runs, mut asleep, mut left_its_halt) = (Vec::new(), false, false);
        for span in reads.iter().map(ClearedRead::span) {
            let (mode, steps) = self.chain(access, Step::Upload(span, UPLOAD_FILE)).await?;
            self.remove_upload().await?;
            let launched = self.launch(mode, &steps, None).await;
            if access == Access::Loader {
                self.state().console.mark_now();
            }
            let transcript = launched?;
            if let Some(base) = self.identity.part.boot_address().filter(|_| access == Access::UnderReset) {
                self.note_reset(halted_core(&transcript), transcript.word_at(base + 4));
            }
            let bytes = self.take_upload(span, &transcript).filter(|_| transcript.is_bracketed());
            let failure =
                || self.lack_of_room(span).unwrap_or_else(|| self.explain(&transcript, &format!("read {span}")));
            let bytes = bytes.ok_or_else(failure)?;
            runs.push(Run { address: span.start, bytes });
            let states: Vec<CoreState> =
                transcript.words_at(DHCSR).into_iter().map(|word| Dhcsr(word).state()).collect();
            asleep |= states.contains(&CoreState::Sleeping);
            left_its_halt |= access == Access::UnderReset && states != [CoreState::Halted];
        }
        let changing =
            |_| Failure::new(ErrorKind::FalseData, "two reads of the same memory differ").next("Call again.");
        Ok(ReadBack { bytes: Sparse::from_runs(runs).map_err(changing)?, asleep, left_its_halt, _sealed: Sealed })
    }

    /// The words of registers that tell how flash is laid out, as far as they could be read with the core stopped.
    pub async fn flash_registers(&mut self, addresses: &[u32]) -> Result<BTreeMap<u32, u32>, Failure> {
        let transcript = self.while_stopped(addresses.iter().copied().map(Step::word).collect()).await?;
        let words = transcript.iter().flat_map(|it| addresses.iter().filter_map(|&at| Some((at, it.word_at(at)?))));
        Ok(words.collect())
    }

    /// With no fields, if they could not be read.
    pub async fn option_bytes_under_reset(&mut self) -> Result<OptionBytes, Failure> {
        let transcript = self.while_stopped(vec![Step::ShowOptionBytes]).await?;
        Ok(transcript.map(|transcript| OptionBytes::parse(&transcript.text)).unwrap_or_default())
    }

    /// `None` unless the core was still halted after `steps`: one that runs may sleep, and give zeros.
    async fn while_stopped(&mut self, mut steps: Vec<Step>) -> Result<Option<Transcript>, Failure> {
        let reset_vector = self.identity.part.boot_address().map(|base| base + 4);
        steps.extend([DHCSR, CPUID].into_iter().chain(reset_vector).map(Step::word));
        let transcript = self.launch(Mode::UnderReset, &resetting_chain(&steps), None).await?;
        self.note_reset(halted_core(&transcript), reset_vector.and_then(|at| transcript.word_at(at)));
        Ok(Some(transcript).filter(|transcript| transcript.is_bracketed() && stayed_halted(transcript)))
    }

    /// What the programmer says of a full disk is not known, so the disk is tried.
    fn lack_of_room(&self, span: Span) -> Option<Failure> {
        let path = self.folder().join(UPLOAD_FILE);
        let mut filler = std::io::repeat(0xFF).take(span.len.into());
        let written = File::create(&path).and_then(|mut file| std::io::copy(&mut filler, &mut file));
        let _ = std::fs::remove_file(&path);
        written.err().map(|error| unusable(format!("cannot write {}: {error}", path.display())))
    }

    /// A file left by an earlier run must not pass for the next one's.
    pub(super) async fn remove_upload(&mut self) -> Result<(), Failure> {
        drop(self.clear_the_way().await?);
        let path = self.folder().join(UPLOAD_FILE);
        if std::fs::remove_file(&path).is_err() && path.exists() {
            return Err(unusable(format!("cannot remove {}", path.display())));
        }
        Ok(())
    }

    pub(super) fn take_upload(&self, span: Span, transcript: &Transcript) -> Option<Vec<u8>> {
        self.take_file(UPLOAD_FILE, span).filter(|_| transcript.upload_claimed)
    }

    fn take_file(&self, name: &str, span: Span) -> Option<Vec<u8>> {
        let path = self.folder().join(name);
        let bytes = files::read(&path, span.len.into()).ok();
        let _ = std::fs::remove_file(&path);
        bytes.filter(|bytes| bytes.len() == span.len as usize)
    }

    /// Erases every sector that `bytes` touch and programs them, from a private file. Also returns what the same
    /// launch found in the first spans of `watched`, with the core stopped, before it erased anything.
    pub async fn download(
        &mut self,
        access: Access,
        bytes: &Sparse,
        watched: &[Span],
    ) -> Result<(Attempt, Sparse), Failure> {
        drop(self.clear_the_way().await?);
        let path = self.folder().join(DOWNLOAD_FILE);
        std::fs::write(&path, image::hex::write(bytes, None))
            .map_err(|error| unusable(format!("cannot write {}: {error}", path.display())))?;
        // Beside a loader no program runs that could have changed flash.
        let looks: Vec<_> = watched.iter().zip(LAST_LOOK_FILES).filter(|_| access == Access::UnderReset).collect();
        let mut steps = Vec::new();
        for &(span, file) in &looks {
            let _ = std::fs::remove_file(self.folder().join(file));
            steps.push(Step::Upload(effects::clear(*span)?.span(), file));
        }
        steps.extend((!looks.is_empty()).then_some(Step::word(DHCSR)));
        steps.push(Step::Download(DOWNLOAD_FILE));
        let (mut attempt, transcript) = self.change_flash(access, steps, "write flash").await?;
        if !transcript.download_claimed {
            attempt.complaint.get_or_insert_with(|| self.explain(&transcript, "finish the write"));
        }
        let found = looks.into_iter().filter_map(|(span, file)| {
            let bytes = self.take_file(file, *span).filter(|_| stayed_halted(&transcript))?;
            Some(Run { address: span.start, bytes })
        });
        Ok((attempt, Sparse::from_runs(found).unwrap_or_default()))
    }

    /// Erases these sectors, or with `None` all of flash.
    pub async fn erase(&mut self, access: Access, sectors: Option<Vec<u32>>) -> Result<Attempt, Failure> {
        Ok(self.change_flash(access, vec![sectors.map_or(Step::EraseAll, Step::EraseSectors)], "erase flash").await?.0)
    }

    /// Whether this call has launched an erase or a write.
    pub fn has_changed_flash(&self) -> bool {
        self.journal().entries().changes.iter().any(|change| change == FLASH_CHANGED)
    }

    /// Runs to its end whatever becomes of the call or of this process, and keeps the probe's lock.
    async fn change_flash(
        &mut self,
        access: Access,
        work: Vec<Step>,
        task: &str,
    ) -> Result<(Attempt, Transcript), Failure> {
        let (route, log) = (self.identity.route, self.folder().join(WRITE_LOG));
        let (mode, steps) = match access {
            Access::Loader => (Mode::HotPlug, [vec![self.loader().await?, Step::word(CPUID)], work].concat()),
            Access::Live | Access::UnderReset => (Mode::UnderReset, resetting_chain(&work)),
        };
        let (mut command, _share) = self.programmer_command(route, mode, &steps).await?;
        let lock = self.state().lock.as_ref().map(|lock| lock.share());
        // A pipe would break with our death, and take the write with it.
        let streams = File::create(&log).and_then(|file| Ok((file.try_clone()?, file, lock.transpose()?)));
        let (stdout, stderr, lock) =
            streams.map_err(|error| unusable(format!("cannot write {}: {error}", log.display())))?;
        command.stdout(stdout).stderr(stderr);
        if let Some(lock) = lock {
            command.stdin(lock);
        }

        let arguments = arguments_of(&command);
        let mut child = Child::spawn(command, Fate::OutlivesUs)?;
        self.recall_flash_write();
        self.journal().changed(FLASH_CHANGED);
        self.journal().changed(LOADER_RAN);
        let started = tokio::time::Instant::now();
        let ended = tokio::select! {
            ended = tokio::time::timeout(WRITE_LIMIT, child.wait()) => ended.is_ok(),
            () = self.station.closing.cancelled() => {
                self.state().owed = None;
                return Err(Failure::new(ErrorKind::Cancelled, "the server is ending; the write goes on by itself"));
            }
        };
        child.stop(Duration::ZERO).await;
        self.errand.allow(started.elapsed());
        let mut printed = Vec::new();
        let _ = File::open(&log).and_then(|log| log.take(OUTPUT_LIMIT as u64).read_to_end(&mut printed));
        let output = String::from_utf8_lossy(&printed);
        self.station.save_transcript(&self.errand, Program::Programmer, &arguments, &output);
        let transcript = Transcript::parse(&output);
        self.record(mode, &transcript);
        self.state().owed = Some(Owed::Report);
        self.note_load();
        self.state().console.mark_now_as("flash");

        let complaint = match ended {
            true => transcript.error_kind().map(|_| self.explain(&transcript, task)),
            false => Some(
                Failure::new(
                    ErrorKind::Timeout,
                    format!("ST's programmer did not {task} in {} s", WRITE_LIMIT.as_secs()),
                )
                .next("Replug the probe and write again."),
            ),
        };
        let complained = complaint.is_some();
        Ok((
            Attempt {
                complaint,
                erased_sectors: transcript.erases.clone(),
                output: transcript.tail(if complained { 8 } else { 2 }),
            },
            transcript,
        ))
    }

    /// The connect and chain that carry out `step`.
    async fn chain(&mut self, access: Access, step: Step) -> Result<(Mode, Vec<Step>), Failure> {
        let cpuid = Step::word(CPUID);
        Ok(match access {
            Access::Live => (Mode::HotPlug, vec![cpuid.clone(), Step::word(DHCSR), step, Step::word(DHCSR), cpuid]),
            Access::Loader => (Mode::HotPlug, vec![self.loader().await?, cpuid.clone(), step, cpuid]),
            Access::UnderReset => {
                let reset_vector = self.identity.part.boot_address().map(|base| Step::word(base + 4));
                let steps: Vec<Step> = [step, Step::word(DHCSR), cpuid].into_iter().chain(reset_vector).collect();
                (Mode::UnderReset, resetting_chain(&steps))
            }
        })
    }

    /// After a flash boot the N6's loader hangs the core, for reads too, so the pins come first.
    async fn loader(&mut self) -> Result<Step, Failure> {
        let part = self.part();
        let name = part.external_loader.as_ref().map_or("", |loader| loader.value.as_str());
        let path = self.station.install()?.tools.external_loader(name)?;
        self.release_first().await;
        if let Some(pins) = part.boot_pins.filter(|_| !self.boot_pins_checked) {
            let development = self.is_development_boot(pins).await?;
            self.journal().note_some("boot_mode", development.map(|yes| if yes { "development" } else { "flash" }));
            if development != Some(true) {
                let seen =
                    if development.is_some() { "the board is in flash boot" } else { "the boot pins cannot be read" };
                let message = format!("{seen}, where ST's flash loader would hang the core; the loader was not run");
                return Err(Failure::new(ErrorKind::FlashBoot, message)
                    .next("Set BOOT1 high (development boot), power-cycle the board and call again."));
            }
            self.boot_pins_checked = true;
        }
        // The loader takes the core over. Whether the programmer resets it for that is not recorded.
        self.journal().halted(super::Seen::Unknown);
        self.journal().reset(super::Seen::Unknown);
        self.journal().changed(LOADER_RAN);
        self.recall_loader(true);
        self.state().owed = Some(Owed::Report);
        Ok(Step::Loader(path))
    }
}
