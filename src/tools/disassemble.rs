use serde_json::{Value, json};

use super::arguments::invalid;
use super::params::{ACCESS_PORT, INTERFACE, PROBE};
use super::{Call, Effect, Kind, Param, Tool};
use crate::base::{ErrorKind, Failure, hex, parse_address};
use crate::code::{self, Excerpt, Piece, PieceKind, Place};
use crate::inspect::aside;
use crate::probe::{Decoded, ImageReads};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "disassemble",
    description: "List a function's instructions from an ELF with their source lines, 256 at most. A row has `file` and \
                  `function` only where they change. With probe_serial, also compares those bytes with the target's, \
                  without halting it.",
    effect: Effect::ReadOnly,
    params: &[
        Param::new("elf_path", Kind::Path, "Absolute path of the ELF.").required(),
        Param::new("location", Kind::Text, "A function, or an address such as \"0x08000400\".").required(),
        Param { about: "Leave out to read only the ELF.", ..PROBE },
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let program = call.program().await?.ok_or_else(|| invalid("elf_path", "is required"))?;
    let location = call.args.text("location").unwrap_or_default().to_owned();
    let by_address = parse_address(&location).is_some();
    let image = program.clone();
    let (excerpt, places) = aside(move || {
        let excerpt = Excerpt::find(image.image.elf().unwrap_or_default(), &location)?;
        let places =
            code::places(&image.image, &excerpt.pieces.iter().map(|piece| piece.span.start).collect::<Vec<_>>());
        Ok((excerpt, places))
    })
    .await?;
    let decoded = call.station.decode(&call.errand, program.image.elf().unwrap_or_default(), &excerpt).await?;

    call.note("function", excerpt.function.as_ref().map(|function| function.name()));
    call.note("at", hex(excerpt.at));
    call.note("instructions", rows(&excerpt, &decoded, &places, by_address));
    call.note("cut", excerpt.cut_before || excerpt.cut_after);
    call.journal().note_some("cut_note", cut_note(&excerpt));
    if excerpt.unmarked {
        call.note("data_note", "The ELF does not mark data in its code, so a table may be shown as instructions.");
    }
    call.note("target_matches", Value::Null);
    if !call.args.has("probe_serial") {
        return Ok(verify::in_elf(&decoded));
    }

    let mut inspector = call.inspector(None).await?;
    let blocks = inspector.clear(&[excerpt.span]).await.map_err(|refusal| {
        refusal.next("Leave out probe_serial: this code is linked where a read could change the target.")
    })?;
    let readout = inspector.target.read(Vec::new(), ImageReads { blocks, ..ImageReads::default() }).await?;
    let verdict = verify::on_target(&excerpt, &readout, &inspector.target.part());
    if verdict.is_verified()
        || matches!(&verdict, Verdict::Failed(failure) if failure.kind == ErrorKind::VerifyMismatch)
    {
        call.note("target_matches", verdict.is_verified());
        call.note("bytes_compared", excerpt.span.len);
    }
    Ok(verdict)
}

fn rows(excerpt: &Excerpt, decoded: &Decoded, places: &[Place], by_address: bool) -> Vec<Value> {
    let (mut file, mut function) = (&None, &None);
    let mut rows = Vec::new();
    for (piece, place) in excerpt.pieces.iter().zip(places) {
        let mut row = json!({"address": hex(piece.span.start), "instruction": text(piece, decoded)});
        // A literal takes the line of whatever came before it, which has nothing to do with it.
        if piece.kind == PieceKind::Instruction {
            if std::mem::replace(&mut file, &place.file) != &place.file {
                row["file"] = json!(place.file);
            }
            if let Some(line) = place.line {
                row["line"] = line.into();
            }
            if std::mem::replace(&mut function, &place.function) != &place.function {
                row["function"] = json!(place.function);
            }
        }
        if by_address && piece.span.contains(excerpt.at) {
            row["here"] = true.into();
        }
        rows.push(row);
    }
    rows
}

fn text(piece: &Piece, decoded: &Decoded) -> String {
    match (piece.kind, piece.span.len) {
        (PieceKind::Data(value), 4) => format!(".word {}", hex(value)),
        (PieceKind::Data(value), 2) => format!(".short 0x{value:04X}"),
        (PieceKind::Data(value), _) => format!(".byte 0x{value:02X}"),
        (PieceKind::Instruction, _) => {
            let words =
                decoded.instructions.get(&piece.span.start).into_iter().flat_map(|text| text.split_whitespace());
            words.collect::<Vec<_>>().join(" ")
        }
    }
}

fn cut_note(excerpt: &Excerpt) -> Option<String> {
    let whole = excerpt.function.as_ref().map(|function| format!("The function is at {}.", function.span));
    let whole = whole.unwrap_or("No function is known at this address.".into());
    match (excerpt.cut_before, excerpt.cut_after) {
        (_, true) => Some(format!("{whole} For more, give {} as `location`.", hex(excerpt.span.last() + 1))),
        (true, false) => Some(whole),
        (false, false) => None,
    }
}
