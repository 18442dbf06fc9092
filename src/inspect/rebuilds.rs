//! Holding the caller's ELF against the one that we loaded, when the target's bytes fit both.

use std::sync::Arc;

use super::{Inspector, Program, Readable};
use crate::variables::DebugInfo;
use crate::verify::{self, Verdict};

/// The build that we loaded, where that is another file with the caller's bytes.
#[derive(Clone)]
pub enum Twin {
    Kept(Arc<Program>),
    /// Our copy of it is gone or damaged.
    Lost,
}

/// What the caller's ELF was not seen to describe as the loaded one does.
#[derive(Clone)]
pub struct Misfit {
    what: String,
    was_compared: bool,
}

impl Twin {
    /// `differs` names what it finds laid out otherwise in the twin. `what` is all that it would look at.
    pub fn misfit(&self, what: &str, differs: impl FnOnce(&DebugInfo) -> Option<String>) -> Option<Misfit> {
        match self {
            Self::Kept(twin) => Some(Misfit { what: differs(twin.parse_names().ok()?)?, was_compared: true }),
            Self::Lost => Some(Misfit { what: what.to_owned(), was_compared: false }),
        }
    }
}

impl<T: Readable> Inspector<T> {
    /// Its names are indexed, so [`Twin::misfit`] parses nothing.
    pub async fn twin(&self) -> Option<Twin> {
        let (program, loaded) = self.program.as_ref().zip(self.loaded.as_ref())?;
        if loaded.checksum == program.checksum {
            return None;
        }
        match Program::load(loaded.path.clone()).await {
            // If the target holds the caller's bytes all the same, someone else has loaded them since.
            Ok(twin) if twin.constant != program.constant => None,
            Ok(twin) if twin.names().await.is_ok() => Some(Twin::Kept(twin)),
            _ => Some(Twin::Lost),
        }
    }

    /// The checksum of the ELF that we loaded, if the target's bytes fit that.
    pub(super) async fn loaded_checksum(&self) -> Option<u32> {
        let (program, loaded) = self.program.as_ref().zip(self.loaded.as_ref())?;
        (loaded.checksum == program.checksum || self.twin().await.is_some()).then_some(loaded.checksum)
    }

    /// The caller's ELF has been loaded afresh.
    pub fn forget_twin(&mut self) {
        (self.loaded, self.misfit) = (None, None);
    }

    /// From here on, the call's ELF does not count as the program's.
    pub fn note_misfit(&mut self, misfit: Option<Misfit>) {
        self.misfit = self.misfit.take().or(misfit);
    }

    pub(super) async fn check_layout(&mut self, names: &DebugInfo, path: &str) {
        let Some(twin) = self.twin().await else { return };
        let what = format!("`{path:.80}`");
        self.note_misfit(twin.misfit(&what, |other| names.disagrees_on(other, path).then(|| what.clone())));
    }

    /// `None` unless this call has used a name that the loaded ELF lays out otherwise.
    pub fn layout_doubt(&self) -> Option<Verdict> {
        self.misfit.as_ref().map(|misfit| verify::other_layout(&misfit.what, misfit.was_compared))
    }

    pub(super) fn unless_misfit(&self, claim: Verdict) -> Verdict {
        self.layout_doubt().into_iter().fold(claim, Verdict::and)
    }
}
