//! Each limit in `docs/limits.md` is refused by a server that has 512 MiB, and the server lives on.

#![cfg(target_os = "linux")]

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use crate::elf_builder::{self, Section, Segment, plain};
use crate::flash_files::record;
use crate::installs::{replace_gdb, wrap_programmer};
use crate::prelude::*;

const MEMORY_CAP: &str = "ulimit -d 524288";
const MIB: u64 = 1 << 20;

/// The binary on `rig`, in a shell that has run `setup`.
pub fn binary_after(setup: &str, rig: &Rig) -> Command {
    let (binary, mut shell) = (binary_on(rig), Command::new("sh"));
    shell.env_clear().envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.args(["-c", &format!("{setup} && exec \"$0\" \"$@\"")]).arg(binary.get_program());
    shell
}

fn capped(rig: Rig) -> Session {
    Session { client: Client::start(binary_after(MEMORY_CAP, &rig)), rig }
}

fn f407() -> Session {
    capped(Rig::start(&["f407"], &[]))
}

/// Zeros follow `start`, and take no room on disk.
fn stretched(session: &Session, name: &str, start: &[u8], len: u64) -> PathBuf {
    let path = session.file(name, start);
    std::fs::File::options().write(true).open(&path).unwrap().set_len(len).unwrap();
    path
}

fn fifo(path: PathBuf) -> PathBuf {
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    path
}

/// So large a count does not fit in the header, and is kept as the size of section 0.
fn with_section_count(count: u32) -> Vec<u8> {
    let mut file = plain(&[(".text", FLASH, &[0; 4])]);
    let table = u32::from_le_bytes(file[32..36].try_into().unwrap()) as usize;
    file[48..50].fill(0);
    file[table + 20..table + 24].copy_from_slice(&count.to_le_bytes());
    file.resize(table + 40 * count as usize, 0);
    file
}

/// Two segments that each load all of `count` sections.
fn loaded_twice(count: usize) -> Vec<u8> {
    let segment = || Segment { offset: 0x100, run_at: FLASH, load_at: FLASH, file_size: 4, memory_size: 4 };
    let section = |_| Section { name: "", run_at: FLASH, offset: 0x100, size: 4, has_bytes: true };
    elf_builder::elf(&[0; 4], &[segment(), segment()], &(0..count).map(section).collect::<Vec<_>>())
}

#[test]
fn firmware_files_and_dumps() {
    let mut session = f407();
    let (base, end) = (record(4, 0, &[8, 0]), record(1, 0, &[]));
    let mut segments = plain(&[(".text", FLASH, &[0; 1 << 16])]);
    segments[44..46].copy_from_slice(&1025u16.to_le_bytes());
    let two_ends =
        [base.clone(), record(0, 0, &[1]), record(4, 0, &[0xFF, 0xFF]), record(0, 0xFFFF, &[2]), end].concat();
    let refusals = [
        (stretched(&session, "a.elf", b"\x7FELF", 256 * MIB + 1), "file_unusable", "the limit is 268435456"),
        (stretched(&session, "a.hex", base.as_bytes(), 1 << 32), "file_unusable", "the limit is 268435456"),
        (stretched(&session, "a.bin", &[1], 256 * MIB), "image_invalid", "loads more than 64 MiB"),
        (session.file("b.elf", plain(&[(".text", FLASH, &vec![0; 65 << 20])])), "image_invalid", "more than 64 MiB"),
        (session.file("c.elf", segments), "image_invalid", "more than 1024 segments"),
        (session.file("d.elf", with_section_count(65_537)), "image_invalid", "65536 sections"),
        (session.file("e.elf", loaded_twice(32_769)), "image_invalid", "65536 sections"),
        (stretched(&session, "b.hex", b":020000040800F2\n\xFF", 256 * MIB), "image_invalid", "not plain text"),
        (session.file("c.hex", record(0, 0, &[1]).repeat(270_000)), "image_invalid", "262144 separate pieces"),
        // The largest that are read get as far as the comparison with this part's flash.
        (stretched(&session, "b.bin", &[1], 64 * MIB), "protected_area", "0x08000000-0x0BFFFFFF"),
        (session.file("f.elf", with_section_count(65_536)), "verify_mismatch", "4 bytes"),
        (session.file("d.hex", two_ends), "image_misplaced", "0xFFFFFFFF is outside"),
    ];
    for (path, kind, cause) in refusals {
        session.call("verify_firmware", json!({"image_path": path})).failed(kind).says("error", cause);
    }
    let dump = json!({"dump_path": stretched(&session, "a.core", &[], 64 * MIB + 1)});
    session.client.call("core_registers", dump).failed("file_unusable").says("error", "the limit is 67108864");
}

