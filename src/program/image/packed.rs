//! Compressed debug sections, unpacked once so that no reader of the ELF has to know of them.

use std::io::Read;
use std::mem::offset_of;

use object::elf::{SHF_ALLOC, SHF_COMPRESSED, SectionHeader32};
use object::read::elf::{FileHeader, SectionHeader};
use object::{CompressedData, CompressionFormat, LittleEndian as Le, Object, ObjectSection};

use super::{Elf, FILE_LIMIT, has_flag};

type Header = SectionHeader32<Le>;

/// The same ELF with such sections written out at its end. It stays as it is if one is damaged, or if it would
/// pass [`FILE_LIMIT`]: what it loads is still of use.
pub fn unpacked(elf: Vec<u8>) -> Vec<u8> {
    rewritten(&elf).unwrap_or(elf)
}

fn rewritten(elf: &[u8]) -> Option<Vec<u8>> {
    let file = Elf::parse(elf).ok()?;
    let packed: Vec<_> = (file.sections().filter(|section| !has_flag(section.elf_section_header(), SHF_ALLOC)))
        .filter_map(|section| Some((section.compressed_data().ok()?, section)))
        .filter(|(data, _)| data.format != CompressionFormat::None)
        .collect();
    let len = packed.iter().fold(elf.len() as u64, |len, (data, _)| len.saturating_add(data.uncompressed_size));
    if packed.is_empty() || len > FILE_LIMIT {
        return None;
    }
    let mut whole = Vec::new();
    whole.try_reserve_exact(len as usize).ok()?;
    whole.extend_from_slice(elf);
    for (data, section) in packed {
        let (header, offset) = (section.elf_section_header(), whole.len());
        append(data, &mut whole)?;
        // GNU's older form is marked by its name, and the end of `.zdebug_info` can be made `.debug_info`.
        let name = section.name_bytes().ok()?;
        let is_renamed = name.starts_with(b".zdebug");
        if is_renamed {
            whole[elf.element_offset(&name[1])?] = b'.';
        }
        let at = file.elf_header().e_shoff(Le) as usize + section.index().0 * size_of::<Header>();
        for (field, value) in [
            (offset_of!(Header, sh_name), header.sh_name.get(Le) + u32::from(is_renamed)),
            (offset_of!(Header, sh_flags), (header.sh_flags(Le).0 & !SHF_COMPRESSED.0) as u32),
            (offset_of!(Header, sh_offset), offset as u32),
            (offset_of!(Header, sh_size), data.uncompressed_size as u32),
        ] {
            whole[at + field..][..4].copy_from_slice(&value.to_le_bytes());
        }
    }
    Some(whole)
}

fn append(section: CompressedData<'_>, whole: &mut Vec<u8>) -> Option<()> {
    let start = whole.len();
    whole.resize(start + section.uncompressed_size as usize, 0);
    let room = &mut whole[start..];
    match section.format {
        CompressionFormat::Zlib => {
            let mut reader = flate2::bufread::ZlibDecoder::new(section.data);
            // The checksum is tested at the stream's end.
            (reader.read_exact(room).is_ok() && reader.read(&mut [0]).ok()? == 0).then_some(())
        }
        CompressionFormat::Zstandard => {
            (ruzstd::decoding::FrameDecoder::new().decode_all(section.data, room).ok()? == room.len()).then_some(())
        }
        _ => None,
    }
}
