use serde_json::{Map, Value, json};

use super::params::{ACCESS_PORT, INTERFACE, PROBE};
use super::{Call, Effect, Kind, Param, Tool, report};
use crate::base::{ErrorKind, Failure, hex};
use crate::cortexm::{CoreState, DEMCR_TRCENA};
use crate::devicedb::{Part, Sourced};
use crate::inspect::Program;
use crate::probe::{Look, Reach, Readout, Target};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "board_state",
    description: "Identify the chip, give its addresses with their provenance, and say whether the core runs, and where, \
                  without halting it. If the program keeps the debugger out, resets the target to get in and says so.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("elf_path", Kind::Path, "The ELF on the target, to name where the PC is."),
        Param::new("allow_reset", Kind::Flag, "False forbids the reset. Default true."),
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let program = call.program().await?;
    let may_reset = call.args.flag("allow_reset").unwrap_or(true);
    let reach = Reach { afresh: true, ..call.reach(may_reset) };
    let mut target = call.lease().await?.reach(reach).await.map_err(|mut failure| {
        if !may_reset && failure.next_step.as_deref().is_some_and(|step| step.contains("board_state")) {
            failure.next_step =
                Some("Call again without allow_reset: false, to get in by resetting the target.".into());
        }
        failure
    })?;
    describe(&call, &target);
    call.note("console_port", target.console_port().await.map(|port| port.path));
    if let Some(pins) = target.part().boot_pins {
        let development = target.is_development_boot(pins).await.ok().flatten();
        call.note("boot_mode", development.map(|yes| if yes { "development" } else { "flash" }));
    }

    let mut verdict = verify::identified(&target.identity);
    let image_reads = program.as_ref().map(|program| program.image_reads(&target)).unwrap_or_default();
    match target.read(Vec::new(), image_reads).await {
        Ok(readout) => {
            let mut core = report::core(&readout.look);
            core.extend(remarks(&readout.look, &target.part()).map(|(name, text)| (name.to_owned(), text.into())));
            if let Some(program) = &program {
                verdict = verdict.and(name_places(&mut target, program, &readout, &mut core).await?);
            }
            call.note("core", core);
        }
        Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
        Err(failure) => {
            call.note("core", json!({"state": "not read", "note": failure.message}));
            if program.is_some() {
                verdict = Verdict::unchecked("the board was identified, but not compared with this ELF", failure);
            }
        }
    }
    Ok(verdict)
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

/// What an agent would misread if it saw only the state.
fn remarks(look: &Look, part: &Part) -> impl Iterator<Item = (&'static str, String)> {
    let note = if look.pc_samples.is_empty() && look.demcr & DEMCR_TRCENA == 0 && look.state() != CoreState::Halted {
        Some("No PC samples: the trace unit (DEMCR.TRCENA) is off, as after a reset, and this tool writes nothing.")
    } else {
        look.pc_samples
            .iter()
            .any(|&pc| part.is_boot_rom(pc))
            .then_some("The core is running ST's boot ROM, not a program of yours.")
    };
    let trouble = verify::crash(look).map(|crash| ("trouble", crash.message));
    trouble.into_iter().chain(note.map(|note| ("note", note.to_owned())))
}

/// Names from another build would be plausible and wrong, so they are given only if the target holds it.
async fn name_places(
    target: &mut Target,
    program: &Program,
    readout: &Readout,
    core: &mut Map<String, Value>,
) -> Result<Verdict, Failure> {
    let holds = program.is_held(target, readout).await?;
    if !holds.is_verified() {
        return Ok(holds);
    }
    core.insert("pc_places".into(), json!(program.image.places(&readout.look.pc_samples)));
    Ok(holds.and(program.is_in_use(target, readout).await?))
}
