//! Firmware files as real toolchains and editors leave them, from public reports of false successes.

use crate::elf_builder::{Section, Segment, elf, plain};
use crate::prelude::*;

pub const APP: u32 = FLASH + 0x8000;

/// Four bytes at [`APP`].
const S3: &str = "S309080080000102030464\n";

pub fn flash(session: &mut Session, name: &str, contents: impl AsRef<[u8]>) -> Value {
    let path = session.file(name, contents);
    session.call("flash_firmware", json!({"image_path": path}))
}

/// A `g071` whose database entry is edited to put it in another series.
pub fn posing_as(series: &str, quirks: &[&str]) -> Session {
    let rig = Rig::start(&["g071"], quirks);
    rig.edit_installed(G071_DATABASE, ">STM32G0<", &format!(">{series}<"));
    Session::on(rig, &[])
}

pub fn record(kind: u8, offset: u16, data: &[u8]) -> String {
    let bytes = [&[data.len() as u8], &offset.to_be_bytes()[..], &[kind], data].concat();
    let checksum = bytes.iter().fold(0u8, |sum, byte| sum.wrapping_sub(*byte));
    bytes.iter().chain([&checksum]).fold(":".to_owned(), |line, byte| format!("{line}{byte:02X}")) + "\n"
}

#[test]
fn elf_headers_inside_a_segment_do_not_reach_the_sector_before_the_program() {
    let mut session = Session::start("f407", &[]);
    session.poke(APP - 0x100, b"bootloader");
    let segment =
        Segment { offset: 0, run_at: APP - 0x100, load_at: APP - 0x100, file_size: 0x110, memory_size: 0x110 };
    let text = Section { name: ".text", run_at: APP, offset: 0x100, size: 16, has_bytes: true };
    flash(&mut session, "app.elf", elf(&[7; 16], &[segment], &[text]))
        .verified()
        .has("runs", json!([{"address": "0x08008000", "bytes": 16}]));
    assert_eq!((session.memory(APP - 0x100, 10), session.memory(APP, 16)), (b"bootloader".to_vec(), vec![7; 16]));
}

#[test]
fn a_keil_file_has_its_initial_data_written_after_the_code_whatever_it_is_named() {
    let mut session = Session::start("f407", &[]);
    let segment = Segment { offset: 0x100, run_at: APP, load_at: APP, file_size: 24, memory_size: 0x400 };
    let sections = [
        Section { name: "ER_IROM1", run_at: APP, offset: 0x100, size: 16, has_bytes: true },
        Section { name: "RW_IRAM1", run_at: 0x2000_0000, offset: 0x110, size: 8, has_bytes: true },
        Section { name: "RW_IRAM1", run_at: 0x2000_0008, offset: 0x118, size: 0x3E8, has_bytes: false },
    ];
    let body = [[1; 16].as_slice(), &[2; 8]].concat();
    let file = elf(&body, &[segment], &sections);
    for name in ["app.axf", "app.bin", "app"] {
        flash(&mut session, name, &file).verified().has("image_size_bytes", 24);
        assert_eq!(session.memory(APP, 25), [&body[..], &[0xFF]].concat(), "{name}");
    }
}

#[test]
fn an_iar_file_with_odd_names_and_empty_segments_is_found_its_vector_table() {
    let mut session = Session::start("f407", &[]);
    let mut body = vec![0; 0x100];
    body[0x80..0x88].copy_from_slice(&[0x2000_8000u32.to_le_bytes(), (APP + 0x91).to_le_bytes()].concat());
    let segments = [
        Segment { offset: 0x100, run_at: APP, load_at: APP, file_size: 0x100, memory_size: 0x100 },
        Segment { offset: 0x200, run_at: 0x2000_0000, load_at: 0x2000_0000, file_size: 0, memory_size: 0x800 },
        Segment { offset: 0x200, run_at: 0x2000_0800, load_at: FLASH + 0xF_FF00, file_size: 0, memory_size: 0x800 },
    ];
    let sections = [
        Section { name: "P1 ro", run_at: APP, offset: 0x100, size: 0x100, has_bytes: true },
        Section { name: "P3 rw", run_at: 0x2000_0000, offset: 0x200, size: 0x800, has_bytes: false },
    ];
    flash(&mut session, "app.out", elf(&body, &segments, &sections))
        .verified()
        .has("image_vector_table", "0x08008080")
        .has("image_size_bytes", 256);
    assert_eq!(session.events("erase").len(), 1);
}

