//! The file of `-f`. Level 16 is the lowest that has the packets and the DFSR line.

use std::fs::File;
use std::io::Write;
use std::time::Instant;

use super::args::Settings;

const DETAILED: u32 = 16;

pub struct Log {
    file: Option<File>,
    started: Instant,
}

impl Log {
    pub fn create(settings: &Settings) -> Log {
        let file = settings.log_file.as_ref().and_then(|path| File::create(path).ok());
        Log { file: file.filter(|_| settings.log_level >= DETAILED), started: Instant::now() }
    }

    pub fn note(&mut self, function: &str, text: &str) {
        if let Some(file) = &mut self.file {
            let line = format!("[{:.3}] {function}():  {text}\n", self.started.elapsed().as_secs_f64());
            // Debugging goes on without its log.
            let _ = file.write_all(line.as_bytes());
        }
    }
}
