//! What may be written at the boot address.

use crate::gated_tools::erasing;
use crate::neighbours::{program, write};
use crate::prelude::*;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 12345\n";
const ERROR_PAGE: &[u8] = b"<!DOCTYPE html>\n<html><body>404 Not Found</body></html>\n";

fn with_vectors(stack: u32, reset: u32) -> Vec<u8> {
    [&stack.to_le_bytes()[..], &reset.to_le_bytes(), &program(FLASH, 0x200, 1)[8..]].concat()
}

#[test]
fn what_is_no_program_is_refused_before_any_reset() {
    let files = [
        (LFS_POINTER.to_vec(), "Git LFS"),
        (ERROR_PAGE.to_vec(), "DOCTYPE"),
        (b"{\"message\": \"Bad credentials\"}".to_vec(), "text"),
        (utf16("<html>Sign in</html>"), "vector table"),
        (b"PK\x03\x04\x15\0\0\0\x08\0zipped".to_vec(), "vector table"),
        (b"\x1F\x8B\x08\0\x01\0\0\0\0\x03gzipped".to_vec(), "vector table"),
        (vec![0; 512], "vector table"),
        (vec![0xFF; 512], "vector table"),
        (vec![1, 2], "vector table"),
        (with_vectors(0x2000_1000, FLASH + 8), "vector table"),
        (with_vectors(FLASH, FLASH + 9), "vector table"),
        (with_vectors(0x2000_1000, FLASH + 0x8009), "another address"),
    ];
    for (model, address) in [("f407", FLASH), ("n657", 0x7000_0000)] {
        let mut session = Session::start(model, &[]);
        for (bytes, reason) in &files[..if model == "f407" { files.len() } else { 9 }] {
            let result = write(&mut session, address, bytes, json!({})).failed("image_misplaced");
            result.says("error", reason).says("next_step", "not_a_program").has("target_was_reset", false);
        }
        assert!(session.events("erase").is_empty());
        if model == "n657" {
            about_st!();
        }
        write(&mut session, address + 0x4_0000, ERROR_PAGE, json!({})).verified();
        write(&mut session, address, LFS_POINTER, json!({"not_a_program": true})).verified();
    }
}

#[test]
fn converting_it_to_hex_or_elf_does_not_get_it_past() {
    let mut session = Session::start("f407", &[]);
    let source = session.file("page.bin", ERROR_PAGE);
    for format in ["ihex", "elf32-littlearm"] {
        let converted = source.with_file_name(format);
        let mut objcopy = std::process::Command::new("arm-none-eabi-objcopy");
        printed(
            objcopy
                .args(["-I", "binary", "-O", format, "--change-addresses", "0x08000000"])
                .args([&source, &converted]),
        );
        session.call("flash_firmware", json!({"image_path": converted})).has("status", "failed");
    }
    assert!(session.events("erase").is_empty());
}

#[test]
fn programs_of_every_build_and_backups_of_anything_are_taken() {
    let mut session = erasing("f407", &[]);
    // CCM, the end of ST's oldest linker scripts, DTCM, AXI SRAM, external SRAM and SDRAM.
    for stack in [0x1001_0000, 0x2001_FFFF, 0x2002_0000, 0x2408_0000, 0x6010_0000, 0xC080_0000, 0xD080_0000] {
        write(&mut session, FLASH, &with_vectors(stack, FLASH + 9), json!({})).verified();
    }
    write(&mut session, FLASH, &with_vectors(0x2000_1000, 9), json!({})).verified();

    write(&mut session, FLASH, ERROR_PAGE, json!({"not_a_program": true})).verified();
    let odd = session.call("erase_flash", json!({"address": FLASH})).verified();
    let blank = session.call("flash_firmware", json!({"image_path": odd["backup"]})).verified();
    session.call("flash_firmware", json!({"image_path": blank["backup"]})).verified();
    assert_eq!(session.memory(FLASH, 8), [0xFF; 8]);

    about_st!();
    let signed = [b"STM2", &[0; 0x3FC][..], &with_vectors(0x3420_0000, 0x3418_0409)].concat();
    write(&mut Session::start("n657", &[]), 0x7000_0000, &signed, json!({})).verified().says("next_step", "BOOT1 low");
}
