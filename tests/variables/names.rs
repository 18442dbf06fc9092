//! Which variable a name means, and each reason for there being none.

use serde_json::json;
use stlink_witness::internals::base::{Detail, ErrorKind, Span, hex};
use stlink_witness::internals::variables::DebugInfo;

use crate::fixture::{CLANG, CLASSES, KINDS, NAMES, Program, RUST, assert_failure};

/// Follows the advice of a refusal, and returns each name it offers with its value.
fn offered(program: &Program, name: &str) -> Vec<(String, u64)> {
    let failure = program.refuses(name, ErrorKind::AmbiguousSymbol, "Name one of them");
    let advice = failure.next_step.expect("a next step").to_string();
    let names = advice.split('`').skip(1).step_by(2);
    let mut offered: Vec<_> =
        names.map(|name| (name.to_owned(), program.json(name).as_u64().expect("a number"))).collect();
    offered.sort_by_key(|(_, value)| *value);
    offered
}

fn pairs<const N: usize>(pairs: [(&str, u64); N]) -> [(String, u64); N] {
    pairs.map(|(name, value)| (name.to_owned(), value))
}

#[test]
fn names_mean_the_same_however_the_program_is_built() {
    for options in ["-g -O0", "-g -O2", "-g -O2 -flto", "-gdwarf-2 -O2"] {
        let program = Program::names(options);
        let counts = pairs([("names.c::count", 1), ("tick::count", 2), ("twin.c::count", 4)]);
        assert_eq!(offered(&program, "count"), counts, "{options}");
        program.refuses("count", ErrorKind::AmbiguousSymbol, "(twin.c:11)");
        for (path, value) in [("calls", 3), ("names.c::tick::count", 2), ("'twin.c'::count", 4), ("opaque->key", 99)] {
            assert_eq!(program.json(path), value, "{options}: {path}");
        }
        assert_eq!(program.variable("calls").declared_in(), Some("names.c:34"));
        assert_eq!(program.json("overridden"), json!([4, 5, 6]), "{options}");
        program.refuses("scratch", ErrorKind::NoFixedAddress, "a local of tick");
        program.refuses("tick::amount", ErrorKind::NoFixedAddress, "run_until");
        program.refuses("dropped", ErrorKind::OptimisedOut, "the build dropped it");
        program.refuses("bare_state", ErrorKind::NoType, "its file has no debug information");
    }
}

#[test]
fn twins_in_one_function_are_named_by_address() {
    let twins = offered(&NAMES, "twice");
    assert_eq!(twins.iter().map(|(_, value)| *value).collect::<Vec<_>>(), [10, 20]);
    assert!(twins[0].0.starts_with("twice@0x2000"), "{twins:?}");
}

#[test]
fn address_zero_is_a_variable_only_if_the_linker_kept_it() {
    assert_eq!(NAMES.variable("at_zero").span(), Span::word(0));
    assert_eq!(NAMES.json("at_zero"), 77);
    assert_eq!(NAMES.json("sometimes_dropped"), 8);
    NAMES.refuses("names.c::sometimes_dropped", ErrorKind::OptimisedOut, "dropped");
}

#[test]
fn what_the_optimiser_changed_is_not_misread() {
    NAMES.refuses("folded", ErrorKind::OptimisedOut, "became a constant");
    CLASSES.refuses("Motor::poles", ErrorKind::OptimisedOut, "became a constant");
    for name in ["speed", "pair", "pair.left"] {
        CLANG.refuses(name, ErrorKind::OptimisedOut, "changed how it is stored");
    }
}

#[test]
fn a_misspelt_name_gets_the_nearest() {
    NAMES.refuses("sensor_raeding", ErrorKind::UnknownSymbol, "Did you mean `sensor_reading`");
    NAMES.refuses("qqqq", ErrorKind::UnknownSymbol, "right build");
    NAMES.refuses("twin.c::calls", ErrorKind::UnknownSymbol, "Did you mean `tick::calls`?");
    NAMES.refuses("win.c::count", ErrorKind::UnknownSymbol, "`twin.c::count`");
    NAMES.refuses("twin_step", ErrorKind::UnknownSymbol, "is a function");
}

