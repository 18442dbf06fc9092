//! Members, indexes, pointers and variants.

use serde_json::json;
use stlink_witness::internals::base::{ErrorKind, Span};
use stlink_witness::internals::variables::Resolution;

use crate::fixture::{CLASSES, KINDS, NAMES, RUST, assert_failure};

#[test]
fn paths_lead_to_values() {
    let cases = [
        ("g.pos[2].x", 5),
        ("g.pos->y", -2),
        ("g.high", 2),
        ("g.flags.trim", 15),
        ("cube[1][0][0x1]", -8),
        ("head->next->id", 30),
        ("(*head).id", 20),
        ("(*handle)->id", 20),
        ("(**handle).next->id", 30),
        ("points[1].y", -4),
        ("(*row)[1]", -8),
        ("row[2][0]", 11),
        ("**row", -7),
        ("packet->payload[3]", 5),
    ];
    for (path, value) in cases {
        assert_eq!(KINDS.json(path), value, "{path}");
    }
    assert_eq!(KINDS.json("*head->next"), json!({"id": 30, "next": "0x00000000"}));
    assert_eq!(KINDS.variable("( **handle ).next->id").path(), "(*handle)->next->id");
    assert_eq!(KINDS.variable("cube[1]").type_name(), "int16_t [3][2]");
    assert_eq!(KINDS.variable("flags.count").type_name(), "unsigned int : 11");
}

#[test]
fn each_pointer_is_asked_for_and_no_other() {
    assert!(matches!(KINDS.info.resolve("head").unwrap(), Resolution::Located(_)));
    let mut asked = Vec::new();
    let read = |span| {
        asked.push(span);
        Ok(0x4000_1000_u32.to_le_bytes().to_vec())
    };
    let variable = KINDS.info.resolve("head->next->id").unwrap().finish(read).unwrap();
    assert_eq!(asked, [KINDS.variable("head").span(), Span::word(0x4000_1004)]);
    assert_eq!(variable.depends_on(), asked);
    assert_eq!(variable.span(), Span::word(0x4000_1000));

    let short = KINDS.info.resolve("*head").unwrap().finish(|_| Ok(vec![1, 2]));
    assert_eq!(short.unwrap_err().kind, ErrorKind::ReadFailed);
}

#[test]
fn a_step_that_does_not_fit_says_why() {
    KINDS.refuses("head->next->next->id", ErrorKind::NullPointer, "`head->next->next` is a null pointer");
    KINDS.refuses("g.ratoi", ErrorKind::UnknownSymbol, "Did you mean `ratio`");
    KINDS.refuses("tail.zzz", ErrorKind::UnknownSymbol, "It has id, next.");
    KINDS.refuses("*anything", ErrorKind::NoType, "points to void");
    NAMES.refuses("sealed->key", ErrorKind::NoType, "points to struct secret");
    for (path, words) in [
        ("g.pos[3]", "from 0 to 2"),
        ("cube[0][3]", "`cube[0]` has 3 elements"),
        ("head.id", "`->id`"),
        ("tail->id", "is not a pointer"),
        ("g.pos.x", "`g.pos[0]`"),
        ("u8[0]", "is not an array"),
        ("wild->id", "past the end of the address space"),
        ("points[4294967295]", "past the end of the address space"),
    ] {
        KINDS.refuses(path, ErrorKind::InvalidArgument, words);
    }
}

#[test]
fn anything_but_a_path_is_refused() {
    for path in
        ["", "g.", "g[", "g[-1]", "g[i]", "(g", "g)", "&g", "g + 1", "start()", "g=1", "g\n", "0x20000000", "a<b"]
    {
        KINDS.refuses(path, ErrorKind::InvalidArgument, "is not a variable's name");
    }
    KINDS.refuses(&format!("head{}", "->next".repeat(40)), ErrorKind::InvalidArgument, "at most 64 steps");
    KINDS.refuses(&"(".repeat(100_000), ErrorKind::InvalidArgument, "at most 1024 characters");
}

#[test]
fn base_classes_and_references() {
    for (path, value) in
        [("motor.ticks", 900), ("motor.Timed.level", 2), ("links.motor.speed", -1500), ("shape.sides", 3)]
    {
        assert_eq!(CLASSES.json(path), value, "{path}");
    }
    assert_eq!(CLASSES.variable("links.motor").type_name(), "app::Motor &");
    CLASSES.refuses("motor.level", ErrorKind::AmbiguousSymbol, "more than one base class");
    CLASSES.refuses("shared->id", ErrorKind::Unsupported, "virtual base class");
    assert_eq!(CLASSES.json("*shared")["Named"], "<a virtual base class>");
}

#[test]
fn only_the_present_variant_has_fields() {
    for (path, value) in
        [("COMMANDS[2].Move.speed", 12), ("TABLE[2]", 30), ("BORROWED.Some.0.1", 2), ("TITLE.data_ptr[1]", 117)]
    {
        assert_eq!(RUST.json(path), value, "{path}");
    }
    RUST.refuses("COMMANDS[1].Move.speed", ErrorKind::OtherVariant, "holds Turn at present");
    RUST.refuses("NICHES[1].Some.0", ErrorKind::OtherVariant, "holds None");
    RUST.refuses("COMMANDS[1].Mvoe", ErrorKind::UnknownSymbol, "`Move`");
    RUST.refuses("TABLE[3]", ErrorKind::InvalidArgument, "from 0 to 2");
}

#[test]
fn a_layout_is_found_by_the_name_of_its_type() {
    let info = &KINDS.info;
    let node = info.type_named("struct node").unwrap();
    let (offset, next) = node.member("next").unwrap();
    assert_eq!((node.size(), offset, next.name()), (Some(8), 4, "struct node *"));
    assert_eq!(info.pointee(&next).unwrap().name(), "struct node");

    let state = info.type_named("state_t").unwrap();
    let (offset, positions) = state.member("pos").unwrap();
    assert_eq!((offset, positions.array_len(), positions.element().unwrap().size()), (40, Some(3), Some(4)));
    assert_eq!(state.member("high").unwrap().0, 66);
    assert_eq!(CLASSES.info.type_named("app::Timed").unwrap().size(), Some(8));
    assert_failure(info.type_named("stat_t"), ErrorKind::NoType, "`state_t`");
    assert_failure(info.type_named("flags").unwrap().member("trim"), ErrorKind::Unsupported, "no byte offset");
}
