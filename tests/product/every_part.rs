//! The main jobs on a board made from each file of ST's database in the corpus.

use std::path::Path;

use crate::families::{RAM, any_part, starve_watchdog};
use crate::gated_tools::erasing;
use crate::prelude::*;
use crate::support::corpus;

const MPU: u32 = 0x500;
const N6: u32 = 0x486;
const WB0: u32 = 0x01E;
/// The G5, C5, V8 and WL4, of which only the database is known.
const WITHOUT_HEADER: [u32; 4] = [0x44A, 0x45A, 0x499, 0x49A];
/// Those whose flash controller the bench has, which OpenOCD needs.
const WITH_CONTROLLER: [u32; 16] =
    [0x411, 0x413, 0x415, 0x419, 0x431, 0x433, 0x441, 0x449, 0x450, 0x451, 0x460, 0x467, 0x469, 0x470, 0x483, 0x495];
/// The sizes of sector 0 that differ from 2 KB, in the configuration that the bench takes.
const FIRST_SECTORS: [(u32, &[u32]); 8] = [
    (128, &[0x417]),
    (256, &[0x416]),
    (1 << 10, &[0x410, 0x440]),
    (4 << 10, &[0x42B, 0x42C, 0x454, 0x469, 0x472, 0x495]),
    (8 << 10, &[0x44A, 0x45A, 0x470, 0x480, 0x482, 0x484, 0x485, 0x492, 0x499]),
    (16 << 10, &[0x411, 0x413, 0x419, 0x431, 0x433, 0x441]),
    (32 << 10, &[0x449, 0x451]),
    (128 << 10, &[0x450, 0x483]),
];

macro_rules! parts {
    ($($name:ident $file:literal)*) => {
        const FILES: &[&str] = &[$($file),*];
        $(#[test]
        fn $name() {
            check($file);
        })*
    };
}

parts! {
    wb07 "01E" f103 "410" f2 "411" f407 "413" l476 "415" l1 "416" l05 "417" f429 "419" f303 "422" u366 "42B"
    u345 "42C" f411 "431" f401 "433" f05 "440" f412 "441" c01 "443" f74 "449" g5 "44A" h743 "450" f76 "451"
    u385 "454" c5 "45A" g07 "460" g0b "467" g47 "469" l4r "470" l5 "472" h7a "480" u575 "482" h72 "483"
    h563 "484" h7rs "485" h7rs_swv "485_swv" n6 "486" u083 "489" wba5 "492" wb55 "495" v8 "499" wl4 "49A" mp15 "500"
}

#[test]
fn no_file_is_left_out() {
    let Some(corpus) = corpus() else { return };
    for entry in std::fs::read_dir(corpus.join("devicedb")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let file = name.strip_prefix("STM32_Prog_DB_0x").and_then(|name| name.strip_suffix(".xml"));
        assert!(file.is_none_or(|file| FILES.contains(&file)), "{name}");
    }
}

#[test]
fn option_bits_choose_the_sectors_and_where_bank_2_lies() {
    about_st!();
    let Some(corpus) = corpus() else { return };
    // In dual-bank mode both have pages of 2 KB, and the 128 KB G474 has a gap before bank 2.
    for board in ["472.xml@11", "469.xml@6"] {
        let mut session = erasing(&format!("{}/devicedb/STM32_Prog_DB_0x{board}", corpus.display()), &[]);
        let bank_2 = FLASH + if board.starts_with("472") { 0x2_0000 } else { 0x4_0000 };
        session.poke(bank_2 + 0x7FE, b"gone");
        session.call("erase_flash", json!({"address": bank_2 + 0x800})).verified().has("length_bytes", 2048);
        assert_eq!(session.memory(bank_2 + 0x7FE, 4), b"go\xFF\xFF");
    }
}

