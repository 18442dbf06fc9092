//! Compressed debug sections.

use std::io::Read;

use flate2::Compression;
use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use stlink_witness::internals::base::word_of;
use stlink_witness::internals::image::unpacked;

const NAMES: &[u8; 36] = b"\0.shstrtab\0.debug_str\0.zdebug_str\0\0\0";
const NAMES_AT: u32 = 52 + 3 * 40;
/// Where the last section's header is.
const HEADER_AT: usize = 52 + 2 * 40;
const SHF_COMPRESSED: u32 = 0x800;
const ZLIB: u32 = 1;

/// An ELF with this debug section, in GNU's older form if it has that one's mark.
fn elf_with(section: &[u8]) -> Vec<u8> {
    let (name, flags) = if section.starts_with(b"ZLIB") { (22, 0) } else { (11, SHF_COMPRESSED) };
    let file = [0x464C_457F, 0x01_0101, 0, 0, 0x28_0002, 1, 0, 0, 52, 0, 52, 40 << 16, 1 << 16 | 3];
    let header = |name, kind, flags, at, len: usize| [name, kind, flags, 0, at, len as u32, 0, 0, 1, 0];
    let names = header(1, 3, 0, NAMES_AT, NAMES.len());
    let debug = header(name, 1, flags, NAMES_AT + NAMES.len() as u32, section.len());
    let words = [&file[..], &[0; 10], &names, &debug].concat();
    words.into_iter().flat_map(u32::to_le_bytes).chain(*NAMES).chain(section.iter().copied()).collect()
}

/// What that section becomes. `None` if the file is left as it was.
fn contents(section: &[u8]) -> Option<Vec<u8>> {
    let after = Some(unpacked(elf_with(section))).filter(|after| *after != elf_with(section))?;
    let field = |index: usize| word_of(&after[HEADER_AT + 4 * index..][..4]) as usize;
    assert!(after[NAMES_AT as usize + field(0)..].starts_with(b".debug_str\0") && field(2) == 0);
    Some(after[field(4)..][..field(5)].to_vec())
}

/// The input is a whole ELF, a compressed section, and the contents of one.
pub fn packed_sections(input: &[u8]) -> bool {
    let mut stream = Vec::new();
    ZlibEncoder::new(input, Compression::fast()).read_to_end(&mut stream).expect("compress in memory");
    let stating = |len: usize| [&[ZLIB, len as u32, 1].map(u32::to_le_bytes).concat()[..], &stream].concat();
    assert_eq!(contents(&stating(input.len())).as_deref(), Some(input));
    assert_eq!(contents(&stating(input.len() ^ 1)), None, "its size is wrong");

    let Some(bytes) = contents(input) else { return unpacked(input.to_vec()).len() > input.len() };
    let is_older = input.starts_with(b"ZLIB");
    assert_eq!(bytes.len() as u32, if is_older { word_of(&input[8..12]).swap_bytes() } else { word_of(&input[4..8]) });
    if is_older || word_of(&input[..4]) == ZLIB {
        let mut expected = Vec::new();
        ZlibDecoder::new(&input[12..]).read_to_end(&mut expected).expect("a damaged stream was taken");
        assert_eq!(bytes, expected);
    }
    true
}