#[test]
fn a_fifo_a_device_or_a_folder_as_any_file() {
    let mut session = f407();
    let elf = Firmware::new("hello").elf();
    let folder = session.rig.dir().join("folder.csv");
    std::fs::create_dir(&folder).unwrap();
    let (pipe, device) = (fifo(session.rig.dir().join("pipe.csv")), session.rig.dir().join("device.csv"));
    std::os::unix::fs::symlink("/dev/zero", &device).unwrap();
    for path in [pipe, device, folder] {
        for (tool, arguments) in [
            ("flash_firmware", json!({"image_path": path})),
            ("run_firmware", json!({"elf_path": path})),
            ("read_memory", json!({"symbol": "next_tick", "elf_path": path})),
            ("core_registers", json!({"dump_path": path})),
            ("save_dump", json!({"dump_path": path, "elf_path": elf})),
            ("capture_console", json!({"save_to": path})),
            ("sample_values", json!({"what": ["0x20000000"], "save_to": path})),
        ] {
            session.client.call(tool, arguments).failed("file_unusable").says("error", path.to_str().unwrap());
        }
    }
}

#[test]
fn board_files_and_plans() {
    let session = f407();
    let refusals = [
        (stretched(&session, "large.toml", &[], MIB + 1), "the limit is 1048576"),
        (session.file("lists.toml", format!("a = {}", "[".repeat(500_000))), "recurs"),
        (session.file("keys.toml", format!("{}a = 1", "a.".repeat(10_000))), "recurs"),
        (fifo(session.rig.dir().join("pipe.toml")), "not a regular file"),
    ];
    for (path, cause) in refusals {
        let command = || binary_after(MEMORY_CAP, &session.rig);
        let as_plan = command().current_dir(session.rig.dir()).arg("test").arg(&path).output();
        for output in [command().env("STLINK_MCP_BOARDS", &path).output().unwrap(), as_plan.unwrap()] {
            let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(output.status.code() == Some(2) && printed.contains(cause), "{}: {printed}", output.status);
        }
    }

    fifo(session.rig.dir().join("pipe.elf"));
    let call = "[[case.call]]\ntool = 'run_firmware'\narguments.elf_path = 'pipe.elf'";
    let plan = session.file("piped.toml", format!("version = 1\n[[case]]\nname = 'piped'\n{call}"));
    let output = binary_on(&session.rig).current_dir(session.rig.dir()).arg("test").arg(plan).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(2) && printed.contains("/pipe.elf"), "{}: {printed}", output.status);
    assert_eq!(session.launches(), Vec::<String>::new());
}

#[test]
fn register_files_and_the_device_database() {
    const SVD: &str = "stm32cubeclt_1.22.0/STMicroelectronics_CMSIS_SVD/STM32F407.svd";
    const DATABASE: &str = "stm32cubeclt_1.22.0/STM32CubeProgrammer/Data_Base/STM32_Prog_DB_0x460.xml";
    let mut session = f407();
    let refuses = |session: &mut Session, cause: &str| {
        session.call("read_memory", json!({"register": "USART2.BRR"})).failed("file_unusable").says("error", cause);
    };
    let cycle = "<peripheral derivedFrom='A'><name>A</name><baseAddress>0</baseAddress></peripheral>";
    let array = |count: u32| {
        let dim = format!("<dim>{count}</dim><dimIncrement>0</dimIncrement>");
        let register = format!("<register>{dim}<name>%s</name><addressOffset>0</addressOffset></register>");
        let inside = format!("<name>A</name><baseAddress>0</baseAddress><registers>{register}</registers>");
        format!("<device><peripherals><peripheral>{inside}</peripheral></peripherals></device>")
    };
    let entities = "<!DOCTYPE d [<!ENTITY a '&b;&b;'><!ENTITY b '&a;&a;'>]><device>&a;</device>";
    for (xml, cause) in [
        ("<a>".repeat(100_000), "nested too deeply"),
        (format!("<device><peripherals>{cycle}</peripherals></device>"), "derives from itself"),
        (format!("<device><peripherals>{}</peripherals></device>", cycle.repeat(5000)), "too many elements"),
        (entities.to_owned(), "no peripheral"),
        // The first is about the largest array that is written out before it is refused.
        (array(65_000), "more than 8192 registers"),
        (array(u32::MAX), "too many elements"),
    ] {
        session.file(SVD, xml);
        refuses(&mut session, cause);
    }
    stretched(&session, SVD, &[], 96 * MIB + 1);
    refuses(&mut session, "the limit is 100663296");

    // A part that has not been measured, and so depends on the database.
    let mut session = capped(Rig::start(&["g071"], &[]));
    let (deep, wide) = ("<a>".repeat(100_000), "<a/>".repeat(300_000));
    for (xml, len, cause) in
        [(deep, MIB, "too deeply"), (wide, 2 * MIB, "too many"), (String::new(), 17 * MIB, "limit")]
    {
        stretched(&session, DATABASE, xml.as_bytes(), len);
        session.client = Client::start(binary_after(MEMORY_CAP, &session.rig));
        session.call("board_state", json!({})).verified().says("/family/vendor_database_refused", cause);
    }
}

