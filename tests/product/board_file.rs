//! The board file, as people really save it.

use crate::prelude::*;

const ENTRY: &str =
    "[\"0x460\"]\nname = \"my board\"\naccess_port = 0\nram_load_base = 0x20001000\nvector_table_addr = 0x20001000\n";

fn with_file(rig: &Rig, contents: impl AsRef<[u8]>) -> std::process::Command {
    rig.file(".config/stlink-mcp/boards.toml", contents);
    binary_on(rig)
}

#[test]
fn every_way_of_saving_it_means_the_same() {
    let rig = Rig::start(&["g071"], &[]);
    let spellings = [
        format!("\u{FEFF}{}", ENTRY.replace('\n', "\r\n")),
        ENTRY.replace("0x", "0X"),
        ENTRY.replace(" = ", "\u{A0}=\u{A0}"),
        ENTRY.replace("[\"0x460\"]", "[0x460]"),
        ENTRY.replace("0x20001000", "\"0x20001000\""),
        ENTRY.replace("0x20001000", "0x2000_1000"),
        format!(
            "[0x42b]\naccess_port = 0\n{ENTRY}\n[[read_effects]]\nblock = \"USART\"\nregisters = [\"rdr\"]\neffect = \"takes it\""
        ),
    ];
    for contents in spellings.map(String::into_bytes).into_iter().chain([utf16(ENTRY)]) {
        let result = Client::start(with_file(&rig, contents))
            .call("board_state", json!({}))
            .verified()
            .has("/family/name", "my board");
        let result =
            result.has("/family/ram_load_base", "0x20001000").has("/family/provenance/ram_load_base", "user-stated");
        result.has("/family/provenance/flash_base", "vendor-db").has("access_port_provenance", "user-stated");
    }
}

#[test]
fn its_addresses_are_used_and_never_count_as_measured() {
    let rig = Rig::start(&["f407"], &[]);
    let mut client = Client::start(with_file(&rig, ENTRY.replace("0x460", "0x413") + "flash_base = 0x08000000"));
    let elf = Firmware::new("hello").ram().origin(0x2000_1000).elf();
    client
        .call("run_firmware", json!({"elf_path": elf, "expect": HELLO}))
        .verified()
        .has("load_address_provenance", "user-stated");
    client.call("flash_firmware", json!({"image_path": Firmware::new("hello").bin()})).failed("address_missing");
}

#[test]
fn a_wrong_one_stops_the_server_with_one_line_naming_file_line_and_key() {
    let rig = Rig::start(&["g071"], &[]);
    let mistakes = [
        (format!("{ENTRY}provenance = \"measured\""), "line 6, `provenance`"),
        (format!("{ENTRY}flash_bsae = 0x08000000"), "line 6, `flash_bsae`: unknown key; did you mean `flash_base`?"),
        (format!("{ENTRY}requires_signing = \"yes\""), "line 6, `requires_signing`"),
        (format!("{ENTRY}external_loader = \"a.stldr\""), "line 6, `external_loader`: needs `flash_base`"),
        (ENTRY.replace("= 0\n", "= 256\n"), "line 3, `access_port`"),
        (ENTRY.replace("access_port = 0\n", ""), "line 1, `access_port`"),
        (ENTRY.replace("\"my board\"", "my board"), "line 2, `name`"),
        (ENTRY.replace("\"my board\"", "“my board”"), "line 2, `name`: has curly quotes"),
        (format!("{ENTRY}[\"0X460\"]\naccess_port = 1"), "described twice"),
        ("[[read_effects]]\nblock = \"(\"\nregisters = [\"DR\"]\neffect = \"x\"".into(), "line 2, `block`"),
    ];
    for (contents, complaint) in mistakes {
        let output = with_file(&rig, contents).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), stderr.lines().count()), (Some(2), 1), "{stderr}");
        assert!(stderr.contains("boards.toml") && stderr.contains(complaint), "{stderr}");
    }
}

#[test]
fn text_in_quotes_is_not_respelt() {
    let rig = Rig::start(&["g071"], &[]);
    let contents = format!("# it's 0X\n{}notes = '''\nbase = 0X10\n\"0X\"'''", ENTRY.replace("0x2", "0X2"));
    let result = Client::start(with_file(&rig, contents.replace('\n', "\r\n"))).call("board_state", json!({}));
    result.has("/family/note", "base = 0X10\n\"0X\"").has("/family/ram_load_base", "0x20001000");
}

#[test]
fn an_encoding_with_no_mark_is_not_guessed() {
    let rig = Rig::start(&["g071"], &[]);
    let latin_1 = ENTRY.replace("my board", "café").chars().map(|c| c as u8).collect();
    for (contents, cause) in [(latin_1, "line 2, `name`"), (utf16(ENTRY)[2..].to_vec(), "zero bytes")] {
        let stderr = String::from_utf8(with_file(&rig, contents).output().unwrap().stderr).unwrap();
        assert!(stderr.contains(cause) && stderr.contains("as UTF-8"), "{stderr}");
    }
}
