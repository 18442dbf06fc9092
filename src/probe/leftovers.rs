//! Clearing up after a process of ours that was killed.

use std::path::PathBuf;
use std::time::Duration;

use super::locks::poll;
use super::{Lease, Station};
use crate::base::{Failure, drafts, files};
use crate::clt::process::Group;

const SERVER_FILE: &str = "gdbserver.pid";
const SERVER_EXIT_WAIT: Duration = Duration::from_secs(5);

impl Station {
    pub(super) fn clear_abandoned_drafts(&self) {
        let settings = &self.settings;
        let folders = [settings.run_folder.clone(), settings.results_folder(), settings.cache_folder.clone()];
        for folder in folders.into_iter().chain(files::entries(&settings.backup_folder())) {
            drafts::clear_abandoned(&folder);
        }
    }
}

impl Lease {
    /// So that whoever has the probe after our death can let this GDB server end first.
    pub(super) fn record_server(&self, server: Group) {
        let _ = std::fs::write(self.server_file(), server.id().to_string());
    }

    /// `holder` died with the probe's lock. What it did last is in no record.
    pub(super) async fn take_over_from(&mut self, holder: &str) -> Result<(), Failure> {
        self.forget_recall();
        let note = format!("The last user of this probe ({holder}) ended without letting go; the core may be halted.");
        self.journal().note("takeover_note", note);

        // Its GDB server was signalled as it died. That is only waited for: the number may be another's by now.
        let recorded = std::fs::read_to_string(self.server_file()).ok().and_then(|text| text.parse::<u32>().ok());
        let Some(server) = recorded else { return Ok(()) };
        let folder = self.folder();
        let has_ended = || {
            let command_line = std::fs::read(format!("/proc/{server}/cmdline")).unwrap_or_default();
            memchr::memmem::find(&command_line, folder.as_os_str().as_encoded_bytes()).is_none().then_some(())
        };
        self.errand.within(SERVER_EXIT_WAIT, poll(has_ended)).await.map(drop)
    }

    fn server_file(&self) -> PathBuf {
        self.folder().join(SERVER_FILE)
    }
}
