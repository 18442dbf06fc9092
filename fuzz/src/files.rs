//! Firmware files, their debug information, and dumps.

use stlink_witness::internals::base::Span;
use stlink_witness::internals::code::Lines;
use stlink_witness::internals::dump::Dump;
use stlink_witness::internals::image::{Image, Sparse, hex};
use stlink_witness::internals::rtt;
use stlink_witness::internals::variables::{DebugInfo, Machine};

/// Variables of the two programs among the seeds.
const PATHS: &str = "g wire wire.across flags cube[1] head->next->id hooks slopes[0] tenth either label \
                     COMMANDS NESTED COMMANDS[0].Turn.0 TICKS TABLE[1] LEVEL CONFIG";

pub fn image(input: &[u8]) -> bool {
    let Ok(image) = Image::parse(input.to_vec(), "firmware") else { return false };
    assert!(image.bytes.len() <= input.len());
    let spans: Vec<Span> = image.bytes.spans().collect();
    assert!(spans.windows(2).all(|pair| pair[0].end() < pair[1].start.into()));
    let rewritten = hex::parse(&hex::write(&image.bytes, image.start_record)).expect("our own HEX file");
    assert_eq!((Sparse::from_runs(rewritten.runs).as_ref(), rewritten.start), (Ok(&image.bytes), image.start_record));
    assert!(image.constant_bytes().iter().all(|(address, byte)| image.bytes.byte(address) == Some(byte)));
    assert!(image.vector_table(|address| address).is_none_or(|table| image.has_code_at(table.reset & !1)));
    assert!(image.build_id().is_none_or(|span| span.len <= 64));
    assert_eq!(
        stlink_witness::internals::code::places(&image, &[spans[0].start, spans[0].last()]).len(),
        if image.elf().is_some() { 2 } else { 0 }
    );
    let _ = (image.writable(), image.data_symbols(), rtt::symbol(&image), rtt::defmt::Table::parse(input));
    true
}

/// A core whose every register and byte is 1.
struct Ones;

impl Machine for Ones {
    fn register(&self, _: u16) -> Option<u32> {
        Some(1)
    }

    fn cfa(&self) -> Option<u32> {
        Some(1)
    }

    fn bytes(&self, span: Span) -> Option<Vec<u8>> {
        Some(vec![1; span.len.min(256) as usize])
    }
}

pub fn dwarf_values(input: &[u8]) -> bool {
    let Ok(info) = DebugInfo::parse(input) else { return false };
    let mut found = false;
    for path in PATHS.split_whitespace() {
        let Ok(variable) = info.resolve(path).and_then(|steps| steps.finish(|_| Ok(vec![1; 16]))) else { continue };
        let value = variable.decode(&input[..input.len().min(256)]);
        let _ = (variable.type_name(), value.render(path, 200), value.scalars(path));
        if let Ok(patch) = variable.encode("1") {
            assert_eq!([patch.bytes.len(), patch.mask.len()], [patch.span.len as usize; 2]);
            assert!(patch.applied_to(&vec![0xA5; patch.bytes.len()]).is_some_and(|written| patch.is_in(&written)));
        }
        found = true;
    }
    let entry = input.get(24..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_le_bytes(*word) & !1);
    for scope in info.scopes_at(entry) {
        info.locals(&scope, &Ones).iter().for_each(|local| drop(local.value.render(&local.name, 200)));
    }
    let _ = (info.line_at(entry), Lines::load(&info, |_| true).calls_starting_at(entry));
    found
}

pub fn dump(input: &[u8]) -> bool {
    let as_given = Dump::parse(input, "dump").is_ok();
    let Ok(dump) = Dump::parse(&with_checksum(input), "dump") else { return as_given };
    let rewritten = dump.to_file().expect("a dump that was read can be written");
    assert_eq!(Dump::parse(&rewritten, "dump").expect("our own dump"), dump);
    true
}

/// No mutation would get past the checksum otherwise.
fn with_checksum(input: &[u8]) -> Vec<u8> {
    const OWNER: &[u8; 16] = b"STLINK-WITNESS\0\0";
    let mut file = input.to_vec();
    let at = input.windows(OWNER.len()).position(|bytes| bytes == OWNER).map(|owner| owner + OWNER.len() + 4);
    if let Some(at) = at.filter(|at| at + 4 <= file.len()) {
        file[at..at + 4].fill(0);
        let sum = crc32fast::hash(&file);
        file[at..at + 4].copy_from_slice(&sum.to_le_bytes());
    }
    file
}
