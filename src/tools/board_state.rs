use std::sync::Arc;

use serde_json::{Map, Value};

use super::prelude::*;
use super::shared::{BoardArgs, RunningElf, offer_reset};
use crate::base::DeviceId;
use crate::devicedb::Part;
use crate::ops::health;
use crate::ops::inspect::{Inspector, Naming, Program, loops};
use crate::program::code::places;
use crate::reports::{CoreReport, Hex, IN_FLASH_LOADER, Nested};
use crate::session::ledger::Window;
use crate::session::{Board, Readable, Recovery, console, identify, options};

pub const TOOL: Tool = Tool {
    name: "board_state",
    description: "Identify the chip, give its addresses with their provenance, and say whether the core runs, and where, \
                  without halting it.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Default: the last one.
        elf_path: RunningElf,
        /// Reset a program that keeps the debugger out.
        allow_reset: bool,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        /// The probe.
        stlink: Nested<ProbeReport>,
        /// The board's name, if the probe knows it.
        board: Option<String>,
        /// The chip.
        device: Nested<Device>,
        /// The port through which the core was reached.
        access_port: Option<u8>,
        /// Where that number is from.
        access_port_provenance: Option<&'static str>,
        /// What is known of this kind of chip.
        family: Nested<Family>,
        /// The probe's serial port.
        console_port: Option<String>,
        /// What the core is doing.
        core: Nested<CoreReport>,
    }
}

report! {
    struct ProbeReport {
        /// Its serial number.
        serial: String,
        /// Its firmware's version.
        firmware: Option<String>,
    }
}

report! {
    struct Device {
        /// ST's device ID, such as `0x413`.
        id: Option<String>,
        ///  ST's name for the parts with that ID.
        name: Option<String>,
        /// The kind of core.
        cpu: Option<&'static str>,
        /// The silicon's revision.
        revision: Option<String>,
        /// The size of flash, if it was read from the chip.
        flash_kib: Option<u32>,
        /// The size that the chip gave, if no such part has it.
        flash_note: Option<String>,
    }
}