fn check(file: &str) {
    let Some(corpus) = corpus() else { return };
    let id = u32::from_str_radix(&file[..3], 16).unwrap();
    let path = corpus.join(format!("devicedb/STM32_Prog_DB_0x{file}.xml"));
    // The H563's size register is captured to fail under hot plug.
    let mut session = erasing(path.to_str().unwrap(), if id == 0x484 { &["size-hidden"] } else { &[] });
    if id == MPU {
        return refuses_an_mpu(&mut session);
    }
    let state = session.call("board_state", json!({}));
    if engine() != "st" && (id == WB0 || WITHOUT_HEADER.contains(&id)) {
        state.failed("unknown_device").says("error", "no STM32 device ID");
        return;
    }
    let state = state.verified().has("/device/id", format!("{id:#05X}"));
    let is_large = state["device"]["flash_kib"].as_u64() > Some(512);

    let ram = match id {
        0x450 | 0x480 | 0x483 => 0x2400_0000,
        N6 => 0x3418_0400,
        0x44A => 0x2000_5000,
        0x45A => 0x2000_4000,
        0x499 => 0x2404_0000,
        _ => RAM,
    };
    let watch = || json!({"console_seconds": 0.1});
    if id == N6 {
        has_no_internal_flash(&mut session, &any_part(FLASH, ram));
    } else if engine() == "st" || WITH_CONTROLLER.contains(&id) {
        let flash = if id == WB0 { 0x1004_0000 } else { FLASH };
        let sector = FIRST_SECTORS.iter().find(|(_, ids)| ids.contains(&id)).map_or(2 << 10, |(size, _)| *size);
        let blank = if matches!(id, 0x416 | 0x417) { 0 } else { 0xFF };
        // Data on both sides of the end of a sector, and behind the program.
        let edge = flash + sector.max(2 << 10);
        session.poke(edge - 4, b"settings");
        let start = |session: &Session| session.memory(flash, (edge + 4 - flash) as usize);
        let before = start(&session);

        let written = session.start_program(&any_part(flash, ram), false, watch()).verified();
        assert_eq!((session.core().pc & !0xFFF, session.memory(edge - 4, 8)), (flash, b"settings".to_vec()));
        session.call("flash_firmware", json!({"image_path": written["backup"]})).verified();
        assert!(start(&session) == before);

        session.call("erase_flash", json!({"address": edge - sector})).verified().has("length_bytes", sector);
        assert_eq!(session.memory(edge - 4, 8), [&[blank; 4][..], b"ings"].concat());
        // A second backup of megabytes takes long, and shows nothing new.
        if !is_large {
            session.call("erase_flash", json!({"all": true})).verified();
            assert!(start(&session).iter().all(|&byte| byte == blank));
        }
    }

    session.start_program(&any_part(ram, ram), true, watch()).verified();
    assert_eq!(session.core().pc >> 12, ram >> 12);

    if WITHOUT_HEADER.contains(&id) {
        let status = session.call("read_fault_status", json!({})).verified();
        status.has("reset_causes", json!([])).says("reset_causes_note", "not known");
        return;
    }
    starve_watchdog(
        &session,
        match id {
            0x450 | 0x480 | 0x483 | 0x485 => 0x5800_4800,
            N6 => 0x4600_4800,
            _ => 0x4000_3000,
        },
    );
    let status = session.call("read_fault_status", json!({})).says("reset_causes", "independent watchdog");
    assert!(!status["reset_causes"].to_string().contains("window"), "{status:#}");
}

/// Its external flash has tests of its own.
fn has_no_internal_flash(session: &mut Session, elf: &Path) {
    session.call("flash_firmware", json!({"image_path": elf})).failed("unsupported").says("error", "external");
    session.call("erase_flash", json!({"address": FLASH})).failed("image_misplaced");
    session.call("erase_flash", json!({"all": true})).failed("unsupported");
    assert!(session.events("erase").is_empty());
}

fn refuses_an_mpu(session: &mut Session) {
    let calls = [
        ("board_state", json!({})),
        ("flash_firmware", json!({"image_path": any_part(FLASH, RAM)})),
        ("erase_flash", json!({"all": true})),
        ("run_firmware", json!({"elf_path": any_part(RAM, RAM)})),
        ("read_fault_status", json!({})),
    ];
    for (tool, arguments) in calls {
        let result = session.call(tool, arguments).has("status", "failed");
        if engine() == "st" {
            result.failed("unsupported").says("error", "is an MPU");
        }
    }
    about_st!();
    session.call("board_state", json!({"access_port": 2})).verified();
    let result = session.call("erase_flash", json!({"all": true, "access_port": 2}));
    result.failed("unsupported").says("error", "no internal flash");
}