#[test]
fn a_symbol_without_a_type_still_has_a_place() {
    let span = NAMES.info.span_of("bare_state").unwrap();
    assert_eq!(NAMES.read(span).unwrap(), [1, 0, 0, 0, 2, 0, 0, 0]);
    let failure = NAMES.refuses("bare.c::bare_state", ErrorKind::NoType, "(8 bytes)");
    assert_eq!(failure.details, [Detail::Address(hex(span.start)), Detail::SizeBytes(8)]);
    assert_eq!(NAMES.read(Span::word(NAMES.info.span_of("unmarked").unwrap().start)).unwrap(), [12, 0, 0, 0]);
}

#[test]
fn an_extern_declaration_gives_a_symbol_its_type() {
    assert_eq!(NAMES.json("bare_table"), json!([7, 8, 9]));
    assert_eq!(NAMES.variable("script_word").span(), Span::word(0x2000_0000));
}

#[test]
fn each_kind_of_missing_debug_information_is_named() {
    KINDS.after_objcopy("--strip-all").refuses("g", ErrorKind::Stripped, "stripped");
    let cases = [
        (KINDS.after_objcopy("--strip-debug"), "with -g"),
        (KINDS.after_objcopy("--remove-section=.debug_abbrev"), "damaged"),
        (Program::build("-g -gsplit-dwarf kinds.c"), "-gsplit-dwarf"),
    ];
    for (program, words) in cases {
        program.refuses("g", ErrorKind::NoType, words);
        program.refuses("qqqq", ErrorKind::UnknownSymbol, words);
    }
}

#[test]
fn compressed_debug_information_is_unpacked_unless_it_is_damaged_or_too_large() {
    for kind in ["zlib", "zlib-gnu", "zstd"] {
        assert_eq!(KINDS.after_objcopy(&format!("--compress-debug-sections={kind}")).json("g"), KINDS.json("g"));
    }
    let packed = KINDS.after_objcopy("--compress-debug-sections=zlib-gnu").elf;
    let header = packed.windows(8).position(|bytes| bytes == b"ZLIB\0\0\0\0").unwrap();
    // The top byte of the length, its lowest, and one of the stream.
    for offset in [8, 11, 20] {
        let mut elf = packed.clone();
        elf[header + offset] ^= 0x7F;
        let failure = stlink_witness::internals::variables::DebugInfo::parse(&elf).unwrap().resolve("g").err().unwrap();
        assert!(failure.message.contains("compressed debug information is damaged"), "{failure}");
    }
}

#[test]
fn mangled_and_suffixed_symbols_go_by_their_source_names() {
    let lto = Program::names("-g -O2 -flto -flto-partition=max");
    for (program, name) in [(&*CLASSES, "Motor::made"), (&CLASSES, "hidden"), (&RUST, "left::LEVEL"), (&lto, "calls")] {
        let stripped = program.after_objcopy("--strip-debug");
        assert_eq!(stripped.info.span_of(name).unwrap(), program.variable(name).span(), "{name}");
    }
}

#[test]
fn cpp_names_may_leave_out_outer_scopes() {
    let errors = pairs([("app::io::errors", 11), ("app::errors", 22), ("classes.cpp::errors", 33)]);
    assert_eq!(offered(&CLASSES, "errors"), errors);
    for (path, value) in [("::errors", 33), ("io::errors", 11), ("made", 2), ("Ring<short int,3>::spare", 3)] {
        assert_eq!(CLASSES.json(path), value, "{path}");
    }
}

#[test]
fn rust_names_may_leave_out_outer_modules() {
    assert_eq!(offered(&RUST, "LEVEL"), pairs([("statics::left::LEVEL", 1), ("statics::right::LEVEL", 2)]));
    for (path, value) in [("right::LEVEL", 2), ("DEPTH", 3), ("crate::left::inner::DEPTH", 3), ("start::STARTS", 7)] {
        assert_eq!(RUST.json(path), value, "{path}");
    }
}

#[test]
fn only_a_linked_elf_has_variables() {
    let parse = |bytes: &[u8]| DebugInfo::parse(bytes).map(drop);
    assert_failure(parse(b":00000001FF\n"), ErrorKind::ImageInvalid, "HEX and .bin files have no names");
    let mut object_file = KINDS.elf.clone();
    object_file[16] = 1;
    assert_failure(parse(&object_file), ErrorKind::ImageInvalid, "object file");
}
