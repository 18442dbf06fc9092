//! Instructions from an ELF, by a GDB that is connected to nothing.

use std::collections::BTreeMap;

use super::{Sealed, Session};
use crate::base::{Detail, ErrorKind, Failure, Span, drafts};
use crate::engine::gdb::Gdb;
use crate::program::code::{Excerpt, PieceKind};

const PRIVATE_COPY: &str = "code.elf";

/// What GDB made of an excerpt: it saw the same bytes, and the same instructions in them.
#[derive(Debug, Clone)]
pub struct Decoded {
    pub span: Span,
    pub instructions: BTreeMap<u32, String>,
    pub(super) _sealed: Sealed,
}

pub async fn decode(session: &Session, elf: &[u8], excerpt: &Excerpt) -> Result<Decoded, Failure> {
    let (install, settings) = (session.host.install()?, &session.host.settings);
    let toolset = install.toolset();
    let program = toolset.gdb()?;
    // A rebuild cannot change the copy, and nothing lies beside it for GDB to load.
    let run_folder = &settings.run_folder;
    let folder = drafts::Folder::new_in(run_folder)
        .and_then(|folder| std::fs::write(folder.path().join(PRIVATE_COPY), elf).map(|()| folder))
        .map_err(|error| {
            Failure::new(ErrorKind::FileUnusable, format!("cannot copy the ELF to {}: {error}", run_folder.display()))
                .next("Make room there.")
        })?;
    let mut command = toolset.command(program, folder.path());
    // The symbol table names branch targets. Debug information would only slow the start.
    command.arg("--readnever");
    let mut gdb = Gdb::start(command)?;
    let decoded = session.call.answer_from("GDB", settings.tool_timeout, ask(&mut gdb, excerpt)).await.flatten();
    gdb.quit().await;
    decoded.map_err(|failure| match failure.kind {
        ErrorKind::Cancelled => failure,
        _ => {
            failure.with(Detail::GdbOutput(gdb.output())).next("Read gdb_output, and check that GDB can open this ELF.")
        }
    })
}

async fn ask(gdb: &mut Gdb, excerpt: &Excerpt) -> Result<Decoded, Failure> {
    gdb.open(PRIVATE_COPY).await?;
    let mut instructions = BTreeMap::new();
    for span in excerpt.code() {
        instructions.extend(gdb.disassemble(span).await?);
    }
    let expected = excerpt.pieces.iter().filter(|piece| piece.kind == PieceKind::Instruction);
    let same_starts = expected.map(|piece| piece.span.start).eq(instructions.keys().copied());
    if !same_starts || gdb.read(excerpt.span).await? != excerpt.bytes {
        let message =
            format!("GDB finds other code at {} than {} has, as with overlays", excerpt.span, excerpt.section);
        return Err(Failure::new(ErrorKind::Unsupported, message));
    }
    Ok(Decoded { span: excerpt.span, instructions, _sealed: Sealed })
}
