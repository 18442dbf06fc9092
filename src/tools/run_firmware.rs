use std::path::Path;

use super::prelude::*;
use super::shared::{BoardArgs, WatchArgs, Wire, load_elf};
use crate::base::hex;
use crate::cortexm::SRAM_REGION;
use crate::devicedb::{Part, Provenance};
use crate::ops::inspect::{Inspector, Naming};
use crate::ops::{faults, start};
use crate::program::image::{Image, VectorTable};
use crate::reports::{Hex, StartReport};
use crate::session::ram_load::{self, Afterwards};
use crate::session::{Look, Recovery, loaded, rtt, watch};
use crate::verify::Expected;

pub const TOOL: Tool = Tool {
    name: "run_firmware",
    description: "Reset the target, load an ELF linked for RAM, read it back, start it and watch its console and core. \
                  Verified means it was seen running, with no fault. Flash is left alone; for a flash build use flash_firmware.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Absolute path of an ELF linked for RAM.
        elf_path: PathBuf,
        watch: WatchArgs,
        /// Default uart.
        console: Option<Wire>,
        /// Keep the GDB server attached until release_probe. It resets a core that locks up.
        keep_probe: bool,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        /// The file that was read.
        elf_path: String,
        /// Where the vector table goes.
        load_address: Option<Hex>,
        /// Where that address is from.
        load_address_provenance: Option<&'static str>,
        /// The stack pointer in the table.
        image_initial_sp: Option<Hex>,
        /// The reset vector in the table.
        image_entry_point: Option<Hex>,
        /// How much was loaded.
        load_size_bytes: usize,
        start: StartReport,
        /// How the start differs from one by power-on.
        start_note: Option<&'static str>,
        /// The program's interrupts go to the program in flash.
        vtor_warning: Option<String>,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    report.elf_path = args.elf_path.display().to_string();
    let program = load_elf(&args.elf_path).await?;
    let image = &program.image;
    check_is_for_ram(image, &args.elf_path)?;

    let over_rtt = Wire::rtt_start(args.console, image).await?;
    let afterwards = if args.keep_probe { Afterwards::StayAttached } else { Afterwards::Detach };

    let mut board = args.board.connect(session, Recovery::Reset).await?;
    board.check_control()?;
    let part = board.part();
    let vectors = vector_table(image, &part, report)?;
    (report.image_initial_sp, report.image_entry_point) = (Some(Hex(vectors.initial_sp)), Some(Hex(vectors.reset)));
    report.load_size_bytes = image.bytes.len();

    if args.watch.debug_in_sleep {
        start::allow_debug_in_sleep(&mut board, &mut report.start).await?;
    }
    rtt::listen_to_start(&mut board, over_rtt).await;
    let read_back = ram_load::load(&mut board, &image.bytes, afterwards).await?;
    let held = match verify::holds(&image.bytes, &read_back, Expected::Image, |address| image.section_at(address)) {
        Verdict::Failed(mut mismatch) => {
            mismatch.message.push_str("; it was not started");
            return Err(mismatch.next("Check in the linker script that this part has RAM there, and call again."));
        }
        held => held,
    };
    loaded::keep(&board, image).await;
    program.remember_on(&board);
    let origin = ram_load::start(&mut board, vectors, afterwards).await?;
    let mut inspector = Inspector::new(board, Some(program.clone()), Naming::USUAL)?;
    let (watched, runs) =
        start::watch(&mut inspector, origin, &args.watch.listen(), Some(&program), &mut report.start).await?;

    report.start_note = Some("A reset does not start it again; a cold boot was not observed.");
    report.vtor_warning = watched.looks.last().filter(|look| look.vtor != vectors.address).map(|look| {
        let (vtor, table) = (hex(look.vtor), hex(vectors.address));
        format!("VTOR is {vtor}, not this image's table at {table}: interrupts and faults go to the program in flash.")
    });
    let was_reset = verify::second_reset(&watched, &part, inspector.target.ledger()).is_some()
        || watched.looks.iter().any(Look::was_caught_at_reset);
    let ends_inside = watched.last_look().is_some_and(|look| verify::samples_inside(image, &part, look) > 0)
        || watched.halted_at.is_some_and(|pc| verify::has_code(image, &part, pc));
    let was_seen = ends_inside || runs.is_verified() && !watched.looks.is_empty();
    if was_seen && !was_reset {
        watch::saw_ram_image_run(&mut inspector.target, image);
    }
    Ok(held.and(faults::after_start(&mut inspector, runs, &mut report.start).await))
}

/// A GDB server would program flash for a segment that lies there.
fn check_is_for_ram(image: &Image, path: &Path) -> Result<(), Failure> {
    let Some(span) = image.first_outside_ram() else { return Ok(()) };
    let section = image.section_at(span.start).map(|name| format!(" (section {name})")).unwrap_or_default();
    let message =
        format!("this ELF is not linked for RAM: it loads {span}{section}, outside {SRAM_REGION}; nothing was loaded");
    let path = serde_json::json!(path.to_string_lossy());
    Err(Failure::new(ErrorKind::ImageMisplaced, message)
        .next(format!("For a flash build, call flash_firmware with {{\"image_path\": {path}, \"start\": true}}.")))
}

fn vector_table(image: &Image, part: &Part, report: &mut Report) -> Result<VectorTable, Failure> {
    let usual = part.vector_table_addr.ok_or_else(|| {
        let why = part.vendor_database_refused.as_deref().unwrap_or("no table or database has it");
        Failure::new(ErrorKind::UnknownDevice, format!("where a RAM image goes on device {} is not known: {why}", part.id)).next(format!(
            "Add [\"{}\"] with access_port, ram_load_base and vector_table_addr to ~/.config/stlink-mcp/boards.toml, or use flash_firmware.",
            part.id
        ))
    })?;
    let table_at = |address| image.vectors_at(address).filter(|table| image.has_code_at(table.reset & !1));
    let own = image.vector_table(|address| address).map(|table| table.address);
    // Any other source only names a place that is RAM, and the read-back shows whether the image's own is.
    let is_binding = matches!(usual.provenance, Provenance::Measured | Provenance::UserStated);
    let elsewhere = own.filter(|_| !is_binding && table_at(usual.value).is_none());
    let address = elsewhere.map_or(usual, |own| Provenance::UserStated.of(own));
    (report.load_address, report.load_address_provenance) =
        (Some(Hex(address.value)), Some(address.provenance.label()));
    table_at(address.value).ok_or_else(|| {
        let own = own.map(|own| format!("; its own is at {}", hex(own)));
        let message = format!(
            "this ELF has no vector table at {}, where this part needs it{}",
            hex(address.value),
            own.unwrap_or_default()
        );
        Failure::new(ErrorKind::ImageMisplaced, message)
            .next("Link it for that address, or set vector_table_addr in a board file.")
    })
}
