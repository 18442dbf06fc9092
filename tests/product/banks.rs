//! Flash whose second bank does not follow the first.

use crate::gated_tools::erasing;
use crate::installs::wrap_programmer;
use crate::neighbours::write;
use crate::prelude::*;

const BANK_2: u32 = 0x0810_0000;
const BANK_LEN: usize = 0x8_0000;
const SECTOR: u32 = 0x2_0000;

#[test]
fn erasing_all_saves_and_checks_both_banks() {
    let mut session = erasing("h743g", &[]);
    session.poke(BANK_2 + 0x7_FFF0, b"bank 2");
    let banks = |session: &Session| [FLASH, BANK_2].map(|bank| session.memory(bank, BANK_LEN)).concat();
    let before = banks(&session);
    let result = session.call("erase_flash", json!({"all": true})).verified().has("length_bytes", 1 << 20);
    assert!(banks(&session).iter().all(|&byte| byte == 0xFF));
    session
        .call("flash_firmware", json!({"image_path": result.says("flash_banks", "0x08100000")["backup"]}))
        .verified();
    assert!(banks(&session) == before);
}

#[test]
fn bank_2_takes_an_image_and_the_gap_does_not() {
    let mut session = Session::start("h743g", &[]);
    write(&mut session, BANK_2 + SECTOR, b"bank 2", json!({})).verified();
    assert_eq!(session.memory(BANK_2 + SECTOR, 6), b"bank 2");
    let image = json!({"image_path": session.file("same.bin", b"bank 2"), "address": BANK_2 + SECTOR});
    session.call("verify_firmware", image).verified();
    for address in [0x0807_FFFC, 0x0808_0000, 0x0817_FFFC] {
        write(&mut session, address, &[1; 8], json!({}))
            .failed("image_misplaced")
            .says("error", "0x08100000-0x0817FFFF");
    }
    assert_eq!(session.events("erase").len(), 1);
}

#[test]
fn a_sector_of_bank_2_is_erased_however_the_programmer_numbers_it() {
    for quirks in [&[][..], &["sectors-numbered-on"]] {
        let mut session = erasing("h743g", quirks);
        let result = write(&mut session, BANK_2, b"data", json!({})).verified();
        session.poke(BANK_2 + SECTOR, b"data");
        session.call("erase_flash", json!({"address": BANK_2 + SECTOR})).verified();
        assert_eq!([0, SECTOR].map(|offset| session.memory(BANK_2 + offset, 4) == b"data"), [true, false]);
        session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
        assert_eq!(session.memory(BANK_2, 4), [0xFF; 4]);
        assert!(session.events("erase").iter().all(|erase| erase["address"].as_u64() >= Some(BANK_2.into())));
    }
}

/// A configuration in ST's format, with banks of 128 KB sectors.
fn configuration(numbers: &str, banks: &[(u32, u32)]) -> String {
    let bank = |(address, count): &(u32, u32)| {
        format!(
            r#"<Bank><Field><Parameters address="{address:#x}" occurrence="{count:#x}" size="0x20000"/></Field></Bank>"#
        )
    };
    let (banks, whole): (String, _) = (banks.iter().map(bank).collect(), r#"address="0x08000000" size="0x200000""#);
    format!("<Configuration {numbers}><Parameters {whole}/><Alignment>0x20</Alignment>{banks}</Configuration>")
}

/// The `h743g` as a part that only the database knows. Mode 0xA has bit 4 of an option register set, as this board has.
fn described_as(configurations: &[String]) -> Session {
    let mode = |number: u32, value: u32| {
        let test = format!(r#"<ReadRegister address="0x5200201C" mask="0x10" value="{value:#x}"/>"#);
        format!(r#"<Configuration number="{number:#x}"><DBANK>{test}</DBANK></Configuration>"#)
    };
    let file = format!(
        r#"<Root><Device><DeviceID>0x7A0</DeviceID><Series>STM32X0</Series>
        <Configurations><Interface name="JTAG_SWD">{}{}</Interface></Configurations>
        <Peripherals><Peripheral><Name>Embedded Flash</Name>{}</Peripheral></Peripherals></Device></Root>"#,
        mode(0, 0),
        mode(0xA, 0x10),
        configurations.concat()
    );
    let rig = Rig::start(&["h743g"], &[]);
    std::fs::write(rig.installed("STM32CubeProgrammer/Data_Base/STM32_Prog_DB_0x7A0.xml"), file).unwrap();
    let root = wrap_programmer(&rig, "sed '/Device ID/s/0x450/0x7A0/'");
    let session = Session::on(rig, &[("STLINK_MCP_CLT_ROOT", &root), ("STLINK_MCP_ALLOW", "erase_flash")]);
    session.poke(BANK_2, b"bank 2");
    session
}

#[test]
fn an_option_bit_chooses_among_the_databases_layouts() {
    about_st!();
    let (single, dual) = ([(FLASH, 8)], [(FLASH, 4), (BANK_2, 4)]);
    let mut session = described_as(&[configuration(r#"config="0""#, &single), configuration(r#"config="10""#, &dual)]);
    write(&mut session, 0x0808_0000, b"gap", json!({})).failed("image_misplaced");
    write(&mut session, BANK_2 + SECTOR, b"data", json!({})).verified();
    let result = session.call("erase_flash", json!({"all": true})).verified();
    session.call("flash_firmware", json!({"image_path": result["backup"]})).verified();
    assert_eq!(session.memory(BANK_2, 6), b"bank 2");

    let mut session = described_as(&[configuration(r#"config="10""#, &single), configuration(r#"config="0""#, &dual)]);
    write(&mut session, BANK_2, b"data", json!({})).failed("image_misplaced");
}

#[test]
fn there_is_no_mass_erase_where_the_layout_is_not_certain() {
    about_st!();
    // Only a larger part is described; the sectors do not add up to the stated size; nothing is described.
    let (larger, short) = ([(FLASH, 8), (BANK_2, 8)], [(FLASH, 4), (0x0808_0000, 4)]);
    for description in [vec![configuration("", &larger)], vec![configuration("", &short)], Vec::new()] {
        let mut session = described_as(&description);
        session.call("erase_flash", json!({"all": true})).failed("unsupported").says("error", "banks");
        assert!(session.events("erase").is_empty());
        write(&mut session, FLASH + SECTOR, b"data", json!({})).verified();
        assert_eq!(write(&mut session, BANK_2, b"data", json!({}))["ok"], !description.is_empty());
    }
}

#[test]
fn a_part_whose_data_memory_counts_as_a_bank_is_erased_by_sectors() {
    let mut session = described_as(&[configuration("", &[(FLASH, 4), (BANK_2, 4), (0x0900_0000, 1)])]);
    session.call("erase_flash", json!({"all": true})).verified();
    assert_eq!(session.memory(BANK_2, 4), [0xFF; 4]);
    assert!(session.launches().iter().all(|launch| !launch.contains("-e all")));
}
