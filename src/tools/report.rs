//! Result fields that several tools share.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::{Call, streams};
use crate::base::{drafts, files, hex};
use crate::code::places;
use crate::devicedb::Part;
use crate::image::Image;
use crate::probe::{Heard, Journal, Look, Saved, Watched};
use crate::variables::Variable;
use crate::verify;

pub fn console(call: &Call, heard: &Heard) {
    streams::report(call, "console", heard);
}

/// Saves what is too long for a result, and returns where. The last few are kept.
pub fn bulk_file(call: &Call, name: &str, bytes: &[u8]) -> Option<String> {
    const KEPT: usize = 20;
    let folder = call.station.settings.results_folder();
    let mut older = files::entries(&folder);
    // A draft is another call's, being written.
    older.retain(|path| !drafts::is_draft(path));
    for old in &older[..older.len().saturating_sub(KEPT - 1)] {
        let _ = std::fs::remove_file(old);
    }
    let now = std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH).ok()?;
    let path = folder.join(format!("{}-{name}", now.as_micros()));
    files::write_whole(&path, bytes).ok().map(|()| path.to_string_lossy().into_owned())
}

/// Says where the capture went that had the name of this call's.
pub fn older_file(journal: &Journal, kept: Option<PathBuf>) {
    journal.note_some("older_file_kept_as", kept.map(|path| path.to_string_lossy().into_owned()));
}

/// Says that the result is from a dump, and what of.
pub fn dump(call: &Call, saved: &Saved) {
    const CONSOLE_CHARS: usize = 200;
    let record = &saved.dump.record;
    let short = |text: &str| Value::from(format!("{text:.80}"));
    let mut dump = Map::from_iter([("saved_at".into(), short(&record.saved_at))]);
    dump.extend(record.device.name.as_deref().map(|name| ("device".into(), short(name))));
    dump.extend(record.image.as_ref().map(|image| ("elf".into(), short(&image.file_name))));
    dump.insert("torn".into(), record.torn.is_some().into());
    let skipped = record.console.chars().count().saturating_sub(CONSOLE_CHARS);
    let end: String = record.console.chars().skip(skipped).collect();
    dump.extend((!end.is_empty()).then(|| ("console_end".into(), end.into())));
    saved.note_origin(call.journal());
    call.note("from_dump", dump);
}

pub fn variable(call: &Call, variable: &Variable) {
    call.note("symbol", variable.path());
    call.note("address", hex(variable.span().start));
    call.note("size_bytes", variable.span().len);
    call.note("type", variable.type_name());
    call.note("declared_in", variable.declared_in());
}

pub fn core(look: &Look) -> Map<String, Value> {
    let mut core = Map::new();
    core.insert("state".into(), look.state().name().into());
    core.insert("dhcsr".into(), hex(look.dhcsr.0).into());
    core.insert("pc_samples".into(), look.pc_samples.iter().copied().map(hex).collect());
    core.insert("vtor".into(), hex(look.vtor).into());
    core
}

/// The console and the core after a start.
pub fn start(call: &Call, watched: &Watched, program: Option<(&Image, &Part)>) {
    console(call, &watched.heard);
    let Some(look) = watched.looks.last().filter(|_| watched.last_look_lost.is_none()) else {
        return call.note("core", json!({"state": "not read"}));
    };
    let mut core = core(look);
    if let Some((image, part)) = program {
        let inside = verify::samples_inside(image, part, look);
        core.insert("samples_inside_image".into(), format!("{inside} of {}", look.pc_samples.len()).into());
    }
    if let [first, rest @ ..] = look.pc_samples.as_slice()
        && !rest.is_empty()
        && rest.iter().all(|pc| pc == first)
    {
        let place = program.and_then(|(image, _)| places(image, &[*first]).pop()?.function);
        let place = place.map(|function| format!(" in {function}")).unwrap_or_default();
        core.insert("note".into(), format!("The PC did not move{place}: the program sleeps or spins there.").into());
    }
    call.note("core", core);
}
