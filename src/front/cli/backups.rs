//! `backups`: the list of flash backups. It touches no probe.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::terminal;
use crate::base::settings::Settings;
use crate::base::{Span, hex};
use crate::devicedb::{BoardFile, Devices};
use crate::ops::flash::{self, Listed};

pub fn run(settings: &Settings, json: bool) -> ExitCode {
    let (backups, devices) = (flash::list_backups(settings), Devices::new(BoardFile::default(), None));
    let part = |backup: &Listed| backup.part.clone().unwrap_or_else(|| devices.part(backup.device, None).name.clone());
    if json {
        let range = |span: &Span| json!({"address": hex(span.start), "bytes": span.len});
        let entry = |backup: &Listed| {
            json!({
                "path": backup.path.to_string_lossy(),
                "date": backup.date,
                "probe_serial": backup.probe_serial,
                "part": part(backup),
                "device_id": backup.device.to_string(),
                "ranges": backup.ranges.iter().map(range).collect::<Value>(),
                "kept_for_good": backup.kept_for_good,
            })
        };
        terminal::print_json(&json!({"backups": backups.iter().map(entry).collect::<Value>()}));
        return ExitCode::SUCCESS;
    }
    if backups.is_empty() {
        terminal::say(&format!("There are no backups in {}.", settings.backup_folder().display()));
    }
    for backup in &backups {
        let Listed { date, device, ranges, path, .. } = backup;
        let kept = if backup.kept_for_good { "  kept for good" } else { "" };
        terminal::say(&format!(
            "{date}  {} ({device})  {}  {}{kept}",
            part(backup),
            Span::list(ranges),
            path.display()
        ));
    }
    ExitCode::SUCCESS
}
