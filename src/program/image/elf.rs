//! What an ELF file loads, by physical address. Nothing here depends on section names.

use object::LittleEndian as Le;
use object::elf::{self, FileHeader32};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};

use super::{Run, Section, check_load, has_flag};
use crate::base::Span;

/// Alignment padding up to this size is written as the file has it. A wider hole between
/// sections is left alone: projects keep their settings sectors in such holes.
const PADDING_LIMIT: u32 = 64;
const SEGMENT_LIMIT: usize = 1024;
const SECTION_LIMIT: usize = 1 << 16;
const NAME_LIMIT: usize = 256;

const VECTOR_SYMBOLS: [&str; 6] =
    ["g_pfnVectors", "__Vectors", "__vector_table", "_vector_table", "__isr_vector", "vector_table"];

/// Internal flash and its secure view. Nothing there is live data, whatever its flags say.
pub(super) const FLASH_REGION: Span = Span::new(0x0800_0000, 0x0800_0000);

pub struct ElfFile {
    pub runs: Vec<Run>,
    pub sections: Vec<Section>,
    /// Run addresses of executable sections, RAM functions among them.
    pub code: Vec<Span>,
    pub vector_symbols: Vec<u32>,
}

pub fn parse(data: &[u8]) -> Result<ElfFile, String> {
    let damaged = |error: object::Error| format!("it is damaged or cut short ({error})");
    let not_arm = || "it is not for a 32-bit little-endian Arm core; is it a host build?".to_owned();
    if data.get(4..6).is_some_and(|class_and_order| class_and_order != [1, 1]) {
        return Err(not_arm());
    }
    let header = FileHeader32::<Le>::parse(data).map_err(damaged)?;
    if header.e_machine(Le) != elf::EM_ARM {
        return Err(not_arm());
    }
    let table = header.sections(Le, data).map_err(damaged)?;
    let allocated = || table.iter().filter(|section| has_flag(section, elf::SHF_ALLOC) && section.sh_size(Le) > 0);

    let mut file = ElfFile { runs: Vec::new(), sections: Vec::new(), code: Vec::new(), vector_symbols: Vec::new() };
    let segments = header.program_headers(Le, data).map_err(damaged)?;
    let too_many = || format!("it has more than {SEGMENT_LIMIT} segments or {SECTION_LIMIT} sections");
    if segments.len() > SEGMENT_LIMIT || table.len() > SECTION_LIMIT {
        return Err(too_many());
    }
    let (mut budget, mut loaded) = (data.len(), 0);
    for segment in segments {
        let in_file = Span::new(segment.p_offset(Le), segment.p_filesz(Le));
        if segment.p_type(Le) != elf::PT_LOAD || in_file.len == 0 {
            continue;
        }
        let bytes = segment.data(Le, data).map_err(|()| "it is cut short: a segment lies past its end")?;
        budget = budget.checked_sub(bytes.len()).ok_or("its segments load the same bytes many times")?;
        let loaded_at = |part: Span| Span::new(segment.p_paddr(Le).wrapping_add(part.start - in_file.start), part.len);

        let mut covered = Vec::new();
        // Keil gives sections their run address only, so the place in the file decides.
        for section in allocated().filter(|section| section.sh_type(Le) != elf::SHT_NOBITS) {
            let Some(part) = in_file.intersection(Span::new(section.sh_offset(Le), section.sh_size(Le))) else {
                continue;
            };
            let span = loaded_at(part);
            let in_place = span.start == section.sh_addr(Le) && !FLASH_REGION.contains(span.start);
            if file.sections.len() == SECTION_LIMIT {
                return Err(too_many());
            }
            let name = table.section_name(Le, section).unwrap_or_default();
            let name = String::from_utf8_lossy(&name[..name.len().min(NAME_LIMIT)]).into_owned();
            file.sections.push(Section { name, span, live: in_place && has_flag(section, elf::SHF_WRITE) });
            covered.push(part);
        }
        if table.is_empty() {
            let part = past_headers(header, in_file, bytes);
            let flag = |flag: elf::ProgramFlags| segment.p_flags(Le).0 & flag.0 != 0;
            let live = flag(elf::PF_W) && !FLASH_REGION.contains(segment.p_paddr(Le));
            file.sections.push(Section { name: "a segment".into(), span: loaded_at(part), live });
            file.code.extend(flag(elf::PF_X).then(|| Span::new(segment.p_vaddr(Le), in_file.len)));
            covered.push(part);
        }
        for part in Span::merge(covered, PADDING_LIMIT) {
            loaded += part.len as usize;
            check_load(loaded)?;
            let offset = (part.start - in_file.start) as usize;
            let bytes = bytes[offset..offset + part.len as usize].to_vec();
            file.runs.push(Run { address: loaded_at(part).start, bytes });
        }
    }

    let executable = allocated().filter(|section| has_flag(section, elf::SHF_EXECINSTR));
    file.code.extend(executable.map(|section| Span::new(section.sh_addr(Le), section.sh_size(Le))));
    if let Ok(symbols) = table.symbols(Le, data, elf::SHT_SYMTAB) {
        let named = |symbol: &&elf::Sym32<Le>| {
            symbols
                .symbol_name(Le, symbol)
                .is_ok_and(|name| VECTOR_SYMBOLS.iter().any(|known| known.as_bytes() == name))
        };
        file.vector_symbols = symbols.iter().filter(named).map(|symbol| symbol.st_value(Le)).collect();
    }
    Ok(file)
}

/// With no section table, leaves out the ELF's own headers and the zeros that follow them.
fn past_headers(header: &FileHeader32<Le>, in_file: Span, bytes: &[u8]) -> Span {
    if in_file.start != 0 {
        return in_file;
    }
    let table = usize::from(header.e_phnum(Le)) * usize::from(header.e_phentsize(Le));
    let headers = header.e_phoff(Le) as usize + table;
    let first = bytes.iter().skip(headers).position(|&byte| byte != 0).map_or(bytes.len(), |at| (headers + at) & !3);
    Span::between(first as u32, in_file.end())
}
