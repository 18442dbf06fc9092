use super::params::{ACCESS_PORT, CONSOLE_SECONDS, EXPECT, FAIL_ON, INTERFACE, PROBE, SETTLE};
use super::{Call, Effect, Kind, Param, Tool, fault_report, rtt, start};
use crate::base::{ErrorKind, Failure, hex};
use crate::cortexm::SRAM_REGION;
use crate::devicedb::Part;
use crate::image::{Image, VectorTable};
use crate::inspect::{Program, aside};
use crate::probe::{Look, Origin};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "run_firmware",
    description: "Reset the target, load an ELF linked for RAM, read it back, start it and watch its console and core. \
                  Verified means it was seen running, with no fault. Flash is left alone; for a flash build use flash_firmware.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("elf_path", Kind::Path, "Absolute path of an ELF linked for RAM.").required(),
        EXPECT,
        FAIL_ON,
        CONSOLE_SECONDS,
        SETTLE,
        rtt::CONSOLE,
        start::DEBUG_IN_SLEEP,
        Param::new(
            "keep_probe",
            Kind::Flag,
            "Keep the GDB server attached until release_probe. It resets a core that locks up.",
        ),
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let image = call.elf().await?;
    check_is_for_ram(&call, &image)?;
    call.station.install()?.tools.debugger()?;
    let over_rtt = rtt::start(&call, &image).await?;
    let keep = call.args.flag("keep_probe").unwrap_or(false);

    let mut target = call.resettable_target().await?;
    let part = target.part();
    let vectors = vector_table(&call, &image, &part)?;
    call.note("image_initial_sp", hex(vectors.initial_sp));
    call.note("image_entry_point", hex(vectors.reset));
    call.note("load_size_bytes", image.bytes.len());

    start::prepare(&call, &mut target).await?;
    target.listen_to_start(over_rtt).await;
    let read_back = target.load_ram(&image.bytes, keep).await?;
    let loaded = match verify::holds(&image.bytes, &read_back, "the image", |address| image.section_at(address)) {
        Verdict::Failed(mut mismatch) => {
            mismatch.message.push_str("; it was not started");
            return Err(mismatch.next("Check in the linker script that this part has RAM there, and call again."));
        }
        loaded => loaded,
    };
    target.recall_load(&image).await;
    let program = aside(move || Ok(Program::of(image))).await?;
    target.start_loaded(vectors, keep).await?;
    let mut inspector = call.inspector_of(target, Some(program.clone()))?;
    let (watched, runs) = start::watch(&call, &mut inspector, Origin::Ram, Some(&program)).await?;

    call.note(
        "start_note",
        "Started in RAM by the debugger. A reset does not start it again; a cold boot was not observed.",
    );
    if let Some(look) = watched.looks.last().filter(|look| look.vtor != vectors.address) {
        let (vtor, table) = (hex(look.vtor), hex(vectors.address));
        let warning = format!(
            "VTOR is {vtor}, not this image's table at {table}: interrupts and faults go to the program in flash."
        );
        call.note("vtor_warning", warning);
    }
    let was_reset =
        verify::second_reset(&watched, &part).is_some() || watched.looks.iter().any(Look::was_caught_at_reset);
    let was_seen = watched.last_look_lost.is_none() || runs.is_verified();
    if let Some(look) = watched.looks.last().filter(|_| was_seen && !was_reset) {
        inspector.target.recall_start(program.image.fingerprint(), look);
    }
    Ok(loaded.and(fault_report::after_start(&call, inspector.into(), runs).await))
}

/// A GDB server would program flash for a segment that lies there.
fn check_is_for_ram(call: &Call, image: &Image) -> Result<(), Failure> {
    let Some(span) = image.bytes.spans().find(|span| !SRAM_REGION.covers(*span)) else { return Ok(()) };
    let section = image.section_at(span.start).map(|name| format!(" (section {name})")).unwrap_or_default();
    let message =
        format!("this ELF is not linked for RAM: it loads {span}{section}, outside {SRAM_REGION}; nothing was loaded");
    let path = serde_json::json!(call.required_path("elf_path")?.to_string_lossy());
    Err(Failure::new(ErrorKind::ImageMisplaced, message)
        .next(format!("For a flash build, call flash_firmware with {{\"image_path\": {path}, \"start\": true}}.")))
}

fn vector_table(call: &Call, image: &Image, part: &Part) -> Result<VectorTable, Failure> {
    let address = part.vector_table_addr.ok_or_else(|| {
        let why = part.vendor_database_refused.as_deref().unwrap_or("no table or database has it");
        Failure::new(ErrorKind::UnknownDevice, format!("where a RAM image goes on device {} is not known: {why}", part.id)).next(format!(
            "Add [\"{}\"] with access_port, ram_load_base and vector_table_addr to ~/.config/stlink-mcp/boards.toml, or use flash_firmware.",
            part.id
        ))
    })?;
    call.note("load_address", hex(address.value));
    call.note("load_address_provenance", address.provenance.label());
    image.vectors_at(address.value).filter(|table| image.has_code_at(table.reset & !1)).ok_or_else(|| {
        let own = image.vector_table(|address| address).map(|table| format!("; its own is at {}", hex(table.address)));
        let message = format!(
            "this ELF has no vector table at {}, where this part needs it{}",
            hex(address.value),
            own.unwrap_or_default()
        );
        Failure::new(ErrorKind::ImageMisplaced, message)
            .next("Link it for that address, or set vector_table_addr in a board file.")
    })
}
