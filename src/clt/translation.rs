//! From a batch to the programmer's commands, and from what it printed back to a reply.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use super::probe::StProbe;
use super::programmer::{self, Mode, OptionBytes, Step, Transcript};
use crate::base::locks::unusable;
use crate::base::{ErrorKind, Failure, ProbeSerial, Span, files, locked};
use crate::effects;
use crate::engine::{Batch, Cause, Connection, Entry, Op, Reply, Resumed, Route, Wording};
use crate::program::image::{self, Run};

pub(super) const UPLOAD_FILE: &str = "upload.bin";
const DOWNLOAD_FILE: &str = "download.hex";
/// For what flash holds just before a write. More would make a chain that some programmers cut short.
const LAST_LOOK_FILES: [&str; 2] = ["before-1.bin", "before-2.bin"];
/// Memory beyond this size is saved to a file, not printed.
const LONGEST_PRINTED: u32 = 1024;
/// Reading this much prints more than a pipe holds, which keeps the core halted until we read on.
/// Only Linux lets the pipe be made small.
pub(super) const PAUSING_READ: u32 = if cfg!(target_os = "linux") { 4 << 10 } else { 32 << 10 };

/// The commands for one batch.
pub(super) struct Chain {
    pub route: Route,
    pub mode: Mode,
    pub steps: Vec<Step>,
    folder: PathBuf,
}

impl Chain {
    /// Also writes the file to be downloaded, and removes those that an upload must not find.
    pub fn of(probe: &StProbe, batch: &Batch<'_>) -> Result<Self, Failure> {
        let (mode, mut steps) = match &batch.entry {
            Entry::HotPlug => (Mode::HotPlug, Vec::new()),
            Entry::UnderReset | Entry::Stopped => (Mode::UnderReset, Vec::new()),
            Entry::ResetPulse => (Mode::ResetPulse, Vec::new()),
            Entry::Loader(name) => (Mode::HotPlug, vec![Step::Loader(probe.st.tools.external_loader(name)?)]),
        };
        let writes = batch.ops.iter().any(Op::changes_flash);
        let mut upload_files = if writes { &LAST_LOOK_FILES[..] } else { &[UPLOAD_FILE] }.iter().copied();
        let mut bulk = longest_plain_read(&batch.ops);
        for op in &batch.ops {
            let mut upload = |span| upload_files.next().map(|file| Step::Upload(span, file));
            steps.extend(match op {
                &Op::Read(span) if bulk.take_if(|bulk| *bulk == span).is_some() => upload(span),
                &Op::Read(span) => Some(Step::Read(span)),
                &Op::ReadFlash(span) | &Op::RecheckFlash(span) => upload(span),
                &Op::ReadAndPause { within, least } => {
                    let len = if batch.pause.is_some() { PAUSING_READ.min(within.len).max(least) } else { least };
                    Some(Step::Read(Span::new(within.start, len)))
                }
                &Op::WriteWord(address, word) => Some(Step::WriteWord(address, word)),
                &Op::WriteByte(address, byte) => Some(Step::WriteByte(address, byte)),
                Op::Halt => Some(Step::Halt),
                Op::Registers | Op::Position => Some(Step::Registers),
                Op::Resume => Some(Step::Run),
                Op::OptionBytes => Some(Step::ShowOptionBytes),
                Op::Sectors => None,
                Op::Program(bytes) => {
                    // From our own parse of the user's file, which the programmer might read otherwise.
                    let path = probe.folder.join(DOWNLOAD_FILE);
                    std::fs::write(&path, image::hex::write(bytes, None))
                        .map_err(|error| unusable(format!("cannot write {}: {error}", path.display())))?;
                    Some(Step::Download(DOWNLOAD_FILE))
                }
                Op::EraseSectors(sectors) => Some(Step::EraseSectors(sectors.clone())),
                Op::EraseAll => Some(Step::EraseAll),
            });
        }
        Self::of_steps(probe, batch.route, mode, steps)
    }

    pub fn of_steps(probe: &StProbe, route: Route, mode: Mode, steps: Vec<Step>) -> Result<Self, Failure> {
        for step in &steps {
            let Step::Upload(_, file) = step else { continue };
            let path = probe.folder.join(file);
            if std::fs::remove_file(&path).is_err() && path.exists() {
                return Err(unusable(format!("cannot remove {}", path.display())));
            }
        }
        Ok(Self { route, mode, steps, folder: probe.folder.clone() })
    }

