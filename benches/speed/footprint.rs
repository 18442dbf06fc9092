//! What the server itself costs: its start, a large SVD file and a large ELF. These boards have no delays.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use stlink_witness::internals::inspect::Program;

use crate::measure::{self, medians, timed};
use crate::row::{Row, time};
use crate::support::client::Client;
use crate::support::rig::Rig;
use crate::support::session::{Verdicts, binary_on};
use crate::support::unpack_svd;

/// `embedded-debugger-mcp` 0.1.0, as measured once on the machine of the table.
const OTHER_START: Duration = Duration::from_micros(7900);
const OTHER_MIB: f64 = 9.4;
const TOOL_LIST_LIMIT: usize = 24_000;
const SVD_MIB_LIMIT: f64 = 40.0;
const SYMBOL: &str = "next_tick";
/// The server reads a file again until it is this old.
const SETTLING_TIME: Duration = Duration::from_millis(2100);

/// The most that the server has had resident.
fn peak_mib(client: &Client) -> f64 {
    status_mib(client, "VmHWM:")
}

pub fn status_mib(client: &Client, label: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", client.pid())).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB")).unwrap();
    kib.trim().parse::<f64>().unwrap() / 1024.0
}

/// The time and memory of a read in a new server, once that has identified the board.
fn first_read(rig: &Rig, mut arguments: Value) -> (Duration, f64) {
    let mut client = Client::start(binary_on(rig));
    client.call("board_state", json!({"probe_serial": rig.serial(0)})).verified();
    arguments["probe_serial"] = rig.serial(0).into();
    let (time, result) = timed(|| client.call("read_memory", arguments));
    result.verified();
    (time, peak_mib(&client))
}

pub fn tool_list() -> Vec<Row> {
    let (rig, mut mib, mut bytes) = (Rig::start(&["h743"], &[]), 0.0_f64, 0);
    let [start] = medians(21, || {
        let mut command = binary_on(&rig);
        command.env("STLINK_MCP_ALLOW", "write_memory,erase_flash,power_cycle");
        let (time, (answer, client)) = timed(|| {
            let mut client = Client::start(command);
            (client.request("tools/list", json!({})), client)
        });
        (mib, bytes) = (mib.max(peak_mib(&client)), answer.to_string().len());
        [time]
    });
    vec![Row {
        baseline: format!("{}, {OTHER_MIB} MiB (`embedded-debugger-mcp`)", time(OTHER_START)),
        product: format!("{}, {mib:.1} MiB, {bytes} bytes", time(start)),
        target: format!("No slower, no larger, {TOOL_LIST_LIMIT} bytes"),
        met: start <= OTHER_START && mib <= OTHER_MIB && bytes <= TOOL_LIST_LIMIT,
        ..Row::faster("Start to the answer of `tools/list`", OTHER_START, start, None)
    }]
}

pub fn large_svd() -> Vec<Row> {
    let Some(corpus) = std::env::var_os("STLINK_MCP_TEST_CORPUS") else {
        eprintln!("The SVD row is left out: it needs ST's file, in the folder that STLINK_MCP_TEST_CORPUS names.");
        return Vec::new();
    };
    let folder = tempfile::tempdir().unwrap();
    unpack_svd(corpus.as_ref(), "STM32N657", folder.path());
    let rig = Rig::start_with(&["n657"], &[], &["--svd", folder.path().to_str().unwrap()]);

    let (register, mut mib) = (json!({"register": "DBGMCU.IDCODE"}), 0.0_f64);
    let [parsed, cached] = medians(5, || {
        let (parsed, _) = first_read(&rig, register.clone());
        let (cached, peak) = first_read(&rig, register.clone());
        std::fs::remove_dir_all(rig.dir().join("state/cache")).unwrap();
        mib = mib.max(peak);
        [parsed, cached]
    });
    let row =
        Row::faster("A register of the 23 MB N657 SVD file, cached, in a new process", parsed, cached, Some(10.0));
    vec![Row {
        baseline: format!("{} (parsing the file)", row.baseline),
        product: format!("{}, {mib:.1} MiB", row.product),
        target: format!("{}, under {SVD_MIB_LIMIT} MiB", row.target),
        met: row.met && mib < SVD_MIB_LIMIT,
        ..row
    }]
}

pub fn large_elf() -> Vec<Row> {
    let unit = unit_of_types();
    let [(small_mb, small, small_mib, _), (large_mb, large, large_mib, elf)] = [10, 100].map(|units| {
        let linked = measure::firmware("hello").flag("-Wl,--no-gc-sections");
        let firmware = (0..units).fold(linked, |firmware, _| firmware.flag(&format!("-Wl,{}", unit.display())));
        let (rig, elf, mut mib) = (Rig::start(&["h743"], &[]), firmware.elf(), 0.0_f64);
        rig.preload(&std::fs::read(firmware.bin()).unwrap());
        let [first] = medians(5, || {
            let (time, peak) = first_read(&rig, json!({"symbol": SYMBOL, "elf_path": elf}));
            mib = mib.max(peak);
            [time]
        });
        (elf.metadata().unwrap().len() as f64 / 1e6, first, mib, elf)
    });
    let (size, slower, larger) = (large_mb / small_mb, large.div_duration_f64(small), large_mib / small_mib);
    let growth = Row {
        work: format!("A symbol in an ELF of {large_mb:.0} MB, against one of {small_mb:.0} MB"),
        baseline: format!("{}, {small_mib:.1} MiB (the smaller)", time(small)),
        product: format!("{}, {large_mib:.1} MiB", time(large)),
        result: format!("{slower:.1} times the time, {larger:.1} times the memory"),
        target: format!("{size:.1} times at most"),
        met: slower <= size && larger <= size,
    };
    vec![growth, repeated_lookup(elf)]
}

/// Through the library, as the launch of a whole call would hide the repeat.
fn repeated_lookup(elf: PathBuf) -> Row {
    std::thread::sleep(SETTLING_TIME);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let look_up = || {
        let found = async { Program::load(elf.clone()).await?.names().await?.resolve(SYMBOL).map(drop) };
        timed(|| runtime.block_on(found).unwrap()).0
    };
    let (first, [repeat]) = (look_up(), medians(21, || [look_up()]));
    let percent = 100.0 * repeat.div_duration_f64(first);
    Row {
        baseline: format!("{} (the first)", time(first)),
        result: format!("{percent:.2}% of the first"),
        target: "Under 1%".to_owned(),
        met: percent < 1.0,
        ..Row::faster("That look-up repeated, without its launch", first, repeat, None)
    }
}

/// An object file with half a megabyte of DWARF. Linked many times, it is like headers that every file includes.
fn unit_of_types() -> PathBuf {
    let record = |number: usize| {
        let members: String = (0..32).map(|member| format!("int field_{number}_{member}; ")).collect();
        format!("struct record_{number} {{ {members}}};\nstatic struct record_{number} *pointer_{number};\n")
    };
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join("many_types.c");
    std::fs::write(&source, (0..1040).map(record).collect::<String>()).unwrap();
    let (object, mut gcc) = (source.with_extension("o"), Command::new("arm-none-eabi-gcc"));
    gcc.args(["-mthumb", "-mcpu=cortex-m7", "-mfpu=fpv5-sp-d16", "-mfloat-abi=hard", "-g", "-O0", "-c"]);
    assert!(gcc.arg(&source).arg("-o").arg(&object).status().unwrap().success());
    object
}
