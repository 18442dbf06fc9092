//! Damaged and extreme debug information ends in a result or a failure, never a panic or a hang.

use std::fmt::Write;
use std::fs;

use object::{Object, ObjectSection};
use stlink_witness::internals::base::ErrorKind;
use stlink_witness::internals::image::Image;
use stlink_witness::internals::variables::DebugInfo;

use crate::fixture::{CLANG, CLASSES, KINDS, Program, RUST, scratch};

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }
}

fn section(elf: &[u8], name: &str) -> std::ops::Range<usize> {
    let file = object::read::elf::ElfFile32::<object::LittleEndian>::parse(elf).expect("parse the ELF");
    let (start, len) = file.section_by_name(name).and_then(|section| section.file_range()).expect("the section");
    start as usize..(start + len) as usize
}

/// Does all that a tool would. False if the path was refused.
fn exercise(info: &DebugInfo, path: &str) -> bool {
    let located = info.resolve(path).and_then(|resolution| resolution.finish(|_| Ok(vec![1; 16])));
    let Ok(variable) = located else { return false };
    let value = variable.decode(&[1; 256]);
    value.render(path, 200);
    value.scalars(path);
    if let Ok(patch) = variable.encode("1") {
        assert_eq!([patch.bytes.len(), patch.mask.len()], [patch.span.len as usize; 2]);
    }
    true
}

#[test]
fn mutated_files_never_panic() {
    let c = ["g", "wire", "wire.across", "cube[1]", "head->next->id", "hooks", "slopes[0]", "g.low", "tenth"];
    let cpp = ["motor", "motor.ticks", "links.motor.phase", "*shared", "errors", "ring"];
    let rust = ["COMMANDS", "NESTED", "COMMANDS[0].Turn.0", "TICKS", "TABLE[1]", "LEVEL", "CONFIG"];
    let mut random = Random(4);
    for (program, paths) in [(&*KINDS, &c[..]), (&CLANG, &c), (&CLASSES, &cpp), (&RUST, &rust)] {
        let targets = [".debug_info", ".debug_info", ".debug_info", ".debug_abbrev", ".debug_line", ".symtab"]
            .map(|name| section(&program.elf, name));
        let mut outcomes = [0, 0];
        for _ in 0..150 {
            let mut elf = program.elf.clone();
            let target = &targets[random.below(targets.len())];
            for _ in 0..=random.below(12) {
                elf[target.start + random.below(target.len())] = [0, 0xFF, random.below(256) as u8][random.below(3)];
            }
            let info = DebugInfo::parse(&elf).unwrap();
            paths.iter().for_each(|path| outcomes[usize::from(exercise(&info, path))] += 1);
        }
        assert!(outcomes.iter().all(|&count| count > 50), "the damage should matter only sometimes: {outcomes:?}");
    }
}

#[test]
fn types_that_refer_to_themselves_are_refused() {
    let range = section(&KINDS.elf, ".debug_info");
    let sections = gimli::Dwarf::load(|id| {
        let wanted = [".debug_info", ".debug_abbrev"].contains(&id.name());
        let bytes = if wanted { &KINDS.elf[section(&KINDS.elf, id.name())] } else { &[] };
        Ok::<_, ()>(gimli::EndianSlice::new(bytes, gimli::LittleEndian))
    });
    let dwarf = sections.unwrap();
    let header = dwarf.units().next().unwrap().unwrap();
    let abbreviations = dwarf.abbreviations(&header).unwrap();
    let (mut entries, mut elf) = (header.entries_raw(&abbreviations, None).unwrap(), KINDS.elf.clone());
    while !entries.is_empty() {
        let own = entries.next_offset().0 as u32;
        let Some(abbreviation) = entries.read_abbreviation().unwrap() else { continue };
        for &attribute in abbreviation.attributes() {
            if attribute.name() == gimli::DW_AT_type && abbreviation.tag() != gimli::DW_TAG_variable {
                elf[range.start + entries.next_offset().0..][..4].copy_from_slice(&own.to_le_bytes());
            }
            entries.read_attribute(attribute).unwrap();
        }
    }
    let program = Program { info: DebugInfo::parse(&elf).unwrap(), elf };
    for path in ["g", "u8", "cube", "head"] {
        program.refuses(path, ErrorKind::NoType, "damaged");
    }
    assert!(program.variable("label").type_name().starts_with("... ***"));
}

#[test]
fn deep_and_exploding_types_are_bounded() {
    let mut source =
        "#include \"keep.h\"\nvoid start(void) {}\nunion u0 { char c; }; struct s0 { char c; };\n".to_owned();
    for level in 1..=20 {
        writeln!(source, "union u{level} {{ union u{} a, b; }};", level - 1).unwrap();
    }
    for level in 1..=200 {
        writeln!(source, "struct s{level} {{ struct s{} a; }};", level - 1).unwrap();
    }
    source += "union u20 wide; KEEP(wide); struct s200 deep; KEEP(deep); struct {} none[1000000000]; KEEP(none);";
    write!(source, " int {0}; KEEP({0});", "n".repeat(1025)).unwrap();
    let folder = scratch();
    let file = folder.path().join("extreme.c");
    fs::write(&file, source).unwrap();
    let program = Program::build(&format!("-g -I. {}", file.display()));
    let symbols = Image::parse(program.elf.clone(), "extreme.elf").unwrap().data_symbols();
    assert!(symbols.iter().any(|(name, _)| name == "wide") && symbols.iter().all(|(name, _)| name.len() <= 1024));
    program.refuses("deep", ErrorKind::NoType, "nested too deeply");
    for name in ["wide", "none"] {
        let rendered = program.variable(name).decode(&[7]).render(name, 500);
        assert!(rendered.json.to_string().len() <= 500 && !rendered.cut.is_empty(), "{rendered:?}");
    }
}
