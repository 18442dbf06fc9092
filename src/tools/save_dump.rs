use super::params::{ACCESS_PORT, INTERFACE, PROBE};
use super::{Call, Effect, Kind, Param, Tool, report};
use crate::base::{Failure, Span, files};
use crate::dump;
use crate::inspect::{Captured, aside};
use crate::probe::Saved;
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "save_dump",
    description: "Save registers, RAM, fault state and recent console text to an ELF core file, in one halt, and \
                  resume. Tools with dump_path then read it with no board.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("dump_path", Kind::Path, "The file to write. An older dump is renamed.").required(),
        Param::new("elf_path", Kind::Path, "The ELF that the target runs. Needed to read the dump by name."),
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let path = call.required_path("dump_path")?;
    aside({
        let path = path.clone();
        move || dump::holds_dump(&path)
    })
    .await?;
    let elf_name = call.args.path("elf_path").map(files::name_of).unwrap_or_default();
    let mut inspector = call.inspector(call.program().await?).await?;
    let Captured { dump, ram, left_out, verdict } = inspector.capture(elf_name, call.station.is_simulated()).await?;

    let shown = path.to_string_lossy().into_owned();
    let journal = call.errand.journal.clone();
    let (dump, read_back) = aside(move || {
        let older = dump::store(&path, &dump.to_file()?)?;
        journal.note_some("replaced_older_dump", older.is_some().then_some(true));
        report::older_file(&journal, older);
        Ok((dump, Saved::read(&path)?))
    })
    .await?;
    let ranges = |spans: &[Span]| spans.iter().map(Span::to_string).collect::<Vec<_>>();
    call.note("dump_path", shown);
    call.note("size_bytes", read_back.file_bytes);
    call.note("core_state", read_back.state().name());
    call.note("ram", ranges(&ram));
    call.journal().note_some("ram_left_out", (!left_out.is_empty()).then(|| ranges(&left_out)));
    call.note("torn", dump.record.torn.is_some());
    call.note("console_bytes", dump.record.console.len());
    match &dump.record.image {
        Some(image) => call.note("image_sha256", image.sha256.as_str()),
        None => call.note("elf_note", "With no elf_path, whatever is read from this dump by name is unverified."),
    }
    Ok(verify::dump_written(&dump, &read_back).and(verdict))
}
