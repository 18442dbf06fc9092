//! Small ELF files in the shapes that other toolchains' linkers produce.

const HEADERS_END: u32 = 0x100;

pub struct Segment {
    pub offset: u32,
    pub run_at: u32,
    pub load_at: u32,
    pub file_size: u32,
    pub memory_size: u32,
}

pub struct Section {
    pub name: &'static str,
    pub run_at: u32,
    pub offset: u32,
    pub size: u32,
    pub has_bytes: bool,
}

/// `body` lies at file offset 0x100.
pub fn elf(body: &[u8], segments: &[Segment], sections: &[Section]) -> Vec<u8> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
    let mut names = vec![0];
    let mut table = vec![0; 40];
    for section in sections {
        let kind = if section.has_bytes { 1 } else { 8 };
        table.extend(words(&[names.len() as u32, kind, 0x6, section.run_at, section.offset, section.size, 0, 0, 4, 0]));
        names.extend(section.name.bytes().chain([0]));
    }
    let names_at = HEADERS_END + body.len() as u32;
    table.extend(words(&[0, 3, 0, 0, names_at, names.len() as u32, 0, 0, 1, 0]));
    names.resize((names_at as usize + names.len()).next_multiple_of(4) - names_at as usize, 0);

    let (segment_count, section_count) = (segments.len() as u32, sections.len() as u32 + 2);
    let mut file = b"\x7FELF\x01\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    file.extend(words(&[0x0028_0002, 1, 0, 52, names_at + names.len() as u32, 0x0500_0000, 52 | 32 << 16]));
    file.extend(words(&[segment_count | 40 << 16, section_count | (section_count - 1) << 16]));
    for segment in segments {
        file.extend(words(&[
            1,
            segment.offset,
            segment.run_at,
            segment.load_at,
            segment.file_size,
            segment.memory_size,
            5,
            4,
        ]));
    }
    file.resize(HEADERS_END as usize, 0);
    [file, body.to_vec(), names, table].concat()
}

/// Sections that each have a segment of their own, one after another in the file.
pub fn plain(parts: &[(&'static str, u32, &[u8])]) -> Vec<u8> {
    let (mut body, mut segments, mut sections) = (Vec::new(), Vec::new(), Vec::new());
    for &(name, address, bytes) in parts {
        let (offset, size) = (HEADERS_END + body.len() as u32, bytes.len() as u32);
        segments.push(Segment { offset, run_at: address, load_at: address, file_size: size, memory_size: size });
        sections.push(Section { name, run_at: address, offset, size, has_bytes: true });
        body.extend(bytes);
    }
    elf(&body, &segments, &sections)
}
