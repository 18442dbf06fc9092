//! The programs and files that an engine has found on this machine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::process;
use crate::base::Failure;

#[derive(Debug, Clone)]
pub struct Executable {
    /// What `--check` calls it.
    pub name: &'static str,
    pub path: Option<PathBuf>,
    /// What cannot be done without it.
    pub need: &'static str,
}

#[derive(Debug, Clone)]
pub struct Toolset {
    pub package: &'static str,
    pub root: PathBuf,
    /// They are the virtual bench's.
    pub simulated: bool,
    pub executables: Vec<Executable>,
    pub gdb: Option<PathBuf>,
    /// Why GDB cannot be connected to a board, if it cannot.
    pub no_debugger: Option<Failure>,
    pub device_database: Option<PathBuf>,
    pub svd_folders: Vec<PathBuf>,
    /// The `PATH` that they are given.
    pub search_path: OsString,
}

impl Toolset {
    pub fn command(&self, program: &Path, folder: &Path) -> Command {
        process::command(program, folder, &self.search_path)
    }

    pub fn check_debugger(&self) -> Result<(), Failure> {
        self.no_debugger.clone().map_or(Ok(()), Err)
    }
}
