//! Whether a server's memory, descriptors and files grow with its calls. This board has no delays.

use std::path::Path;

use serde_json::{Value, json};
use stlink_witness::internals::base::files;

use crate::footprint::status_mib;
use crate::row::Row;
use crate::support::firmware::Firmware;
use crate::support::session::{Session, Verdicts};

const CALLS: usize = 20_000;
/// By then every cache and buffer has been used, and the limit of backups is reached.
const WARM_CALLS: usize = 5_000;
const ROUND: usize = 200;
/// The console's buffer alone may still take 1 MiB.
const MIB_ALLOWED: f64 = 2.0;
const MOST_RECORD_FILES: usize = 5;

#[derive(Clone, Copy)]
struct Usage {
    mib: f64,
    descriptors: usize,
    files: usize,
    /// The page's record of calls is still filling up when all else is warm.
    record_files: usize,
}

impl Usage {
    fn of(session: &Session) -> Self {
        let record_files = count(&session.rig.dir().join("state/run/activity"));
        let files: usize = ["state", "tmp"].iter().map(|folder| count(&session.rig.dir().join(folder))).sum();
        Self {
            mib: status_mib(&session.client, "VmRSS:"),
            descriptors: files::entries(Path::new(&format!("/proc/{}/fd", session.client.pid()))).len(),
            files: files - record_files,
            record_files,
        }
    }

    fn text(self, calls: usize) -> String {
        let Self { mib, descriptors, files, record_files } = self;
        format!("{mib:.1} MiB, {descriptors} descriptors, {files} files and {record_files} of the record after {calls}")
    }
}

fn count(folder: &Path) -> usize {
    files::entries(folder).iter().map(|entry| 1 + count(entry)).sum()
}

/// Each call with the status that it must have. Those that take long come once in a round.
fn round(dump: &Path) -> Vec<(&'static str, Value, &'static str)> {
    let elf = Firmware::new("hello").elf();
    let once = [
        ("flash_firmware", json!({"image_path": elf, "start": true, "expect": "tick", "console_seconds": 20})),
        ("run_until", json!({"elf_path": elf, "location": "now"})),
        ("release_probe", json!({})),
        ("disassemble", json!({"elf_path": elf, "location": "main"})),
        ("save_dump", json!({"elf_path": elf, "dump_path": dump})),
        ("capture_console", json!({"expect": "tick", "seconds": 20})),
    ];
    let often = [
        ("read_memory", json!({"address": "0x08000000"}), "verified"),
        ("core_registers", json!({"dump_path": dump, "elf_path": elf}), "verified"),
        ("read_memory", json!({"symbol": "next_tick", "elf_path": elf}), "verified"),
        ("read_memory", json!({"symbol": "next_tock", "elf_path": elf}), "failed"),
        ("read_memory", json!({"register": "USART2.BRR"}), "verified"),
        ("read_memory", json!({"symbol": "period_ms", "dump_path": dump, "elf_path": elf}), "verified"),
        ("board_state", json!({}), "verified"),
        ("flash_firmware", json!({"image_path": dump.with_extension("absent")}), "failed"),
    ];
    let once = once.into_iter().map(|(tool, arguments)| (tool, arguments, "verified"));
    once.chain(often.into_iter().cycle()).take(ROUND).collect()
}

pub fn rows() -> Vec<Row> {
    let rig = crate::support::rig::Rig::start(&["f407"], &[]);
    let temporary = rig.dir().join("tmp");
    std::fs::create_dir(&temporary).unwrap();
    let mut session = Session::on(rig, &[("TMPDIR", temporary.to_str().unwrap())]);
    let round = round(&session.rig.dir().join("board.core"));
    let mut after = |calls: usize| {
        for (tool, arguments, status) in round.iter().cycle().take(calls).cloned() {
            let id = match tool != "save_dump" && arguments["dump_path"].is_string() {
                true => session.client.begin(tool, arguments),
                false => session.begin(tool, arguments),
            };
            session.client.finish(id).has("status", status);
        }
        Usage::of(&session)
    };
    let (warm, last) = (after(WARM_CALLS), after(CALLS - WARM_CALLS));
    vec![Row {
        work: format!("{CALLS} calls to one server"),
        baseline: warm.text(WARM_CALLS),
        product: last.text(CALLS),
        result: format!("{:+.1} MiB", last.mib - warm.mib),
        target: format!(
            "Under {MIB_ALLOWED} MiB more, no more descriptors or files, and a record of {MOST_RECORD_FILES} at most"
        ),
        met: last.mib - warm.mib < MIB_ALLOWED
            && last.descriptors <= warm.descriptors
            && last.files <= warm.files
            && last.record_files <= MOST_RECORD_FILES,
    }]
}