#[test]
fn a_section_outside_main_flash_is_named_and_nothing_is_erased() {
    let mut session = Session::start("f407", &[]);
    let strays = [
        (".ccmram", 0x1000_0000, "image_misplaced", "NOLOAD"),
        (".ramdata", 0x2000_0000, "image_misplaced", "NOLOAD"),
        (".qspi", 0x9000_0000, "image_misplaced", "external_loader"),
        (".options", 0x1FFF_C000, "protected_area", "remove-section"),
        (".otp", 0x1FFF_7800, "protected_area", "remove-section"),
    ];
    for (name, address, kind, step) in strays {
        let file = plain(&[(".text", APP, &[1; 8]), (name, address, &[2; 8])]);
        flash(&mut session, "app.elf", file).failed(kind).says("error", name).says("next_step", step);
    }
    assert!(session.events("erase").is_empty());
}

#[test]
fn a_gap_is_listed_and_a_sector_inside_it_is_left_alone() {
    let mut session = Session::start("f407", &[]);
    session.poke(FLASH + 0x4000, b"settings");
    let vectors = [0x2000_1000, APP + 1].map(u32::to_le_bytes).concat();
    let result =
        flash(&mut session, "app.elf", plain(&[(".vectors", FLASH, &vectors), (".text", APP, &[2; 8])])).verified();
    result.has("gaps", json!([{"address": "0x08000008", "bytes": 0x7FF8}])).says("gaps_note", "not compared or filled");
    assert_eq!(session.memory(FLASH + 0x4000, 8), b"settings");

    // As a .bin of the same program would leave it.
    session.poke(FLASH + 8, &[0; 0x7FF8]);
    session.call("verify_firmware", json!({"image_path": session.rig.dir().join("app.elf")})).verified();
}

#[test]
fn hex_dialects_all_give_the_same_bytes() {
    let mut session = Session::start("f407", &[]);
    let text =
        [record(4, 0, &[8, 0]), record(0, 0x8000, &[0xAB; 16]), record(0, 0x8008, &[0xAB; 16]), record(3, 0, &[0; 4])]
            .concat()
            + &record(5, 0, &[8, 0, 0x80, 1])
            + &record(1, 0, &[]);
    let dialects = [
        text.to_lowercase(),
        text.replace('\n', "\r\n"),
        format!("\u{FEFF}\n{}\n", text.replace('\n', " \n\n")),
        text.trim().into(),
        format!("Pump, release 2\n{}{}", "; a long licence\n".repeat(99), text.replace('\n', " // row\n# next\n")),
        format!("\0\0{text}{}", "\0".repeat(600)),
        format!("{text}{}\x1A", record(1, 0, &[])),
    ];
    for contents in dialects.map(String::into_bytes).into_iter().chain([utf16(&text)]) {
        flash(&mut session, "app.ihex", contents)
            .verified()
            .has("runs", json!([{"address": "0x08008000", "bytes": 24}]));
        assert_eq!(session.memory(APP, 25), [vec![0xAB; 24], vec![0xFF]].concat());
    }

    let segmented = [record(2, 0, &[0x12, 0x34]), record(0, 0x10, &[1; 4]), record(1, 0, &[])].concat();
    flash(&mut session, "app.hex", segmented).failed("image_misplaced").says("error", "0x00012350");
}

#[test]
fn s_records_give_the_bytes_of_their_elf() {
    let (mut session, firmware) = (Session::start("f407", &[]), Firmware::new("hello"));
    let path = session.file("app.s19", std::fs::read(firmware.elf()).unwrap());
    binutil("objcopy", &["-O", "srec"], &path);
    session.start_program(&path, false, json!({"expect": HELLO})).verified();
    session.call("verify_firmware", json!({"image_path": firmware.elf()})).verified();

    // With a count in place of an end record.
    flash(&mut session, "data.mot", format!("; data\r\n{S3}S5030001FB\r\n\0\0")).verified();
    assert_eq!(session.memory(APP, 4), [1, 2, 3, 4]);
    let narrow = "S1051234ABCD3C\nS206123456ABCDE5\nS804000000FB\nS9030000FC\n";
    flash(&mut session, "low.s28", narrow).failed("image_misplaced").says("error", "0x00001234");
}

