//! The lines of source around a frame of a call's stack.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::base::{ErrorKind, Failure, Roots, files};
use crate::tools::activity::Activity;

const FILE_LIMIT: u64 = 8 << 20;
const LINES_AROUND: usize = 4;
const LINE_CHARS: usize = 240;

pub fn around(call: &Activity, frame: usize, roots: Option<&Roots>) -> Result<Value, Failure> {
    let refusal = |message: String| Failure::new(ErrorKind::FileUnusable, message);
    let place = call.result.get("places").and_then(|places| places.get(frame)).unwrap_or(&Value::Null);
    let Some((file, line)) = place["file"].as_str().zip(place["line"].as_u64()) else {
        return Err(refusal("the ELF has no line for this frame".into()));
    };
    let path = match roots {
        Some(roots) => {
            roots.admit(Path::new(file), None).ok_or_else(|| refusal(format!("{file} is outside STLINK_MCP_ROOTS")))?
        }
        None => file.into(),
    };
    let bytes = files::read(&path, FILE_LIMIT)?;
    let first = (line as usize).saturating_sub(LINES_AROUND).max(1);
    let text = files::decode_text(&bytes);
    let lines = text.lines().take(line as usize + LINES_AROUND).skip(first - 1);
    let lines: Vec<String> = lines.map(|line| format!("{line:.LINE_CHARS$}")).collect();

    let modified = |path: &Path| path.metadata().ok()?.modified().ok();
    let given = call.arguments.iter().find(|(name, _)| matches!(name.as_str(), "elf_path" | "image_path"));
    let elf = given.map(|(_, path)| path.as_str()).or_else(|| call.result.get("remembered_elf")?.as_str());
    let called = SystemTime::UNIX_EPOCH + Duration::from_millis(call.began);
    let built = elf.and_then(|elf| modified(&files::expand_home(elf))).map_or(called, |built| built.min(called));
    Ok(json!({"first": first, "lines": lines, "is_edited": modified(&path) > Some(built)}))
}
