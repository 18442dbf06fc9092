//! Instructions from bare bytes, by a GDB that is connected to nothing.

use std::path::Path;

use super::Gdb;
use crate::base::Failure;
use crate::base::locks::unusable;
use crate::engine::Toolset;
use crate::program::image::{Run, Sparse, hex};

const FILE: &str = "code.hex";

/// The address and text of each instruction. `folder` is ours to write in.
pub async fn disassemble(
    toolset: &Toolset,
    folder: &Path,
    address: u32,
    bytes: Vec<u8>,
) -> Result<Vec<(u32, String)>, Failure> {
    let (run, path) = (Run { address, bytes }, folder.join(FILE));
    let span = run.span();
    std::fs::write(&path, hex::write(&Sparse::from_runs([run]).unwrap_or_default(), None))
        .map_err(|error| unusable(format!("cannot write {}: {error}", path.display())))?;
    let mut gdb = Gdb::start(toolset.command(toolset.gdb()?, folder))?;
    let listed = async {
        gdb.open_code(FILE).await?;
        gdb.disassemble(span).await
    }
    .await;
    gdb.quit().await;
    listed
}
