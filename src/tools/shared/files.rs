//! The files that arguments name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::RunningElf;
use crate::base::{ErrorKind, Failure};
use crate::ops::inspect::{Program, in_background};
use crate::ops::samples::{Destination, FileFormat};
use crate::program::image::{Format, Image};
use crate::reports::Placement;
use crate::session::Session;
use crate::tools::arguments::{Address, invalid};

/// The program that `elf_path` gives. It is parsed once for each build.
pub async fn load_elf(path: &Path) -> Result<Arc<Program>, Failure> {
    let program = Program::load(path.to_owned()).await?;
    match program.image.format {
        Format::Elf => Ok(program),
        Format::Hex | Format::Bin => Err(Failure::new(ErrorKind::ImageInvalid, "`elf_path` is not an ELF file")
            .next("Give the ELF that the linker made. HEX and .bin files go to flash_firmware.")),
    }
}

/// The program, once it is known to have `symbol`. So a wrong name is refused before the board is asked.
pub async fn known_symbol(session: &Session, elf: &RunningElf, symbol: &str) -> Result<Arc<Program>, Failure> {
    let program = elf.needed(session).await?;
    drop(program.names().await?.resolve(symbol)?);
    Ok(program)
}

/// The image for flash. Only a .bin takes an address.
pub async fn flash_image(path: &Path, address: Option<Address>, report: &mut Placement) -> Result<Image, Failure> {
    report.image_path = Some(path.display().to_string());
    let path = path.to_owned();
    let image = in_background(move || Image::read(&path)).await?;
    if address.is_some() && image.format != Format::Bin {
        return Err(invalid("address", "is only for a .bin: this file carries its own").next("Leave out `address`."));
    }
    Ok(image)
}

/// Where `save_to` leads, if samples can be written there in one of `formats`.
pub async fn sample_file(save_to: &Option<PathBuf>, formats: &[FileFormat]) -> Result<Option<Destination>, Failure> {
    let Some(path) = save_to.clone() else { return Ok(None) };
    let format = FileFormat::of(&path).filter(|format| formats.contains(format)).ok_or_else(|| {
        let endings: Vec<&str> = formats.iter().map(|format| format.extension()).collect();
        invalid("save_to", format!("must end in .{}", endings.join(" or .")))
    })?;
    let destination = Destination { path, format };
    in_background(move || destination.check().map(|()| Some(destination))).await
}
