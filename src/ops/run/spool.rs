//! A file among the results that grows as a run goes on, so that memory does not.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use crate::base::settings::Settings;
use crate::program::testing::Case;
use crate::reports::files::bulk_path;

const LIMIT: u64 = 64 << 20;

pub struct Spool {
    /// `None` once it has failed.
    file: Option<(PathBuf, File)>,
    len: u64,
}

impl Spool {
    pub fn new(settings: &Settings, name: &str) -> Self {
        let create = |path: PathBuf| {
            std::fs::create_dir_all(path.parent()?).ok()?;
            let file = crate::base::drafts::file_in(path.parent()?).ok()?.persist(&path).ok()?;
            Some((path, file))
        };
        Self { file: bulk_path(settings, name, 0).and_then(create), len: 0 }
    }

    /// What does not fit is left out, with a line that says so.
    pub fn add(&mut self, text: &str) {
        let (before, after) = (self.len, self.len.saturating_add(text.len() as u64));
        self.len = after;
        let text = match (before > LIMIT, after > LIMIT) {
            (true, _) => return,
            (false, true) => "\n[The rest is left out.]\n",
            (false, false) => text,
        };
        self.file.take_if(|(_, file)| file.write_all(text.as_bytes()).is_err());
    }

    pub fn add_case(&mut self, case: &Case) {
        self.add(&(serde_json::to_string(case).unwrap_or_default() + "\n"));
    }

    /// Where it is, unless it is empty or could not be written.
    pub fn finish(self) -> Option<String> {
        let (path, _) = self.file?;
        if self.len == 0 {
            let _ = std::fs::remove_file(&path);
            return None;
        }
        Some(path.display().to_string())
    }
}