report! {
    struct Family {
        /// Such as `STM32F4`.
        name: String,
        /// Where a program for RAM begins.
        ram_load_base: Option<Hex>,
        /// Where such a program needs its vector table.
        vector_table_addr: Option<Hex>,
        /// Where flash begins.
        flash_base: Option<Hex>,
        /// The loader through which external flash is reached.
        external_loader: Option<String>,
        /// The boot ROM starts only images with ST's header.
        requires_signing: Option<bool>,
        /// A running program shuts the debug port.
        debug_closes_on_run: Option<bool>,
        /// For each of those: `measured`, `vendor-db`, `series`, `user-stated` or `assumed`.
        provenance: Map<String, Value>,
        /// What else to know of it.
        note: Option<String>,
        /// Why ST's database was not believed.
        vendor_database_refused: Option<String>,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let (program, recovery) = (args.elf_path.if_any(session).await?, Recovery::reset_if(args.allow_reset));
    let connecting = identify::connect_afresh(args.board.probe(session).await?, args.board.reach(recovery));
    let mut board = connecting.await.map_err(|failure| offer_reset(failure, recovery))?;
    describe(&board, report);
    report.console_port = console::port_of(&mut board.probe).await.map(|port| port.path);
    if let Some(pins) = board.part().boot_pins {
        // The pins are no part of the claim. What is found goes into the session's log.
        let _ = options::is_development_boot(&mut board, pins).await;
    }

    let identified = verify::identified(&board.identity);
    let mut inspector = Inspector::new(board, None, Naming::USUAL)?;
    match describe_core(&mut inspector, program.as_ref(), &mut report.core.0).await {
        Ok(in_use) => {
            if let Some(program) = program.filter(|_| in_use.as_ref().is_some_and(Verdict::is_verified)) {
                Inspector::new(inspector.target, Some(program), Naming::USUAL)?.remember_program().await;
            }
            Ok(in_use.into_iter().fold(identified, Verdict::and))
        }
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        Err(failure) => {
            report.core = Nested(CoreReport::not_read());
            Ok(match program {
                Some(_) => {
                    Verdict::unchecked("the board was identified, but could not be compared with this ELF", failure)
                }
                // The way in was a reset, and the program that this started has shut the port again.
                None if session.log().reset_entry.is_some() && identify::is_shut_out(&failure) => {
                    report.core.0.note = Some("The running program keeps the debugger out.".into());
                    identified
                }
                None => Verdict::unchecked("the board was identified, but its core could not be read", failure),
            })
        }
    }
}

/// Returns the claim that `program` is the one in use. Names from another build would be plausible and wrong.
async fn describe_core(
    inspector: &mut Inspector,
    program: Option<&Arc<Program>>,
    core: &mut CoreReport,
) -> Result<Option<Verdict>, Failure> {
    let image_reads = program.map(|program| program.image_reads(&inspector.target)).unwrap_or_default();
    let mut readout = inspector.target.read(Vec::new(), image_reads).await?;
    let holds = match program {
        Some(program) => Some(program.is_held(&mut inspector.target, &readout).await?),
        None => None,
    };
    let sampled = loops::sampled(inspector, readout.look.clone()).await?;
    readout.look.during = Window::around(readout.look.during, sampled.during);
    readout.look.pc_samples = sampled.pc_samples;
    let look = &readout.look;
    let held = program.filter(|_| holds.as_ref().is_some_and(Verdict::is_verified));
    *core = CoreReport::of(look);
    let named = held.into_iter().flat_map(|program| places(&program.image, &look.pc_samples));
    core.pc_places = named.map(|place| serde_json::json!(place)).collect();

    let (part, seen) = (inspector.part(), inspector.target.ledger().last_seen());
    let is_inside = |program: &&Arc<Program>| verify::samples_inside(&program.image, &part, look) > 0;
    let trouble = match verify::crash(look) {
        None if verify::is_in_loader(inspector.target.cpu(), look, &seen) && !held.iter().any(is_inside) => {
            core.state = Some(IN_FLASH_LOADER);
            core.note = Some("Nothing has started a program since flash was accessed. Call reset_target.".into());
            None
        }
        None if verify::in_boot_rom(look, &part).is_some() => {
            core.note = Some("The core is running ST's boot ROM, not a program of yours.".into());
            None
        }
        // Naming a dead end is no part of the claim.
        None => match health::dead_end(inspector, look, held.filter(is_inside).cloned()).await {
            Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
            outcome => outcome.ok().flatten(),
        },
        crash => crash,
    };
    core.trouble = trouble.map(|trouble| trouble.message);
    match (held, holds) {
        (Some(program), Some(holds)) => Ok(Some(holds.and(program.is_in_use(&mut inspector.target, &readout).await?))),
        (_, holds) => Ok(holds),
    }
}

fn describe(board: &Board, report: &mut Report) {
    let identity = &board.identity;
    let connection = identity.connection.clone();
    report.device = Nested(Device {
        id: (identity.part.id != DeviceId::NOT_AN_STM32).then(|| identity.part.id.to_string()),
        flash_kib: connection.measured_flash(),
        flash_note: identity.impossible_flash.map(|kib| {
            format!("The chip gives {kib} KB of flash, which no device {} has, so it is not used.", identity.part.id)
        }),
        name: connection.device_name,
        cpu: Some(identity.cpu.name),
        revision: connection.revision,
    });
    report.stlink = Nested(ProbeReport { serial: board.serial().to_string(), firmware: connection.probe_firmware });
    report.board = connection.board;
    report.access_port = Some(identity.access_port.value);
    report.access_port_provenance = Some(identity.access_port.provenance.label());
    report.family = Nested(family(&identity.part));
}

fn family(part: &Part) -> Family {
    let sources = [
        ("ram_load_base", part.ram_load_base.map(|it| it.provenance)),
        ("vector_table_addr", part.vector_table_addr.map(|it| it.provenance)),
        ("flash_base", part.flash_base.map(|it| it.provenance)),
        ("external_loader", part.external_loader.as_ref().map(|it| it.provenance)),
        ("requires_signing", part.requires_signing.map(|it| it.provenance)),
        ("debug_closes_on_run", part.debug_closes_on_run.map(|it| it.provenance)),
    ];
    Family {
        name: part.name.clone(),
        ram_load_base: part.ram_load_base.map(|it| Hex(it.value)),
        vector_table_addr: part.vector_table_addr.map(|it| Hex(it.value)),
        flash_base: part.flash_base.map(|it| Hex(it.value)),
        external_loader: part.external_loader.clone().map(|it| it.value),
        requires_signing: part.requires_signing.map(|it| it.value),
        debug_closes_on_run: part.debug_closes_on_run.map(|it| it.value),
        provenance: sources.into_iter().filter_map(|(name, from)| Some((name.into(), from?.label().into()))).collect(),
        note: part.note.clone(),
        vendor_database_refused: part.vendor_database_refused.clone(),
    }
}