    pub fn reply(&self, probe: &StProbe, transcript: &Transcript) -> Reply {
        let banner = &transcript.banner;
        let is_cut_short = transcript.reads.is_empty() && transcript.errors.is_empty() && !transcript.was_killed;
        let mut reply = Reply {
            connection: Connection { is_cut_short, ..banner.connection() },
            reads: self.reads(transcript),
            registers: transcript.registers.clone(),
            may_have_reset: self.may_have_reset(transcript),
            erased_sectors: transcript.erases.clone(),
            claims_write: transcript.download_claimed,
            was_killed: transcript.was_killed,
            has_complained: !transcript.errors.is_empty(),
            ..Reply::empty(programmer::cause(transcript, self.route.interface))
        };
        if self.steps.contains(&Step::ShowOptionBytes) {
            reply.option_bytes = OptionBytes::parse(&transcript.text).fields;
        }
        if let Some((_, rest)) = transcript.text.split_once("Core run") {
            let since = Transcript::parse(rest);
            let later = since.reads.iter().filter(|block| block.is_whole()).count();
            reply.resumed = Some(Resumed { reads_before: reply.reads.len().saturating_sub(later) });
        }
        if let Some(failure) = self.lack_of_room(&reply) {
            reply.cause = Cause { failure, wording: Wording::Whole };
        }
        let answered = banner.serial.as_deref().map(ProbeSerial::as_listed);
        if answered.as_ref() != Some(&probe.serial) {
            *locked(&probe.st.sole_probe) = None;
        }
        reply.aborted = answered.filter(|other| *other != probe.serial).map(|other| {
            Failure::new(ErrorKind::WrongProbe, format!("probe {other} answered in place of {}", probe.serial))
                .next("Call list_probes, and use a serial from it.")
        });
        reply
    }

    fn reads(&self, transcript: &Transcript) -> Vec<Run> {
        let mut printed = BTreeMap::new();
        let arrived = |step: &Step| match *step {
            Step::Read(span) => {
                let bytes = printed.entry(span).or_insert_with(|| transcript.bytes_of(span)).next()?;
                Some(Run { address: span.start, bytes })
            }
            Step::Upload(span, file) => {
                let path = self.folder.join(file);
                let bytes = files::read(&path, span.len.into()).ok();
                let _ = std::fs::remove_file(&path);
                let bytes = bytes.filter(|bytes| bytes.len() == span.len as usize && transcript.upload_claimed)?;
                Some(Run { address: span.start, bytes })
            }
            _ => None,
        };
        self.steps.iter().filter_map(arrived).collect()
    }

    /// A resetting connect that fails has pulsed the reset line all the same. Whether a loader resets is not recorded.
    fn may_have_reset(&self, transcript: &Transcript) -> bool {
        use ErrorKind::{NoProbe, OldFirmware, ProbeBusy, ProbeNotOpenable, SerialNotFound};
        let banner = &transcript.banner;
        let never_opened = banner.serial.is_none()
            && matches!(
                transcript.error_kind(),
                Some(NoProbe | SerialNotFound | ProbeNotOpenable | ProbeBusy | OldFirmware)
            );
        let resets = self.mode != Mode::HotPlug
            || matches!(self.steps.first(), Some(Step::Loader(_)))
            || banner.connect_mode.as_deref().is_some_and(|said| said != "Hot Plug");
        resets && !never_opened
    }

    /// What the programmer says of a full disk is not known, so the disk is tried when an upload is missing.
    fn lack_of_room(&self, reply: &Reply) -> Option<Failure> {
        let span = self.steps.iter().find_map(|step| match *step {
            Step::Upload(span, UPLOAD_FILE) if reply.bytes_of(span).next().is_none() => Some(span),
            _ => None,
        })?;
        let path = self.folder.join(UPLOAD_FILE);
        let mut filler = std::io::repeat(0xFF).take(span.len.into());
        let written = File::create(&path).and_then(|mut file| std::io::copy(&mut filler, &mut file));
        let _ = std::fs::remove_file(&path);
        written.err().map(|error| unusable(format!("cannot write {}: {error}", path.display())))
    }
}

/// The read that gains most from going to a file. What a chain does after a second upload is not known.
fn longest_plain_read(ops: &[Op]) -> Option<Span> {
    let plain = ops.iter().filter_map(|op| match *op {
        Op::Read(span) if span.len > LONGEST_PRINTED && !effects::has_registers(span) => Some(span),
        _ => None,
    });
    plain
        .max_by_key(|span| span.len)
        .filter(|_| !ops.iter().any(|op| matches!(op, Op::ReadFlash(_) | Op::RecheckFlash(_))))
}
