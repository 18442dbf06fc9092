//! The programs and files that an engine has found on this machine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::process;
use crate::base::{ErrorKind, Failure};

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

    pub device_database: Option<PathBuf>,
    pub svd_folders: Vec<PathBuf>,
    /// The `PATH` that they are given.
    pub search_path: OsString,
}

impl Toolset {
    pub fn command(&self, program: &Path, folder: &Path) -> Command {
        process::command(program, folder, &self.search_path)
    }

    pub fn gdb(&self) -> Result<&Path, Failure> {
        self.gdb.as_deref().ok_or_else(|| {
            Failure::new(ErrorKind::ToolMissing, format!("the install at {} has no GDB", self.root.display()))
                .next("Install STM32CubeCLT, gdb-multiarch or arm-none-eabi-gdb: GDB decodes the instructions.")
        })
    }

    /// Takes the programs of `other` that this one lacks.
    pub fn add(&mut self, other: &Self) {
        self.gdb = self.gdb.take().or_else(|| other.gdb.clone());
        let is_new = |program: &&Executable| self.executables.iter().all(|known| known.name != program.name);
        let new: Vec<Executable> = other.executables.iter().filter(is_new).cloned().collect();
        self.executables.extend(new);
    }
}
