//! Holding the caller's ELF against the one that we loaded, when the target's bytes fit both.

use std::sync::Arc;

use super::{Inspector, Program};
use crate::program::variables::DebugInfo;
use crate::session::Readable;
use crate::verify::{self, Verdict};

/// The build that we loaded, where that is another file with the caller's bytes.
#[derive(Clone)]
pub enum LoadedBuild {
    Kept(Arc<Program>),
    /// Our copy of it is gone or damaged.
    Lost,
}

/// What the caller's ELF was not seen to describe as the loaded one does.
#[derive(Clone)]
pub struct LayoutMismatch {
    what: String,
    was_compared: bool,
}

impl LoadedBuild {
    /// `differs` names what it finds laid out otherwise in that build. `what` is all that it would look at.
    pub fn mismatch(&self, what: &str, differs: impl FnOnce(&DebugInfo) -> Option<String>) -> Option<LayoutMismatch> {
        match self {
            Self::Kept(loaded_build) => {
                Some(LayoutMismatch { what: differs(loaded_build.parse_names().ok()?)?, was_compared: true })
            }
            Self::Lost => Some(LayoutMismatch { what: what.to_owned(), was_compared: false }),
        }
    }
}

impl<T: Readable> Inspector<T> {
    /// Its names are indexed, so [`LoadedBuild::mismatch`] parses nothing.
    pub async fn loaded_build(&self) -> Option<LoadedBuild> {
        let (program, loaded) = self.program.as_ref().zip(self.loaded.as_ref())?;
        if loaded.checksum == program.checksum {
            return None;
        }
        match Program::load(loaded.path.clone()).await {
            // If the target holds the caller's bytes all the same, someone else has loaded them since.
            Ok(loaded_build) if loaded_build.constant != program.constant => None,
            Ok(loaded_build) if loaded_build.names().await.is_ok() => Some(LoadedBuild::Kept(loaded_build)),
            _ => Some(LoadedBuild::Lost),
        }
    }

    /// The checksum of the ELF that we loaded, if the target's bytes fit that.
    pub(super) async fn loaded_checksum(&self) -> Option<u32> {
        let (program, loaded) = self.program.as_ref().zip(self.loaded.as_ref())?;
        (loaded.checksum == program.checksum || self.loaded_build().await.is_some()).then_some(loaded.checksum)
    }

    /// The target was seen to run the caller's bytes. The build that we loaded with those bytes has the better claim.
    pub async fn remember_program(&mut self) {
        if self.loaded_build().await.is_none()
            && let Some((program, board)) = self.program.as_ref().zip(self.target.board())
        {
            program.remember_on(board);
        }
    }

    /// The caller's ELF has been loaded afresh.
    pub fn forget_loaded_build(&mut self) {
        (self.loaded, self.mismatch) = (None, None);
    }

    /// From here on, the call's ELF does not count as the program's.
    pub fn note_mismatch(&mut self, mismatch: Option<LayoutMismatch>) {
        self.mismatch = self.mismatch.take().or(mismatch);
    }

    pub(super) async fn check_layout(&mut self, names: &DebugInfo, path: &str) {
        let Some(loaded_build) = self.loaded_build().await else { return };
        let what = format!("`{path:.80}`");
        self.note_mismatch(loaded_build.mismatch(&what, |other| names.disagrees_on(other, path).then(|| what.clone())));
    }

    /// `None` unless this call has used a name that the loaded ELF lays out otherwise.
    pub fn layout_doubt(&self) -> Option<Verdict> {
        self.mismatch.as_ref().map(|mismatch| verify::other_layout(&mismatch.what, mismatch.was_compared))
    }

    pub(super) fn unless_layout_differs(&self, claim: Verdict) -> Verdict {
        self.layout_doubt().into_iter().fold(claim, Verdict::and)
    }
}
