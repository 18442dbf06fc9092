//! What sets some families apart, on boards made from small files in the format of ST's database.

use std::hash::{DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::gated_tools::erasing;
use crate::installs::wrap_programmer;
use crate::neighbours::write;
use crate::prelude::*;
use crate::support::firmware::{cached, hash_tree};

pub const RAM: u32 = 0x2000_0000;
const AXI_RAM: u32 = 0x2400_0000;
const KB: u32 = 1024;

/// A program with its vector table at `origin`, and its data and stack in the 4 KB at `ram`.
pub fn any_part(origin: u32, ram: u32) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sources = ["tests/product/fixtures/any_part.c", "sim/firmware/startup.c", "sim/firmware/image.ld"];
    let [main, startup, script] = sources.map(|path| root.join(path));
    let mut hasher = DefaultHasher::new();
    [&main, &startup, &script].into_iter().for_each(|path| hash_tree(path, &mut hasher));
    (origin, ram).hash(&mut hasher);
    let build = |folder: &Path| {
        let symbols = [
            ("image_origin", origin),
            ("runs_from_ram", (origin == ram).into()),
            ("ram_start", ram),
            ("stack_top", ram + 4 * KB),
        ];
        let mut gcc = Command::new("arm-none-eabi-gcc");
        gcc.args(
            "-mthumb -mcpu=cortex-m0 -O0 -g -DMODEL_g071 -nostartfiles -Wl,--nmagic,--no-warn-rwx-segments".split(' '),
        );
        gcc.args(symbols.map(|(name, value)| format!("-Wl,--defsym={name}={value:#x}")));
        printed(gcc.arg("-T").args([&script, &startup, &main]).arg("-o").arg(folder.join("any_part.elf")));
    };
    cached("any_part", &hasher, build).join("any_part.elf")
}

/// Starts the independent watchdog at `base` with its shortest time, and waits for its reset.
pub fn starve_watchdog(session: &Session, base: u32) {
    session.poke(base + 8, &1u32.to_le_bytes());
    session.poke(base, &0xCCCCu32.to_le_bytes());
    session.rig.wait_for_event(|event| event["cause"] == "watchdog");
}

/// A part with one bank of equal sectors.
#[derive(Clone, Copy)]
struct Described {
    id: u32,
    series: &'static str,
    cpu: &'static str,
    /// The places of ST's flash loader.
    sram: &'static [u32],
    size_register: u32,
    sector: u32,
    flash: u32,
}

const L5: Described = Described {
    id: 0x472,
    series: "STM32L5",
    cpu: "Cortex-M33",
    sram: &[RAM, RAM + 0x1_8000],
    size_register: 0x0BFA_05E0,
    sector: 4 * KB,
    flash: 256 * KB,
};
const H533: Described =
    Described { id: 0x478, series: "STM32H5", sram: &[RAM + 0x3000], size_register: 0x08FF_F80C, sector: 8 * KB, ..L5 };
const H563: Described = Described { id: 0x484, sram: &[RAM], ..H533 };
const U385: Described =
    Described { id: 0x454, series: "STM32U3", sram: &[RAM + 0x4000], size_register: 0x0BFA_07A0, ..L5 };
const H723: Described = Described {
    id: 0x483,
    series: "STM32H7",
    cpu: "Cortex-M7",
    sram: &[AXI_RAM],
    size_register: 0x1FF1_E880,
    sector: 128 * KB,
    ..L5
};
const WB15: Described =
    Described { id: 0x494, series: "STM32WB", cpu: "Cortex-M0+/M4", sram: &[RAM], size_register: 0x1FFF_75E0, ..L5 };

