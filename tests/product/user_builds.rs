//! Builds as users make them: signed, patched after linking, compressed, and with settings or terminals of their own.

use std::hash::{DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::Command;

use stlink_witness_sim::Mishap;

use crate::mishaps::trap;
use crate::prelude::*;
use crate::support::firmware::{cached, hash_tree};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/product/fixtures/builds");
const SLOT: u32 = 0x0802_0000;

/// The ELF that the compiler makes of `words`. A .bin lies beside it.
fn build(words: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    hash_tree(Path::new(SOURCES), &mut hasher);
    words.hash(&mut hasher);
    let folder = cached("user-build", &hasher, |folder| {
        let usual = "-g -O1 -mthumb -mcpu=cortex-m4 -nostdlib -ffreestanding start.c".split(' ');
        let (mut gcc, elf) = (Command::new("arm-none-eabi-gcc"), folder.join("app.elf"));
        printed(gcc.current_dir(SOURCES).args(usual).args(words.split(' ')).arg("-o").arg(&elf));
        printed(Command::new("arm-none-eabi-objcopy").args(["-O", "binary"]).arg(&elf).arg(elf.with_extension("bin")));
    });
    folder.join("app.elf")
}

fn bin_of(elf: &Path) -> Vec<u8> {
    std::fs::read(elf.with_extension("bin")).unwrap()
}

fn stamped(other: u32) -> PathBuf {
    build(&format!("-T link.ld stamped.c -DOTHER={other}"))
}

/// As if another tool had flashed and started it.
fn run(session: &Session, elf: &Path, patches: &[(u32, &[u8])]) {
    session.poke(FLASH, &bin_of(elf));
    patches.iter().for_each(|(address, bytes)| session.poke(*address, bytes));
    session.rig.press_reset();
    session.poke(symbol(elf, "level"), &[0]);
    eventually(|| (session.word(symbol(elf, "level")) >= 77).then_some(())).unwrap();
}

fn read(session: &mut Session, elf: &Path, name: &str) -> Value {
    session.call("read_memory", json!({"elf_path": elf, "symbol": name}))
}

#[test]
fn a_signed_image_goes_by_the_names_of_its_elf_and_of_no_other_build() {
    let mut session = Session::start("f407", &[]);
    let (elf, other) = (build("-T signed.ld signed.c"), build("-T signed.ld signed.c -DLEVEL=78"));
    let mut signed = bin_of(&elf);
    let header = [0x96F3_B83D, 0, 0x200, signed.len() as u32 - 0x200].map(u32::to_le_bytes).concat();
    signed[..16].copy_from_slice(&header);
    session.call("flash_firmware", json!({"image_path": build("-T link.ld boot.c")})).verified();
    let path = session.file("signed.bin", signed);
    session.call("flash_firmware", json!({"image_path": path, "address": format!("{SLOT:#X}")})).verified();
    session.call("reset_target", json!({"expect": "application going"})).verified();

    read(&mut session, &elf, "level")
        .verified()
        .has("value", 77)
        .says("verified_by", "0x08020000-0x0802000D in rom_start");
    session.call("profile", json!({"elf_path": elf, "seconds": 0.3})).verified().says("functions", "lap");
    let compared = session.call("verify_firmware", json!({"image_path": elf})).failed("verify_mismatch");
    compared.says("error", "filled in after linking").says("next_step", "may not boot");
    let dump = session.rig.dir().join("signed.core");
    session.call("save_dump", json!({"elf_path": elf, "dump_path": dump})).verified();
    let of_dump = |elf: &Path| json!({"elf_path": elf, "dump_path": dump, "symbol": "level"});
    session.client.call("read_memory", of_dump(&elf)).verified().has("value", 77);

    session.client.call("read_memory", of_dump(&other)).unverified("another build");
    read(&mut session, &other, "level").unverified("differ").says("next_step", "signed or patched");
    let until = |elf: &Path| json!({"elf_path": elf, "location": "lap"});
    session.call("run_until", until(&other)).failed("verify_mismatch").says("next_step", "signed or patched");
    session.call("run_until", until(&elf)).verified().says("verified_by", "rom_start");
}

#[test]
fn blanks_that_were_filled_in_after_linking_are_named_and_read_from_the_target() {
    let (mut session, elf) = (Session::start("f407", &[]), stamped(0));
    let at = |name| symbol(&elf, name);
    let sum = 0x8BAD_51E3u32.to_le_bytes();
    let own_crc = crc32fast::hash(&bin_of(&elf)[..(at("seal") - FLASH) as usize]).to_le_bytes();
    let in_info: [(u32, &[u8]); 3] =
        [(at("info") + 12, &[1, 2]), (at("info") + 18, &sum[..2]), (at("info") + 20, b"0c1d")];
    for (patches, place) in [
        (&[(FLASH + 0x1C, &sum[..]), (FLASH + 0x20, &sum[..])][..], "0x0800001C-0x08000023 in the vector table"),
        (&[(at("tail") + 4, &sum[..])], "in .tail"),
        (&[(at("image_crc"), &sum[..])], "in image_crc"),
        (&[(at("seal"), &own_crc[..])], "in seal"),
        (&[(at("version"), &[1, 0, 0, 0, 4][..])], "in version"),
        (&in_info, "in info"),
    ] {
        run(&session, &elf, patches);
        read(&mut session, &elf, "level").verified().has("value", 77).says("verified_by", place);
    }
    let dump = session.rig.dir().join("patched.core");
    session.call("save_dump", json!({"elf_path": elf, "dump_path": dump})).verified();
    let saved = session.client.call("read_memory", json!({"elf_path": elf, "dump_path": dump, "symbol": "info"}));
    let saved = saved.verified().says("verified_by", "filled in").has("/value/length", 0x201).has("/value/kind", 7);
    read(&mut session, &elf, "info").verified().has("value", saved["value"].clone());

    let handler = (at("lap") | 1).to_le_bytes();
    for patch in [(FLASH + 0x40, &handler[..]), (at("seal"), &sum[..]), (at("info"), &sum[..])] {
        run(&session, &elf, &[patch]);
        read(&mut session, &elf, "level").unverified("differ");
    }
}

#[test]
fn a_build_with_one_other_constant_string_or_initial_value_is_refused_even_if_that_was_zero() {
    let (mut session, elf) = (Session::start("f407", &[]), stamped(0));
    for other in (1..=10).map(stamped) {
        let differing = bin_of(&elf).iter().zip(bin_of(&other)).filter(|(ours, theirs)| *ours != theirs).count();
        assert!((1..=2).contains(&differing), "{differing} bytes differ in {}", other.display());
        run(&session, &other, &[(FLASH + 0x1C, &[0xE2, 0x51, 0xAD, 0x8B])]);
        read(&mut session, &elf, "level").unverified("differ");
    }
    session.call("run_until", json!({"elf_path": elf, "location": "lap"})).failed("verify_mismatch");
    let dump = session.rig.dir().join("other.core");
    session.call("save_dump", json!({"elf_path": elf, "dump_path": dump})).unverified("differ");
    session
        .client
        .call("read_memory", json!({"elf_path": elf, "dump_path": dump, "symbol": "level"}))
        .unverified("differ");
}

#[test]
fn what_the_loaded_elf_has_in_a_blank_makes_it_another_build() {
    let mut session = Session::start("f407", &[]);
    let other = build("-T link.ld stamped.c -DFIRST_CRC=0x600DF00D");
    session.start_program(&other, false, json!({"expect": "up!"})).verified();
    read(&mut session, &stamped(0), "level").unverified("differ");
}

#[test]
fn compressed_debug_sections_give_the_same_names_lines_and_callers() {
    let (mut session, plain) = (Session::start("f407", &[]), build("-T link.ld signed.c"));
    let packed = ["zlib", "zlib-gnu", "zstd"].map(|kind| {
        let elf = session.file(&format!("{kind}.elf"), std::fs::read(&plain).unwrap());
        binutil("objcopy", &[&format!("--compress-debug-sections={kind}")], &elf);
        assert!(elf.metadata().unwrap().len() < plain.metadata().unwrap().len());
        elf
    });
    session.start_program(&packed[2], false, json!({"expect": "going"})).verified();
    read(&mut session, &packed[0], "level").verified().has("value", 77);
    session.call("run_until", json!({"elf_path": packed[1], "location": "signed.c:7"})).verified();
    session.call("release_probe", json!({})).verified();

    session.poke(symbol(&plain, "crash"), &[1]);
    let mut locate = |elf: &Path| session.call("locate_fault", json!({"elf_path": elf}));
    let expected = eventually(|| Some(locate(&plain)).filter(|result| result["status"] == "verified")).unwrap();
    let expected = expected.says("call_stack", "signed.c");
    for elf in &packed {
        locate(elf).verified().has("call_stack", expected["call_stack"].clone());
    }
}

#[test]
fn the_switches_between_virtual_terminals_are_not_text() {
    let (mut session, elf) = (Session::start("f407", &[]), build("-T link.ld terminals.c"));
    session.start_program(&elf, false, json!({"console": "rtt", "expect": "rpm"})).says("console", "\n42 rpm");
    let mut capture = |format| session.call("capture_rtt", json!({"cursor": 0, "seconds": 0.1, "format": format}));
    capture("text").verified().says("rtt", "pump on\n42 rpm\n");
    assert!(capture("hex")["rtt"].as_str().unwrap().to_lowercase().replace(' ', "").contains("ff3170"));
}

#[test]
fn an_element_of_an_svd_array_is_read_by_name() {
    let rig = Rig::start(&["f407"], &[]);
    let svd = rig.file("svd/STM32F407.svd", include_str!("fixtures/builds/arrays.svd"));
    rig.start_clock_of_tim2();
    rig.poke(0x4000_002C, &1234u32.to_le_bytes());
    let mut session = Session::on(rig, &[("STLINK_MCP_SVD_DIR", svd.parent().unwrap().to_str().unwrap())]);
    session.call("read_memory", json!({"register": "TIM2.ARR"})).verified().has("value", "0x000004D2");
    for name in ["TIM2.CCR3", "TIM2->CCR[3]"] {
        session.call("read_memory", json!({"register": name})).has("address", "0x4000003C");
    }
}

#[test]
fn settings_that_change_before_the_read_back_are_not_blamed_on_the_supply() {
    const SETTINGS: u32 = 0x0800_C000;
    let (mut session, elf) = (Session::start("f407", &[]), build("-T link.ld settings.c"));
    let mut flash = |path: &Path, change: Option<(u32, u32)>| {
        session.poke(FLASH, &[0xFF; 0xC010]);
        let before = session.rig.steps();
        change
            .into_iter()
            .for_each(|(step, address)| trap(&session, step, Mishap::Reflash { address, bytes: vec![9] }));
        let result = session.client.call("flash_firmware", json!({"image_path": path}));
        (result, (session.rig.steps() - before) as u32)
    };
    flash(&elf, None).0.verified();
    for (path, address) in [(&elf, SETTINGS), (&elf.with_extension("bin"), SETTINGS), (&elf, FLASH + 0x100)] {
        // From the end of the call back to the read-back.
        let steps = (0..flash(path, None).1).rev().step_by(4);
        let mut results = steps.map(|step| flash(path, Some((step, address))).0);
        let result = results.find(|result| result["error_kind"] == "verify_mismatch").unwrap();
        let says = |words| result.to_string().contains(words);
        let is_settings = address == SETTINGS;
        assert_eq!([says("saved its settings"), !says("supply"), !says("protection")], [is_settings; 3], "{result:#}");
    }
}
