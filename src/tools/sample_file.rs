//! What the tools that sample share: `save_to`, and the note on a program that had already failed.

use std::time::SystemTime;

use super::arguments::invalid;
use super::{Call, report};
use crate::base::{Failure, ProbeSerial, files};
use crate::inspect::aside;
use crate::samples::{Captions, Destination, FileFormat};
use crate::verify::{SampleCheck, Verdict};

pub async fn destination(call: &Call, formats: &[FileFormat]) -> Result<Option<Destination>, Failure> {
    let Some(path) = call.args.path("save_to") else { return Ok(None) };
    let format = FileFormat::of(path).filter(|format| formats.contains(format)).ok_or_else(|| {
        let endings: Vec<&str> = formats.iter().map(|format| format.extension()).collect();
        invalid("save_to", format!("must end in .{}", endings.join(" or .")))
    })?;
    let destination = Destination { path: path.to_owned(), format };
    aside(move || destination.check().map(|()| Some(destination))).await
}

/// Writes what `render` makes, and shows it if it is a picture. Returns `verdict`, unless that fails.
pub async fn save(
    call: &Call,
    serial: &ProbeSerial,
    destination: Destination,
    verdict: Verdict,
    render: impl FnOnce(&Captions) -> Result<Vec<u8>, Failure> + Send + 'static,
) -> Verdict {
    let source = format!("probe {serial}{}", if call.station.is_simulated() { " (simulated)" } else { "" });
    let (call, captions) = (call.clone(), Captions { source, warning: warning(&verdict) });
    let saved = aside(move || {
        let bytes = render(&captions)?;
        if destination.format == FileFormat::Png {
            call.journal().show(bytes.clone());
        }
        let written = destination.write(&bytes).map(|older| report::older_file(call.journal(), older));
        // The samples cannot be taken again, so they are kept somewhere.
        let place = match written {
            Ok(()) => Some(destination.path.to_string_lossy().into_owned()),
            Err(_) => rescue(&call, destination.format, &bytes),
        };
        call.journal().note_some("saved_to", place);
        written
    });
    if let Err(failure) = saved.await { verdict.and(failure.into()) } else { verdict }
}

/// Not among the files of long results, of which only the last few are kept.
fn rescue(call: &Call, format: FileFormat, bytes: &[u8]) -> Option<String> {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).ok()?;
    let name = format!("{}-samples.{}", now.as_micros(), format.extension());
    let path = call.station.settings.data_folder.join("samples").join(name);
    files::write_whole(&path, bytes).ok().map(|()| path.to_string_lossy().into_owned())
}

pub fn note_trouble_before(call: &Call, check: &SampleCheck) {
    let note = check.trouble_before().map(|trouble| format!("From before the sampling: {}.", trouble.message));
    call.journal().note_some("core_note", note);
}

fn warning(verdict: &Verdict) -> Option<String> {
    match verdict {
        Verdict::Verified(_) => None,
        Verdict::Unverified(gap) => Some(format!("Unverified: {}", gap.because)),
        Verdict::Failed(failure) => Some(format!("Failed: {}", failure.message)),
    }
}
