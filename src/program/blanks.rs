//! The blanks that a linker leaves for a later tool: a header to sign, a checksum, a length or a version.
//!
//! Another build can differ in one constant, so a difference is a filled blank only if the ELF has a placeholder there,
//! and also shows by its place or name that it is one. Code and the initial values of variables never are.

use std::fmt;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::image::{Elf, Image, Sparse, named_symbols};
use super::variables::{DebugInfo, Depth};
use crate::base::{Span, pattern, word_of};

/// Of a header, of a record, and of all that may differ. A signature of RSA-4096 has 512 bytes.
const SIZE_LIMIT: u32 = 4096;
/// The vectors that Armv7-M reserves (Armv7-M ARM, B1.5.2).
const RESERVED_VECTORS: [u32; 5] = [7, 8, 9, 10, 13];
const PLACES_NAMED: usize = 6;
const SYSTEM_VECTORS: u32 = 16;
const MARKERS: [u32; 5] = [0xDEAD_BEEF, 0xDEAD_C0DE, 0xCAFE_BABE, 0xBAAD_F00D, 0x1234_5678];

/// Bytes that were filled in after linking.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Filled {
    /// The target's, wherever they are not the ELF's.
    pub bytes: Sparse,
    /// Each variable or section that has some, with the first to the last of them.
    pub places: Vec<(String, Span)>,
}

impl fmt::Display for Filled {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut places: Vec<_> =
            self.places.iter().take(PLACES_NAMED).map(|(place, span)| format!("{span} in {place:.80}")).collect();
        places.extend((self.places.len() > PLACES_NAMED).then(|| "and more".to_owned()));
        let (count, places) = (self.bytes.len(), places.join(", "));
        write!(out, "{count} byte(s) that the ELF leaves blank were filled in after linking, at {places}")
    }
}

/// What a programmer writes where the value is not known yet.
pub fn is_placeholder(bytes: &[u8]) -> bool {
    let is_repeated = bytes.len() >= 4 && bytes[0] >= b' ' && bytes.iter().all(|byte| *byte == bytes[0]);
    let is_text = |text| pattern!(r"^(?i:[?x#]{3,}|unknown|unset|placeholder|0\.0\.0)\x00*$").is_match(text);
    [0, 0xFF].iter().any(|blank| bytes.iter().all(|byte| byte == blank))
        || is_repeated
        || str::from_utf8(bytes).is_ok_and(is_text)
        || bytes.len() == 4 && MARKERS.contains(&word_of(bytes))
}

/// How `target` departs from `expected`, which is part of `image`. `None` unless it does, and only in blanks.
/// `names` may parse the file, and is called only if a variable differs.
pub fn filled_in<'a>(
    image: &'a Image,
    expected: &Sparse,
    target: &'a Sparse,
    names: &'a dyn Fn() -> Option<&'a DebugInfo>,
) -> Option<Filled> {
    let bytes = target.within(expected.differing_units(target, 1));
    if bytes.is_empty() || bytes.len() > SIZE_LIMIT as usize || expected.spans().any(|span| target.get(span).is_none())
    {
        return None;
    }
    let file = image.parsed()?;
    let symbols = named_symbols(&file).filter(|(_, symbol)| symbol.section_index().is_some()).map(|(name, symbol)| {
        let is_code = symbol.kind() == SymbolKind::Text;
        Symbol { name, is_code, span: Span::new(symbol.address() as u32 & !u32::from(is_code), symbol.size() as u32) }
    });
    let table = image.vector_table(|address| address).map(|table| table.address);
    let search = Search { image, target, names, table, symbols: symbols.collect() };

    let (mut places, mut blank) = (Vec::<(String, Span)>::new(), None::<(&str, Span)>);
    for (address, _) in bytes.iter() {
        let known = blank.filter(|(_, span)| span.contains(address));
        let (place, _) = *blank.insert(known.or_else(|| search.blank_at(&file, address))?);
        match places.last_mut() {
            Some((last, span)) if last == place => span.len = address - span.start + 1,
            _ => places.push((place.to_owned(), Span::new(address, 1))),
        }
    }
    Some(Filled { bytes, places })
}

struct Symbol<'a> {
    name: &'a str,
    span: Span,
    is_code: bool,
}

/// A number or a buffer in a variable.
struct Field {
    path: String,
    span: Span,
}

