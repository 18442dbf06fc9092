use std::collections::BTreeMap;
use std::sync::Arc;

use super::prelude::*;
use super::shared::{BoardArgs, RunningElf};
use crate::base::{check_unambiguous, hex, parse_address, pattern};
use crate::ops::inspect::{Naming, Program, in_background};
use crate::program::code::{self, Excerpt, Piece, PieceKind, Place};
use crate::program::stack::{Memory, Namer};
use crate::reports::Hex;
use crate::session::decoder::{self, Decoded};
use crate::session::{ImageReads, Readable};
use crate::svd::RegisterMap;

pub const TOOL: Tool = Tool {
    name: "disassemble",
    description: "List a function's instructions from an ELF with their source lines, 256 at most. With probe_serial, also compares those bytes with the target's, \
                  without halting it.",
    effect: Effect::ReadOnly,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Default: the last one.
        elf_path: RunningElf,
        /// A function, or an address such as "0x08000400".
        location: String,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        /// The function that is listed.
        function: Option<String>,
        /// The address that `location` leads to.
        at: Option<Hex>,
        /// One row each: the address and the instruction, then after `//` the line, file and function where they
        /// change. `=>` marks the address that was asked for.
        instructions: Vec<String>,
        /// The function is not listed whole.
        cut: bool,
        /// Where it lies, and how to get more.
        cut_note: Option<String>,
        /// Data may be shown as instructions.
        data_note: Option<&'static str>,
        /// Whether the target has these bytes, if it was asked.
        target_matches: Option<bool>,
        /// How many were compared.
        bytes_compared: u32,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    check_unambiguous(&args.location)?;
    let program = args.elf_path.needed(session).await?;
    let (file, location) = (program.clone(), args.location.clone());
    let (excerpt, places) = in_background(move || {
        let excerpt = Excerpt::find(file.image.elf().unwrap_or_default(), &location)?;
        let places =
            code::places(&file.image, &excerpt.pieces.iter().map(|piece| piece.span.start).collect::<Vec<_>>());
        Ok((excerpt, places))
    })
    .await?;
    let decoded = decoder::decode(session, program.image.elf().unwrap_or_default(), &excerpt).await?;

    (report.function, report.at) = (excerpt.function.as_ref().map(|function| function.name()), Some(Hex(excerpt.at)));
    let marked = parse_address(&args.location).map(|_| excerpt.at);
    let literals = literal_names(&program, &excerpt, Arc::default()).await?;
    report.instructions = rows(&excerpt, &decoded, &places, &literals, marked);
    (report.cut, report.cut_note) = (excerpt.cut_before || excerpt.cut_after, cut_note(&excerpt));
    report.data_note =
        excerpt.unmarked.then_some("The ELF does not mark data in its code, so a table may be shown as instructions.");
    if args.board.probe_serial.is_none() {
        return Ok(verify::in_elf(&decoded));
    }

    let mut inspector = args.board.inspect(session, None, Naming::USUAL).await?;
    // Only the chip tells which register an address is.
    let literals = literal_names(&program, &excerpt, inspector.chip().clone()).await?;
    report.instructions = rows(&excerpt, &decoded, &places, &literals, marked);
    let blocks = inspector.clear(&[excerpt.span]).await.map_err(|refusal| {
        refusal.next("Leave out probe_serial: this code is linked where a read could change the target.")
    })?;
    let readout = inspector.target.read(Vec::new(), ImageReads { blocks, ..ImageReads::default() }).await?;
    let verdict = verify::on_target(&excerpt, &readout, &inspector.part());
    if verdict.is_verified()
        || matches!(&verdict, Verdict::Failed(failure) if failure.kind == ErrorKind::VerifyMismatch)
    {
        (report.target_matches, report.bytes_compared) = (Some(verdict.is_verified()), excerpt.span.len);
    }
    Ok(verdict)
}

/// By their values.
type Literals = BTreeMap<u32, String>;

async fn literal_names(program: &Arc<Program>, excerpt: &Excerpt, chip: Arc<RegisterMap>) -> Result<Literals, Failure> {
    let value = |piece: &Piece| if let PieceKind::Data(value) = piece.kind { Some(value) } else { None };
    let words: Vec<u32> = excerpt.pieces.iter().filter(|piece| piece.span.len == 4).filter_map(value).collect();
    let program = program.clone();
    in_background(move || {
        // A listing is of use without them.
        let (unwinder, memory) = (program.unwinder().unwrap_or_default(), Memory::default());
        let namer = Namer::new(&unwinder, &chip, &memory);
        Ok(words.into_iter().filter_map(|word| Some((word, namer.literal(word)?))).collect())
    })
    .await
}

fn rows(
    excerpt: &Excerpt,
    decoded: &Decoded,
    places: &[Place],
    literals: &Literals,
    marked: Option<u32>,
) -> Vec<String> {
    let (name, mut earlier) = (excerpt.function.as_ref().map(|function| function.name()), None);
    let row = |(piece, place): (&Piece, &Place)| {
        let mark = if marked.is_some_and(|at| piece.span.contains(at)) { "=> " } else { "" };
        let text = text(piece, decoded);
        // The address says enough about a place inside the function that is listed.
        let own = pattern!(r" <(.*)\+\d+>").captures(&text).filter(|found| Some(&found[1]) == name.as_deref());
        let row =
            format!("{mark}{} {}", hex(piece.span.start), own.map_or(text.clone(), |own| text.replace(&own[0], "")));
        // A literal takes the line of whatever came before it, which has nothing to do with it.
        if let PieceKind::Data(value) = piece.kind {
            return literals.get(&value).map_or(row.clone(), |name| format!("{row} <{name}>"));
        }
        match what_changes(earlier.replace(place.clone()).as_ref(), place) {
            changes if changes.is_empty() => row,
            changes => format!("{row} //{changes}"),
        }
    };
    excerpt.pieces.iter().zip(places).map(row).collect()
}

fn what_changes(earlier: Option<&Place>, place: &Place) -> String {
    let is_new_file = earlier.and_then(|it| it.file.as_ref()) != place.file.as_ref();
    let mut words = match (&place.file, place.line) {
        (Some(file), Some(line)) if is_new_file => format!(" {file}:{line}"),
        _ if earlier.and_then(|it| it.line) == place.line => String::new(),
        (_, Some(line)) => format!(" line {line}"),
        (_, None) => " no line".into(),
    };
    if earlier.and_then(|it| it.function.as_ref()) != place.function.as_ref() {
        words += &format!(" in {}", place.function.as_deref().unwrap_or("no function"));
    }
    words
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
