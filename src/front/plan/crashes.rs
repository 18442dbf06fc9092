//! Whether a board's program has crashed or given up, and whether a case asked for that.

use std::io::Read;
use std::path::Path;

use serde_json::{Map, Value};

use super::Step;

/// The `error_kind`s of a program that is still where it went wrong.
const CRASHES: [&str; 5] = ["fault", "lockup", "unhandled_interrupt", "dead_end", "halted"];
const RESTARTS: [&str; 5] = ["run_firmware", "flash_firmware", "reset_target", "erase_flash", "power_cycle"];

pub fn tells_of_crash(result: &Value) -> bool {
    CRASHES.iter().any(|kind| result["error_kind"] == *kind)
}

/// Whether `locate_fault` has found a dead end, or a fault that came since the look before it.
pub fn is_located(result: &Value) -> bool {
    result["trouble_kind"].is_string() || result["exception"].is_object()
}

impl Step {
    /// It leaves no trace of a crash before it.
    pub(super) fn restarts(&self) -> bool {
        RESTARTS.contains(&self.tool.name)
            || self.arguments.contains_key("supply")
            || self.arguments.get("from_reset") == Some(&true.into())
    }

    /// Whatever runs after it was started in passing.
    pub(super) fn only_writes(&self) -> bool {
        self.tool.name == "flash_firmware" && self.arguments.get("start") != Some(&true.into())
    }

    /// Whether the step, which has held with `result`, is about a crash.
    pub(super) fn expects_crash(&self, result: &Value) -> bool {
        let shows_one = match self.tool.name {
            // Blank flash locks the core up.
            "erase_flash" => true,
            "locate_fault" => result["status"] != "failed",
            "run_until" => result["faulting_function"].is_object() || self.arguments.values().any(|it| it == "fault"),
            "read_fault_status" => self.expectation.checks_fields() && result["any_fault_active"] == true,
            "board_state" => self.expectation.checks(&["core", "trouble"]),
            _ => false,
        };
        self.uses_probe() && (shows_one || tells_of_crash(result))
    }
}

/// The arguments that reach the core as `history` last did, and the ELF that it named last.
pub fn way_in(history: &[&Step]) -> (Map<String, Value>, Option<Value>) {
    let latest = |names: &[&str]| {
        history.iter().rev().find_map(|step| names.iter().find_map(|name| step.arguments.get(*name).cloned()))
    };
    let route = ["interface", "access_port"].into_iter().filter_map(|name| Some((name.into(), latest(&[name])?)));
    (route.collect(), latest(&["elf_path", "image_path"]).filter(is_elf))
}

fn is_elf(path: &Value) -> bool {
    let mut magic = [0; 4];
    let path = Path::new(path.as_str().unwrap_or_default());
    // Opening a FIFO would block.
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == object::elf::ELFMAG
}