/// A unit with a typedef of itself, and a variable of that type.
const CYCLE: &str = "
    .data
    .global cycle
    .type cycle, %object
    cycle: .long 0
    .size cycle, 4
    .section .debug_abbrev
    .Labbreviations: .byte 1,0x11,1,0,0, 2,0x16,0,0x49,0x13,0,0, 3,0x34,0,3,8,0x49,0x13,2,0x18,0,0, 0
    .section .debug_info
    0: .long 3f-1f
    1: .short 4; .long .Labbreviations; .byte 4, 1
    2: .byte 2; .long 2b-0b
    .byte 3; .asciz \"cycle\"; .long 2b-0b; .byte 5, 3; .long cycle; .byte 0
    3:
";

#[test]
fn types_and_regular_expressions() {
    let mut session = f407();
    let mut source = "void _start(void) {} struct s0 { char c; };".to_owned();
    (1..=200).for_each(|level| write!(source, "struct s{level} {{ struct s{} a; }};", level - 1).unwrap());
    let sources = [session.file("deep.c", source + "struct s200 deep;"), session.file("cycle.s", CYCLE)];
    let elf = session.rig.dir().join("types.elf");
    let built = Command::new("arm-none-eabi-gcc").args(["-g", "-nostdlib", "-o"]).arg(&elf).args(sources).status();
    assert!(built.unwrap().success());
    for (symbol, cause) in [("deep", "nested too deeply"), ("cycle", "damaged")] {
        session.call("read_memory", json!({"elf_path": elf, "symbol": symbol})).failed("no_type").says("error", cause);
    }

    let nested = format!("{}a{}", "(".repeat(1000), ")".repeat(1000));
    for (expect, cause) in [("a".repeat(4097), "4096"), ("((a{999}){999}){999}".into(), "size limit"), (nested, "nest")]
    {
        session.call("capture_console", json!({"expect": expect})).failed("invalid_argument").says("error", cause);
    }
    assert_eq!(session.launches(), Vec::<String>::new());
}

#[test]
fn a_tool_that_prints_without_end() {
    about_st!();
    let rig = Rig::start(&["f407"], &[]);
    let root = wrap_programmer(&rig, &format!("{{ cat; yes {}; }}", "y".repeat(200)));
    let mut session = capped(rig);
    for endless in ["cat /dev/zero", &format!("yes '~\"{}\"'", "y".repeat(4000))] {
        replace_gdb(&session.rig, &format!("exec {endless}"));
        let code = json!({"elf_path": Firmware::new("hello").elf(), "location": "main"});
        session.client.call("disassemble", code).failed("tool_failed").says("error", "more than 1 MiB");
    }

    let mut command = binary_after(MEMORY_CAP, &session.rig);
    command.env("STLINK_MCP_CLT_ROOT", root);
    session.client = Client::start(command);
    for tool in ["list_probes", "board_state"] {
        session.call(tool, json!({})).failed("tool_failed").says("error", "more than 8 MiB");
    }
}

#[test]
fn queued_calls() {
    let mut session = capped(Rig::start(&["f407"], &["hang"]));
    let image = json!({"image_path": Firmware::new("hello").elf()});
    let calls: Vec<u64> = (0..500).map(|_| session.begin("verify_firmware", image.clone())).collect();
    let (queued, refused) = calls.split_at(128);
    refused.iter().for_each(|&id| drop(session.client.finish(id).failed("too_many_calls")));
    let (&kept, cancelled) = queued.split_first().unwrap();
    cancelled.iter().for_each(|id| session.client.notify("notifications/cancelled", json!({"requestId": id})));
    session.quirk("hang", false);
    session.client.finish(kept).failed("verify_mismatch");
    session.call("board_state", json!({})).verified();
}