#[test]
fn damaged_and_foreign_files_are_refused_with_the_cause() {
    let mut session = Session::start("f407", &[]);
    let (base, data, end) = (record(4, 0, &[8, 0]), record(0, 0, &[1, 2, 3, 4]), record(1, 0, &[]));
    let good = std::fs::read(Firmware::new("hello").elf()).unwrap();
    let files: [(&str, Vec<u8>, &str); 16] = [
        ("a.hex", format!("{base}{}{end}", data.replace("0102", "0103")).into(), "line 2"),
        ("b.hex", format!("{base}{data}").into(), "end-of-file record is missing"),
        ("c.hex", format!("{base}{data}{}{end}", record(0, 2, &[9])).into(), "0x08000002"),
        ("d.srec", b"S00600004844521B\n".into(), "end-of-file record is missing"),
        ("j.srec", S3.replace("0102", "0103").into(), "line 1: the record's checksum"),
        ("k.srec", format!("{S3}S5030002FA\n").into(), "counts 2 data records"),
        ("l.srec", format!("{S3}{}\n", &S3[..16]).into(), "line 2: the record's length"),
        ("m.srec", format!("{S3}S9030000FC\n{S3}").into(), "two files are joined"),
        ("n.hex", format!("{base}{end}{data}{end}").into(), "two files are joined"),
        ("o.hex", format!("{base}{}{end}", &data[1..]).into(), "line 2"),
        ("p.hex", format!("{base}what was a record\n{data}{end}").into(), "line 2"),
        ("e.elf", good[..good.len() / 2].into(), "cut short"),
        ("f.elf", std::fs::read("/bin/sh").unwrap(), "cannot be used"),
        ("g.bin", Vec::new(), "no bytes"),
        ("i.hex", utf16(&format!("{base}{data}{end}"))[2..].into(), "byte order mark"),
        ("h.map", b"Memory Configuration".into(), "neither ELF nor Intel HEX"),
    ];
    for (name, contents, cause) in files {
        flash(&mut session, name, contents).failed("image_invalid").says("error", cause);
    }
    session.call("flash_firmware", json!({"image_path": "/nonexistent/app.elf"})).failed("file_missing");
    session.call("flash_firmware", json!({"image_path": "/dev/zero"})).failed("file_unusable");
    assert_eq!(session.launches(), Vec::<String>::new());
}

#[test]
fn an_odd_path_never_reaches_the_programmer() {
    let mut session = Session::start("f407", &[]);
    let contents = std::fs::read(Firmware::new("hello").elf()).unwrap();
    flash(&mut session, "固件 -e all/my \"app\" 0x1.elf", &contents).verified();
    assert!(session.launches().iter().all(|launch| launch.is_ascii() && !launch.contains("app")));
    session.file("built/app.elf", contents);
    session.call("verify_firmware", json!({"image_path": "~/built/app.elf"})).verified();
}

#[test]
fn an_image_linked_at_a_flash_alias_is_folded_and_says_so() {
    let mut session = posing_as("STM32F7", &["flash-alias"]);
    flash(&mut session, "app.elf", plain(&[(".text", 0x0020_8000, &[5; 8])]))
        .verified()
        .says("alias_note", "0x00200000");
    assert_eq!(session.memory(APP, 8), [5; 8]);

    let elf = Firmware::new("hello").model("g071").origin(0x0020_0000).elf();
    let result = session.start_program(&elf, false, json!({"expect": HELLO})).verified();
    result.says("verified_by", "5 of 5 PC samples");
    assert_eq!(session.core().pc >> 16, 0x0020);
    session.call("read_memory", json!({"symbol": "period_ms", "elf_path": elf})).verified().has("value", 100);
}
