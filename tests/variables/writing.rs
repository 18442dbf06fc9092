//! Text to bytes.

use stlink_witness::internals::base::ErrorKind;

use crate::fixture::{CLANG, CLASSES, KINDS, Program, RUST, assert_failure};

/// Writes one scalar of `whole`, and checks that it reads as `shown` and that no other changed.
#[track_caller]
fn check(program: &Program, whole: &str, part: &str, text: &str, shown: &str) {
    let (variable, path) = (program.variable(whole), format!("{whole}{part}"));
    let patch = program.variable(&path).encode(text).unwrap_or_else(|failure| panic!("{failure}"));
    let mut memory = program.read(variable.span()).expect("read the variable");
    let place = &mut memory[(patch.span.start - variable.span().start) as usize..][..patch.span.len as usize];
    assert!(!patch.is_in(place));
    place.copy_from_slice(&patch.applied_to(place).expect("as many bytes as the span"));
    assert!(patch.is_in(place) && !patch.is_in(&place[1..]));

    let (before, after) = (program.value(whole).scalars(whole), variable.decode(&memory).scalars(whole));
    let changed: Vec<_> = after.iter().filter(|scalar| !before.contains(scalar)).collect();
    assert!(matches!(changed[..], [(name, now)] if name.starts_with(&path) && now.to_string() == shown), "{changed:?}");
}

#[test]
fn each_kind_of_value_is_written() {
    for (whole, part, text, shown) in [
        ("i8", "", "127", "127"),
        ("u16", "", "0xFFFF", "65535"),
        ("i64", "", "-0b101", "-5"),
        ("u64", "", "18446744073709551614", "18446744073709551614"),
        ("tenth", "", "-2.5e3", "-2500.0"),
        ("tenth", "", "nan", "NaN"),
        ("precise", "", "3", "3.0"),
        ("letter", "", "'z'", "'z' (122)"),
        ("truths", "[1]", "true", "true"),
        ("slopes", "[1]", "FALLING", "FALLING (-1)"),
        ("g", ".mode", "3", "MODE_RUN (3)"),
        ("g", ".name", "ab", "ab"),
        ("g", ".name", "1234567", "1234567"),
        ("middle", ".next", "NULL", "0x00000000"),
    ] {
        check(&KINDS, whole, part, text, shown);
    }
    check(&CLASSES, "motor", ".phase", "Phase::Ready", "Ready (5)");
    check(&RUST, "TINY", "", &i128::MIN.to_string(), &i128::MIN.to_string());
    check(&RUST, "TICKS", "", "7", "7");
    check(&RUST, "COMMANDS", "[1].Turn.0", "45", "45");
}

#[test]
fn a_bitfield_leaves_its_neighbours_alone() {
    for program in [&*KINDS, &CLANG] {
        check(program, "flags", ".trim", "-16", "-16");
        check(program, "flags", ".count", "2047", "2047");
        check(program, "flags", ".armed", "false", "false");
        check(program, "flags", ".mode", "MODE_OFF", "MODE_OFF (0)");
        check(program, "nine", ".most", "-2", "-2");
        check(program, "wire", ".across", "0", "0");
        check(program, "wire", ".long_across", "-1", "-1");
    }
    let patch = KINDS.variable("flags.trim").encode("-1").unwrap();
    assert_eq!((patch.bytes, patch.mask), (vec![0b11_1110], vec![0b11_1110]));
}

#[test]
fn what_does_not_fit_is_refused() {
    for (path, text, words) in [
        ("i8", "128", "from -128 to 127"),
        ("u8", "-1", "from 0 to 255"),
        ("u8", "1.5", "whole number"),
        ("u8", "010", "whole number"),
        ("u8", "", "whole number"),
        ("u64", "18446744073709551616", "to 18446744073709551615"),
        ("flags.trim", "16", "from -16 to 15"),
        ("tenth", "1e39", "in its range"),
        ("tenth", "1e-60", "in its range"),
        ("precise", "1e999", "in its range"),
        ("truths[0]", "2", "true or false"),
        ("mode", "MODE_RNU", "`MODE_RUN`"),
        ("mode", "256", "from 0 to 255"),
        ("g.name", "12345678", "at most 7 bytes"),
        ("g.buffer", "1", "one member or element"),
        ("tail", "1", "one member or element"),
    ] {
        assert_failure(KINDS.variable(path).encode(text), ErrorKind::InvalidArgument, words);
    }
    assert_failure(RUST.variable("SIGN").encode("0xD800"), ErrorKind::InvalidArgument, "Unicode");
    assert_failure(
        RUST.variable("MAYBE[0]").encode("None"),
        ErrorKind::InvalidArgument,
        "cannot be set from one value",
    );
}
