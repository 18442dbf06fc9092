//! Writing the table or the plot that `save_to` asks for.

use std::time::SystemTime;

use super::{Captions, Destination, FileFormat};
use crate::base::{Failure, files};
use crate::ops::inspect::in_background;
use crate::reports::{Picture, report};
use crate::session::Session;
use crate::verify::{self, Verdict};

report! {
    pub struct SavedSamples {
        /// Where the table or the plot is.
        saved_to: Option<String>,
        /// The new name of the file that was there.
        older_file_kept_as: Option<String>,
        picture: Picture,
    }
}

/// Writes what `render` makes, and returns `verdict` unless that fails. The call must have let go of its board.
pub async fn save(
    session: &Session,
    destination: Destination,
    verdict: Verdict,
    render: impl FnOnce(&Captions) -> Result<Vec<u8>, Failure> + Send + 'static,
    report: &mut SavedSamples,
) -> Verdict {
    // A plot may be seen without its result, so it too says only what has passed the last check.
    let verdict = session.with_ledger(|ledger, lost| verify::seal(verdict, ledger, lost)).into_verdict();
    let serial = session.log().probe.as_ref().map(ToString::to_string).unwrap_or_default();
    let source = format!("probe {serial}{}", if session.host.is_simulated() { " (simulated)" } else { "" });
    let status = if matches!(verdict, Verdict::Failed(_)) { "Failed" } else { "Unverified" };
    let captions = Captions { source, warning: verdict.shortfall().map(|why| format!("{status}: {why}")) };
    let spare_folder = session.host.settings.data_folder.join("samples");
    let saved = in_background(move || {
        let bytes = render(&captions)?;
        let written = destination.write(&bytes);
        let place = match written {
            Ok(_) => Some(destination.path),
            // The samples cannot be taken again, so they are kept somewhere.
            Err(_) => SystemTime::UNIX_EPOCH.elapsed().ok().and_then(|now| {
                let path = spare_folder.join(format!("{}-samples.{}", now.as_micros(), destination.format.extension()));
                files::write_whole(&path, &bytes).ok().map(|()| path)
            }),
        };
        Ok((Some(bytes).filter(|_| destination.format == FileFormat::Png), place, written))
    });
    let written = saved.await.and_then(|(picture, place, written)| {
        (report.picture, report.saved_to) = (Picture(picture), place.map(|path| path.display().to_string()));
        report.older_file_kept_as = written?.map(|path| path.display().to_string());
        Ok(())
    });
    if let Err(failure) = written { verdict.and(failure.into()) } else { verdict }
}
