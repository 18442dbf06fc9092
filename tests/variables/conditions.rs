//! The `until` grammar.

use stlink_witness::internals::base::{ErrorKind, Failure};
use stlink_witness::internals::variables::{Condition, Scalar, Value};

use crate::fixture::{KINDS, Program, RUST, assert_failure};

fn holds(program: &Program, text: &str) -> Result<bool, Failure> {
    let condition = Condition::parse(text)?;
    let value = program.value(condition.item());
    condition.holds(&value, &value)
}

#[test]
fn the_item_is_told_from_the_operator() {
    for (text, item, written) in [
        ("p->next->id>=3", "p->next->id", "p->next->id >= 3"),
        (" *p <-1.5e3 ", "*p", "*p < -1.5e3"),
        ("Ring<int, 3>::spare > 0", "Ring<int, 3>::spare", "Ring<int, 3>::spare > 0"),
        ("0x20000010  changes", "0x20000010", "0x20000010 changes"),
        ("RCC.CR.HSERDY != 0x1", "RCC.CR.HSERDY", "RCC.CR.HSERDY != 0x1"),
        ("main.c::changes changes", "main.c::changes", "main.c::changes changes"),
    ] {
        let condition = Condition::parse(text).unwrap();
        assert_eq!((condition.item(), condition.to_string().as_str()), (item, written));
    }
}

#[test]
fn nothing_else_is_a_condition() {
    let bad = [
        "",
        "x",
        "changes",
        "p->x",
        "x = 1",
        "x === 1",
        "x => 1",
        "x <> 1",
        "x ==",
        "x == 1\n",
        "x == 1\nshell ls",
        "x == 'a'",
        "x == \"a\"",
        "'a.c'::x == 1",
        "f() == 1",
        "x == f(1)",
        "x++ > 1",
        "x == 1 && y == 2",
        "x == 1; y",
        "x + 1 == 2",
        "x == 1 changes",
        "x == y.z",
        "x == 010",
        "5 == x",
        "0xZZ changes",
        "$_shell(1) == 0",
        "$pc == 0",
    ];
    for text in bad {
        assert_failure(Condition::parse(text), ErrorKind::InvalidArgument, "Write `<item> changes`");
    }
}

#[test]
fn comparisons_are_exact() {
    for (op, below, at, above) in [
        ("==", false, true, false),
        ("!=", true, false, true),
        ("<", false, false, true),
        ("<=", false, true, true),
        (">", true, false, false),
        (">=", true, true, false),
    ] {
        for (item, value) in
            [("u64", i128::from(u64::MAX)), ("i64", i64::MIN.into()), ("flags.trim", -7), ("tail.next", 0)]
        {
            let results = [-1, 0, 1].map(|by| holds(&KINDS, &format!("{item} {op} {}", value + by)).unwrap());
            assert_eq!(results, [below, at, above], "{item} {op}");
        }
        assert_eq!(holds(&KINDS, &format!("odd_floats[0] {op} 0")).unwrap(), op == "!=");
    }
    for text in
        ["tenth == 0.1", "u8 > 254.5", "mode == MODE_RUN", "mode < MODE_HIGH", "truths[0] == true", "head != NULL"]
    {
        assert!(holds(&KINDS, text).unwrap(), "{text}");
    }
    for text in ["TICKS == 41", "SLOT != None", "COMMANDS[1] == Command::Turn", "GEAR == Reverse"] {
        assert!(holds(&RUST, text).unwrap(), "{text}");
    }
}

#[test]
fn a_comparison_must_suit_the_type() {
    for (program, text, words) in [
        (&KINDS, "mode == MODE_RNU", "Did you mean `MODE_RUN`"),
        (&KINDS, "u8 == i8", "not an enum"),
        (&KINDS, "tail == 1", "`tail changes`"),
        (&KINDS, "greeting == 1", "not a single number"),
        (&RUST, "SLOT > None", "no order"),
        (&RUST, "SLOT == 1", "It has None, Some."),
    ] {
        assert_failure(holds(program, text), ErrorKind::InvalidArgument, words);
    }
}

#[test]
fn a_change_is_a_change_of_value() {
    let changes = Condition::parse("x changes").unwrap();
    assert!(!holds(&KINDS, "odd_floats changes").unwrap());
    let (tail, bit) = (KINDS.variable("tail"), KINDS.variable("flags.ready"));
    assert!(changes.holds(&tail.decode(&[0; 8]), &tail.decode(&[0, 0, 0, 0, 0, 0, 0, 1])).unwrap());
    assert!(!changes.holds(&bit.decode(&[0x01]), &bit.decode(&[0xFF])).unwrap());
}

#[test]
fn a_register_field_compares_by_its_names() {
    let field = |value| Value::Scalar(Scalar::word(value, [("HSI".to_owned(), 0), ("PLL".to_owned(), 2)]));
    let condition = Condition::parse("RCC.CFGR.SWS == PLL").unwrap();
    assert_eq!([0, 2].map(|now| condition.holds(&field(0), &field(now)).unwrap()), [false, true]);
}
