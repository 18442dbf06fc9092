//! Where things are in a bench's folder and on `PATH`, which the stand-ins need to know too.

use std::path::{Path, PathBuf};

pub const ROOT: &str = "stm32cubeclt_1.22.0";
pub const PROGRAMMER_BIN: &str = "STM32CubeProgrammer/bin";
pub const N6_LOADER: &str = "MX25UM51245G_STM32N6570-NUCLEO.stldr";

pub fn on_path(program: impl AsRef<Path>) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let found = std::env::split_paths(&path).map(|dir| dir.join(&program)).find(|file| file.is_file());
    std::path::absolute(found?).ok()
}
