//! `backups`: the list of flash backups. It touches no probe.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::terminal;
use crate::base::Span;
use crate::base::settings::Settings;
use crate::ops::flash::{self, Listed};

pub fn run(settings: &Settings, json: bool) -> ExitCode {
    let backups = flash::list_backups(settings);
    if json {
        terminal::print_json(&json!({"backups": backups.iter().map(Listed::to_json).collect::<Value>()}));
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
            backup.part_name(),
            Span::list(ranges),
            path.display()
        ));
    }
    ExitCode::SUCCESS
}
