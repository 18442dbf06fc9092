use std::sync::Arc;

use serde_json::{Value, json};

use super::params::{ACCESS_PORT, ALLOW_RESET, INTERFACE, PROBE};
use super::{Call, Effect, Kind, Param, Tool, health_report, report};
use crate::base::{ErrorKind, Failure, hex};
use crate::code::places;
use crate::cortexm::CoreState;
use crate::devicedb::{Part, Sourced};
use crate::inspect::{Inspector, Program};
use crate::probe::{IN_FLASH_LOADER, Reach, Target};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "board_state",
    description: "Identify the chip, give its addresses with their provenance, and say whether the core runs, and where, \
                  without halting it.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("elf_path", Kind::Path, "The ELF on the target, to name where the PC is."),
        ALLOW_RESET,
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let program = call.program().await?;
    let may_reset = call.args.flag("allow_reset").unwrap_or(false);
    let reach = Reach { afresh: true, ..call.reach(may_reset) };
    let mut target = call.lease().await?.reach(reach).await.map_err(|failure| call.offer_reset(failure))?;
    describe(&call, &target);
    call.note("console_port", target.console_port().await.map(|port| port.path));
    if let Some(pins) = target.part().boot_pins {
        let development = target.is_development_boot(pins).await.ok().flatten();
        call.note("boot_mode", development.map(|yes| if yes { "development" } else { "flash" }));
    }

    let identified = verify::identified(&target.identity);
    match describe_core(&call, &mut call.inspector_of(target, None)?, program.as_ref()).await {
        Ok(in_use) => Ok(in_use.into_iter().fold(identified, Verdict::and)),
        Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
        Err(failure) => {
            call.note("core", json!({"state": "not read", "note": failure.message}));
            let unnamed =
                || Verdict::unchecked("the board was identified, but could not be compared with this ELF", failure);
            Ok(if program.is_some() { unnamed() } else { identified })
        }
    }
}

/// Returns the claim that `program` is the one in use. Names from another build would be plausible and wrong.
async fn describe_core(
    call: &Call,
    inspector: &mut Inspector,
    program: Option<&Arc<Program>>,
) -> Result<Option<Verdict>, Failure> {
    let image_reads = program.map(|program| program.image_reads(&inspector.target)).unwrap_or_default();
    let mut readout = inspector.target.read(Vec::new(), image_reads).await?;
    let holds = match program {
        Some(program) => Some(program.is_held(&mut inspector.target, &readout).await?),
        None => None,
    };
    readout.look.pc_samples = inspector.sampled(readout.look.clone()).await?.pc_samples;
    let look = &readout.look;
    let held = program.filter(|_| holds.as_ref().is_some_and(Verdict::is_verified));
    let mut core = report::core(look);
    core.extend(held.map(|program| ("pc_places".into(), json!(places(&program.image, &look.pc_samples)))));

    let (part, seen) = (inspector.part(), inspector.target.whereabouts());
    let is_inside = |program: &&Arc<Program>| verify::samples_inside(&program.image, &part, look) > 0;
    let trouble = match verify::crash(look) {
        None if seen.in_loader && look.state() == CoreState::Running => {
            core.insert("state".into(), IN_FLASH_LOADER.into());
            core.insert(
                "note".into(),
                "Nothing has started a program since flash was accessed. Call reset_target.".into(),
            );
            None
        }
        None if look.pc_samples.iter().any(|&pc| part.is_boot_rom(pc)) => {
            core.insert("note".into(), "The core is running ST's boot ROM, not a program of yours.".into());
            None
        }
        // Naming a dead end is no part of the claim.
        None => match health_report::dead_end(call, inspector, look, held.filter(is_inside).cloned()).await {
            Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
            outcome => outcome.ok().flatten(),
        },
        crash => crash,
    };
    core.extend(trouble.map(|trouble| ("trouble".to_owned(), trouble.message.into())));
    call.note("core", core);
    match (held, holds) {
        (Some(program), Some(holds)) => Ok(Some(holds.and(program.is_in_use(&mut inspector.target, &readout).await?))),
        (_, holds) => Ok(holds),
    }
}

fn describe(call: &Call, target: &Target) {
    let identity = &target.identity;
    let (banner, part) = (&identity.banner, &identity.part);
    call.note("stlink", json!({"serial": target.serial().as_str(), "firmware": banner.firmware}));
    call.note("board", banner.board.clone());
    let flash_kib = banner.flash_size.filter(|size| !size.is_default).map(|size| size.kib);
    let (name, cpu) = (&banner.device_name, identity.cpu.name);
    call.note("device", json!({"id": part.id.to_string(), "name": name, "cpu": cpu, "revision": banner.revision, "flash_kib": flash_kib}));
    call.note("access_port", identity.access_port.value);
    call.note("access_port_provenance", identity.access_port.provenance.label());
    call.note("family", family(part));
}

fn family(part: &Part) -> Value {
    fn shown<T>(known: &Option<Sourced<T>>, show: impl Fn(&T) -> Value) -> Option<Sourced<Value>> {
        known.as_ref().map(|known| known.provenance.of(show(&known.value)))
    }
    let address = |address: &u32| json!(hex(*address));
    let values = [
        ("ram_load_base", shown(&part.ram_load_base, address)),
        ("vector_table_addr", shown(&part.vector_table_addr, address)),
        ("flash_base", shown(&part.flash_base, address)),
        ("external_loader", shown(&part.external_loader, |name| json!(name))),
        ("requires_signing", shown(&part.requires_signing, |flag| json!(flag))),
        ("debug_closes_on_run", shown(&part.debug_closes_on_run, |flag| json!(flag))),
    ];
    let (mut family, mut provenance) = (json!({"name": part.name}), json!({}));
    for (name, known) in values {
        if let Some(known) = &known {
            provenance[name] = known.provenance.label().into();
        }
        family[name] = known.map(|known| known.value).into();
    }
    family["provenance"] = provenance;
    for (name, text) in [("note", &part.note), ("vendor_database_refused", &part.vendor_database_refused)] {
        if let Some(text) = text {
            family[name] = text.as_str().into();
        }
    }
    family
}