struct Search<'a, 'f> {
    image: &'a Image,
    target: &'a Sparse,
    names: &'a dyn Fn() -> Option<&'a DebugInfo>,
    table: Option<u32>,
    symbols: Vec<Symbol<'f>>,
}

impl<'f> Search<'_, 'f> {
    /// The blank that holds `address`, with the name of its place.
    fn blank_at(&self, file: &Elf<'f>, address: u32) -> Option<(&'f str, Span)> {
        // Initial values are loaded at one address and used at another, so this finds no section for them.
        let loaded_in = self.image.section_at(address)?;
        let (section, extent) = file.sections().find_map(|section| {
            let extent = Span::new(section.address() as u32, section.size() as u32);
            Some((section.name().ok().filter(|name| *name == loaded_in && extent.contains(address))?, extent))
        })?;
        let word = Span::new(address, 1).aligned(4).intersection(extent)?;
        let owners = || self.symbols.iter().filter(|symbol| symbol.span.contains(address));
        if owners().any(|symbol| symbol.is_code) {
            return None;
        }
        if let Some(slot) = self.vector_number(word) {
            return self.is_spare_vector(slot, word).then_some(("the vector table", word));
        }
        let is_set_apart = self.is_header(address) || names_a_stamp_section(section);
        let owner = owners().next();
        if self.is_blank(word) && self.is_crc(word) {
            return Some((owner.map_or(section, |owner| owner.name), word));
        }
        if let Some(variable) = owner {
            return Some((variable.name, self.blank_field(variable, address, is_set_apart)?));
        }
        // Strings and tables of initial values have no symbol either.
        let is_labelled = self.symbols.iter().any(|label| label.span.start == word.start && names_a_sum(label.name));
        let has_variables = self.symbols.iter().any(|symbol| symbol.span.len > 0 && symbol.span.overlaps(extent));
        let is_linkers = !self.symbols.is_empty() && !has_variables && !is_compilers(section) && self.is_blank(extent);
        (is_linkers || self.is_blank(word) && (is_set_apart || is_labelled)).then_some((section, word))
    }

    fn is_blank(&self, span: Span) -> bool {
        self.image.bytes.get(span).is_some_and(is_placeholder)
    }

    /// Whether it lies just before the vector table, where no code does.
    fn is_header(&self, address: u32) -> bool {
        let before = self.table.and_then(|table| Some(Span::between(table.checked_sub(SIZE_LIMIT)?, table.into())));
        before.is_some_and(|before| {
            before.contains(address) && !self.symbols.iter().any(|it| it.is_code && before.contains(it.span.start))
        })
    }

    fn vector_number(&self, word: Span) -> Option<u32> {
        let table = self.table?;
        let sizes = self.symbols.iter().filter(|symbol| symbol.span.start == table).map(|symbol| symbol.span.len);
        let len = sizes.fold(4 * SYSTEM_VECTORS, u32::max);
        Span::new(table, len).covers(word).then(|| (word.start - table) / 4)
    }

    /// A handler in a vector that was empty makes another build.
    fn is_spare_vector(&self, number: u32, word: Span) -> bool {
        let is_handler = |bytes: &Sparse| {
            bytes.word(word.start).is_some_and(|vector| vector & 1 == 1 && self.image.has_code_at(vector & !1))
        };
        let had_default = RESERVED_VECTORS.contains(&number) && is_handler(&self.image.bytes) && self.has_sum(word);
        !is_handler(self.target) && (self.is_blank(word) || had_default)
    }

    /// Whether the target has there the CRC-32 of what comes before it, as zlib or an STM32's CRC unit computes that.
    fn is_crc(&self, word: Span) -> bool {
        let Some(run) = self.image.bytes.spans().find(|run| run.covers(word)) else { return false };
        let before = self.image.bytes.within([Span::between(run.start, word.start.into())]).overlaid(self.target);
        let Some((before, found)) = before.runs().first().zip(self.target.word(word.start)) else { return false };
        // The unit takes each word from its highest bit down, and does not invert the result.
        let mirrored: Vec<u8> =
            before.bytes.chunks(4).flat_map(|bytes| word_of(bytes).reverse_bits().to_le_bytes()).collect();
        [crc32fast::hash(&before.bytes), !crc32fast::hash(&mirrored).reverse_bits()].contains(&found)
    }

    /// Whether the target has more there than a flag or another placeholder.
    fn has_sum(&self, span: Span) -> bool {
        let is_flag = |bytes: &[u8]| bytes.len() <= 4 && word_of(bytes) == 1;
        self.target.get(span).is_some_and(|bytes| !is_placeholder(bytes) && !is_flag(bytes))
    }

    /// The field of `variable` at `address`, if it is a blank.
    fn blank_field(&self, variable: &Symbol<'_>, address: u32, is_set_apart: bool) -> Option<Span> {
        let fields = self.fields(variable)?;
        let field = fields.iter().find(|field| field.span.contains(address)).filter(|it| self.is_blank(it.span))?;
        let is_filled_sum = |it: &Field| names_a_sum(&it.path) && self.is_blank(it.span) && self.has_sum(it.span);
        if is_filled_sum(field) {
            return Some(field.span);
        }
        let is_record = fields.len() > 1 && (names_a_record(variable.name) || fields.iter().any(is_filled_sum));
        let linked = |field: &Field| self.image.bytes.get(field.span).unwrap_or_default();
        let is_magic = |field: &Field| field.span.len == 4 && word_of(linked(field)) > 0xFFFF;
        let mut compiled_in = fields.iter().filter(|field| !self.is_blank(field.span) && !is_magic(field));
        // Zero is also an ordinary value, as in version 1.2.0.
        let is_open = match &field.path {
            _ if linked(field).iter().any(|&byte| byte != 0) => true,
            path if names_a_version_part(path) => !compiled_in.any(|other| names_a_version_part(&other.path)),
            path => names_a_fact_of_the_build(path) || path.ends_with(']') || compiled_in.next().is_none(),
        };
        ((is_set_apart || is_record) && is_open).then_some(field.span)
    }

    /// An array of words, or a variable of unknown type, has a field for each word.
    fn fields(&self, variable: &Symbol<'_>) -> Option<Vec<Field>> {
        let whole = Some(variable.span).filter(|span| span.len <= SIZE_LIMIT)?;
        let (names, mut fields) = ((self.names)(), Vec::<Field>::new());
        for address in whole.start..=whole.last() {
            if fields.last().is_some_and(|field| field.span.contains(address)) {
                continue;
            }
            let (path, span, is_words) = match names.and_then(|names| names.part_at(address, Depth::Buffer)) {
                // Padding.
                Some(part) if part.span().start != address => continue,
                Some(part) => {
                    let is_words = part.ty().element().is_some_and(|element| element.size() == Some(4));
                    (part.path().to_owned(), part.span(), is_words)
                }
                None => (variable.name.to_owned(), whole, whole.len > 4),
            };
            if is_words {
                let word = |index| Span::word(span.start.wrapping_add(4 * index)).intersection(span);
                let words = (0..span.len.min(whole.len).div_ceil(4)).filter_map(|index| Some((index, word(index)?)));
                fields.extend(words.map(|(index, span)| Field { path: format!("{path}[{index}]"), span }));
            } else {
                fields.push(Field { path, span });
            }
        }
        Some(fields)
    }
}