impl Described {
    fn xml(self) -> String {
        let Self { id, series, cpu, sram, size_register, sector, flash } = self;
        let place = |at| format!(r#"<Configuration><Parameters address="{at:#x}" size="0x4000"/></Configuration>"#);
        format!(
            r#"<Root><Device><DeviceID>{id:#X}</DeviceID><CPU>{cpu}</CPU><Name>{series}xx</Name><Series>{series}</Series>
            <Peripherals><Peripheral><Name>Embedded SRAM</Name>{}</Peripheral>
            <Peripheral><Name>Embedded Flash</Name><FlashSize address="{size_register:#x}"/><Configuration>
            <Parameters address="0x08000000" size="{flash:#x}"/><Alignment>0x10</Alignment>
            <Bank><Field><Parameters address="0x08000000" occurrence="{:#x}" size="{sector:#x}"/></Field></Bank>
            </Configuration></Peripheral></Peripherals></Device></Root>"#,
            sram.iter().map(place).collect::<String>(),
            flash / sector
        )
    }

    fn file_name(self) -> String {
        format!("STM32_Prog_DB_{:#X}.xml", self.id)
    }

    /// The stand-ins read the board's file for as long as the folder is kept.
    fn start(self, quirks: &[&str]) -> (Session, TempDir) {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join(self.file_name());
        std::fs::write(&file, self.xml()).unwrap();
        (erasing(file.to_str().unwrap(), quirks), folder)
    }

    /// Has the server's database say this, whatever the board is.
    fn install(self, session: &Session) {
        let database = session.rig.installed("STM32CubeProgrammer/Data_Base");
        std::fs::write(database.join(self.file_name()), self.xml()).unwrap();
    }
}

/// Fills flash so that no two sectors are alike, and returns that. A core that boots it locks up.
fn fill(session: &Session, len: u32) -> Vec<u8> {
    let bytes: Vec<u8> = (0..len / 4).flat_map(|word| (word * 4).to_le_bytes()).collect();
    session.poke(FLASH, &bytes);
    bytes
}

#[test]
fn an_l5_takes_an_elf_and_a_hex_although_its_file_names_two_srams() {
    let (mut session, _folder) = L5.start(&[]);
    let result = session.call("board_state", json!({})).verified().has("/family/flash_base", "0x08000000");
    result.has("/family/ram_load_base", "0x20000000").has("/family/provenance/ram_load_base", "series");
    session.start_program(&any_part(RAM, RAM), true, json!({})).verified();
    // The bench lacks the flash controller that OpenOCD would need.
    about_st!();
    session.start_program(&any_part(FLASH, RAM), false, json!({})).verified();
    session.call("flash_firmware", json!({"image_path": Firmware::new("hello").hex()})).verified();
}

#[test]
fn a_ram_image_runs_from_the_start_of_ram_and_from_the_databases_address() {
    for part in [U385, H533] {
        let (mut session, _folder) = part.start(&[]);
        for (address, provenance) in [(RAM, "series"), (part.sram[0], "user-stated")] {
            let result = session.start_program(&any_part(address, address), true, json!({})).verified();
            result.has("load_address", format!("{address:#010x}")).has("load_address_provenance", provenance);
            assert_eq!(session.core().pc & !0xFFF, address);
        }
        let beyond = session.start_program(&any_part(AXI_RAM, AXI_RAM), true, json!({}));
        beyond.has("status", "failed").says("next_step", "has RAM there");
    }
}

#[test]
fn an_h563_that_hides_its_size_from_a_hot_plug_is_erased_both_ways() {
    about_st!();
    let (mut session, _folder) = H563.start(&["size-hidden"]);
    // The chip is smaller than the largest that is described.
    Described { flash: 2048 * KB, ..H563 }.install(&session);
    let before = fill(&session, H563.flash);
    session.call("board_state", json!({})).verified().has("/device/flash_kib", Value::Null);
    session.call("erase_flash", json!({"address": FLASH + 8 * KB})).verified().has("length_bytes", 8 * KB);
    let result = session.call("erase_flash", json!({"all": true})).verified().has("length_bytes", H563.flash);
    assert!(session.memory(FLASH, before.len()).iter().all(|&byte| byte == 0xFF));
    session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
    assert!(session.memory(FLASH + 16 * KB, before.len() - (16 << 10)) == before[16 << 10..]);
}

#[test]
fn a_chip_that_never_tells_its_size_is_erased_by_sectors_as_the_refusal_advises() {
    about_st!();
    let (mut session, _folder) = U385.start(&[]);
    Described { flash: 512 * KB, ..U385 }.install(&session);
    session.poke(U385.size_register, &[0xFF; 2]);
    session.poke(FLASH + 4 * KB - 2, b"gone");
    session.call("erase_flash", json!({"all": true})).failed("unsupported").says("next_step", "address");
    session.call("erase_flash", json!({"address": FLASH + 4 * KB})).verified();
    assert_eq!(session.memory(FLASH + 4 * KB - 2, 4), b"go\xFF\xFF");
}

#[test]
fn a_sector_erase_by_a_wrong_layout_loses_nothing() {
    about_st!();
    let cases: [(u32, u32, &[&str], bool); 4] = [
        (4 * KB, 4 * KB, &[], false),
        (2 * KB, 4 * KB, &[], false),
        // Larger than any block that a write would save.
        (256 * KB, 4 * KB, &[], true),
        (4 * KB, 4 * KB, &["banks-swapped"], true),
    ];
    for (true_sector, described, quirks, takes_more) in cases {
        let (mut session, _folder) = Described { sector: true_sector, ..L5 }.start(quirks);
        Described { sector: described, ..L5 }.install(&session);
        let mut expected = fill(&session, L5.flash);
        let result = session.call("erase_flash", json!({"address": FLASH + 8 * KB})).verified();
        assert_eq!(result["write_note"].is_string(), takes_more, "{result:#}");
        expected[8 << 10..12 << 10].fill(0xFF);
        assert!(session.memory(FLASH, expected.len()) == expected, "{true_sector} {quirks:?}");
    }
}

#[test]
fn data_that_an_erase_took_and_that_cannot_be_put_back_is_in_the_backup() {
    about_st!();
    let (mut session, _folder) = Described { sector: 256 * KB, ..L5 }.start(&["write-fails"]);
    L5.install(&session);
    let before = fill(&session, L5.flash);
    let result = session.call("erase_flash", json!({"address": FLASH + 8 * KB})).has("status", "failed");
    session.quirk("write-fails", false);
    session.call("flash_firmware", json!({"image_path": result.says("flash_state", "puts")["backup"]})).verified();
    assert!(session.memory(FLASH, before.len()) == before);
}

#[test]
fn the_h723_and_wb15_name_their_resets_and_freeze_their_watchdogs() {
    for (part, watchdog, freeze, bit) in [(H723, 0x5800_4800, 0x5C00_1054, 18), (WB15, 0x4000_3000, 0xE004_203C, 12)] {
        let (mut session, _folder) = part.start(&[]);
        let elf = any_part(FLASH, part.sram[0]);
        session.start_program(&elf, false, json!({})).verified();
        starve_watchdog(&session, watchdog);
        session.call("read_fault_status", json!({})).verified().says("reset_causes", "independent watchdog");
        session.call("run_until", json!({"elf_path": elf, "location": "add"})).verified();
        assert_eq!(session.word(freeze) >> bit & 1, 1);
        session.call("release_probe", json!({})).verified();
        assert_eq!(session.word(freeze), 0);
    }
}

#[test]
fn the_second_core_of_an_h755_has_its_own_boot_address_reset_flags_and_watchdogs() {
    const BANK_2: u32 = 0x0810_0000;
    let (mut session, elf) = (erasing("h755m4", &[]), any_part(BANK_2, AXI_RAM));
    let result = session.start_program(&elf, false, json!({"access_port": 3})).verified();
    result.has("boot_note", Value::Null);
    session.call("reset_target", json!({"access_port": 3})).verified();
    starve_watchdog(&session, 0x5800_4C00);
    session.call("read_fault_status", json!({"access_port": 3})).says("reset_causes", "independent watchdog");
    session.call("run_until", json!({"elf_path": elf, "location": "add", "access_port": 3})).verified();
    assert_eq!([0x5C00_1054, 0x5C00_1058].map(|register| session.word(register)), [0, 3 << 18]);
    write(&mut session, BANK_2, b"no program", json!({"access_port": 3})).failed("image_misplaced");
}

#[test]
fn an_option_byte_moves_the_second_cores_boot_address() {
    about_st!();
    let rig = Rig::start(&["h755m4"], &[]);
    let root = wrap_programmer(&rig, "sed '/^0x52002048/s/0810/0812/'");
    let mut session = Session::on(rig, &[("STLINK_MCP_CLT_ROOT", &root)]);
    let arguments = json!({"image_path": any_part(0x0810_0000, AXI_RAM), "access_port": 3});
    session.call("flash_firmware", arguments).verified().says("boot_note", "0x08120000");
}

#[test]
fn a_run_that_cannot_be_checked_against_the_flash_is_not_told_to_give_an_address() {
    let mut session = Session::start("g071", &["unknown-part"]);
    let result = session.call("run_tests", json!({"elf_path": Firmware::new("hello").model("g071").elf()}));
    result.failed("unsupported").says("error", "cannot be checked").says("next_step", "RAM");
}

#[test]
fn a_flash_size_that_the_part_cannot_have_is_not_believed() {
    for kib in [8192u16, 1000 + 1] {
        let mut session = erasing("f407", &[]);
        session.poke(0x1FFF_7A22, &kib.to_le_bytes());
        let result = session.call("board_state", json!({})).verified().has("/device/flash_kib", Value::Null);
        result.says("/device/flash_note", &format!("{kib} KB"));
        write(&mut session, FLASH + 1024 * KB, b"beyond", json!({})).failed("image_misplaced");
        assert!(session.events("erase").is_empty());
        session.call("flash_firmware", json!({"image_path": Firmware::new("hello").elf()})).verified();
        if kib == 8192 {
            session.call("erase_flash", json!({"all": true})).verified().has("length_bytes", 1024 * KB);
        }
    }
}
