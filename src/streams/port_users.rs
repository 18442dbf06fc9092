//! Which programs have a serial port open. Opening it to find out would raise DTR, which resets some boards.

use std::path::{Path, PathBuf};

use super::serial;
use crate::base::files;

/// Those that this user may look at. `None` where the system does not tell.
pub fn users_of(path: &str) -> Option<Vec<String>> {
    Path::new("/proc/self/fd").is_dir().then_some(())?;
    let device = serial::resolved(path);
    let is_pseudo = serial::is_pseudo_terminal(&device);
    let uses = |process: &PathBuf| {
        let open: Vec<PathBuf> = files::entries(&process.join("fd")).iter().flat_map(|fd| fd.read_link()).collect();
        // Whoever makes a pseudo-terminal plays the device, and often keeps both ends open.
        open.contains(&device) && !(is_pseudo && open.iter().any(|file| file.ends_with("ptmx")))
    };
    let name = |process: PathBuf| {
        let program = std::fs::read_to_string(process.join("comm")).unwrap_or_default();
        format!("process {} ({})", files::name_of(&process), program.trim())
    };
    let is_process = |entry: &PathBuf| files::name_of(entry).parse::<u32>().is_ok();
    Some(files::entries(Path::new("/proc")).into_iter().filter(is_process).filter(uses).map(name).collect())
}