/// Where a compiler puts constants unless it is told otherwise.
fn is_compilers(section: &str) -> bool {
    pattern!(r"rodata|text|const").is_match(section)
}

fn names_a_stamp_section(section: &str) -> bool {
    let is_stamp =
        pattern!(r"(?i)header|hdr|trailer|footer|meta|stamp|crc|checksum|signature|[._]sign?$").is_match(section);
    !is_compilers(section) && (is_stamp || names_a_record(section) || names_a_sum(section))
}

fn names_a_record(name: &str) -> bool {
    pattern!(r"(?i)version|manifest|(fw|firmware|app|application|image|img|build)_?(header|hdr|trailer|footer|info|desc|meta)")
        .is_match(name)
}

/// What only the finished image can tell.
fn names_a_sum(name: &str) -> bool {
    pattern!(
        r"(?ix) ( (crc|checksum|ch?ksum|sha|md5|hash|digest|signature) [0-9]* (_?(value|val|word))?
                | (fw|firmware|app|image|img) _? (size|len|length) ) _* (\[[0-9]+\])? $"
    )
    .is_match(name)
}

fn names_a_version_part(path: &str) -> bool {
    pattern!(r"(?i)(major|minor|patch|micro|tweak|revision)[^.]*$|ver(sion)?[^.]*\]$").is_match(path)
}

fn names_a_fact_of_the_build(path: &str) -> bool {
    pattern!(r"(?i)(size|len|build|time|date|git|commit|uuid|serial|magic|ver|sig|crc|sum)[^.]*$").is_match(path)
}
