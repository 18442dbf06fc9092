use super::*;
use crate::program::variables::Patch;
use crate::session::store::Stored;

/// Of a word whose `bytes` are to be set from its start.
fn patch(bytes: &[u8]) -> Patch {
    let word = |start: &[u8]| start.iter().copied().chain([0; 4]).take(4).collect();
    Patch { span: Span::word(CACHEABLE), bytes: word(bytes), mask: word(&vec![0xFF; bytes.len()]) }
}

fn write(before: u32, after: u32) -> Stored {
    Stored::specimen(CACHEABLE, &before.to_le_bytes(), &after.to_le_bytes())
}

fn asleep(mut stored: Stored, witness: &[u32]) -> Stored {
    (stored.asleep, stored.witness) = (true, Some(witness.into()));
    stored
}

#[test]
fn a_write_took_if_its_value_reads_back() {
    let rows: &[Row<(Stored, bool)>] = &[
        (|_| {}, "verified: read back the value written$"),
        (|it| it.0 = write(0x1107, 0x2207), "verified: *which it also had before"),
        (|it| it.0.after = None, "unverified: *write-only"),
        (|it| it.0.data_cache_on = true, "unverified: the data cache is on"),
        (|it| it.0 = write(0x1101, 0x1102), "unverified: *back: the firmware overwrote it at once"),
        (|it| it.0 = write(0x1101, 0x2201), "unverified: *it has its old value"),
        (|it| *it = (write(1, 1), false), "unverified: *read-only or clear themselves"),
    ];
    check(|| (write(1, 7), true), |(it, is_ram)| stored(&it, &patch(&[7]), None, is_ram, &part(F4)), rows);
    lapses_with_a_reset(|| stored(&write(1, 7), &patch(&[7]), None, true, &part(F4)));
}

#[test]
fn bits_that_were_written_back_must_not_have_changed_meanwhile() {
    let kept = Patch { bytes: vec![0, 0x11, 0, 0], mask: vec![0, 0xFF, 0xFF, 0xFF], ..patch(&[]) };
    let judged = |before| stored(&write(before, 0x1107), &patch(&[7]), Some(&kept), true, &part(F4));
    says(judged(0x1101), "verified");
    says(judged(0x2201), "unverified: the bits beside it changed");
}

#[test]
fn a_zero_reads_back_from_a_sleeping_core_only_if_the_bus_was_seen_awake() {
    let rows: &[Row<(Stored, Part)>] = &[
        (|_| {}, "verified"),
        (|it| it.0 = asleep(write(1, 0), &[7, 7]), "verified"),
        (|it| it.0 = asleep(write(0, 0), &[7, 7]), "unverified: *sleeping core"),
        (|it| it.0 = asleep(write(1, 0), &[7]), "unverified: *sleeping core"),
        (|it| it.0 = asleep(write(1, 0), &[0, 0]), "unverified: *sleeping core"),
        (|it| it.0.asleep = true, "unverified: *sleeping core"),
        (|it| it.1 = part(N6), "unverified: *no known word"),
    ];
    check(|| (write(1, 0), part(F4)), |(it, part)| stored(&it, &patch(&[0]), None, true, &part), rows);
}

#[test]
fn an_earlier_zero_is_doubted_if_sleep_could_explain_it() {
    let doubts = |stored| doubts_before(&stored, &part(F4));
    assert!(doubts(asleep(write(0, 7), &[0, 7])));
    assert_eq!([write(0, 7), asleep(write(1, 7), &[0, 7]), asleep(write(0, 7), &[7, 7])].map(doubts), [false; 3]);
}

#[test]
fn padding_shows_in_the_bytes_beside_a_write_or_in_the_loss_of_its_own() {
    let cases: [(&[u8], u32, u32, bool); 11] = [
        (&[7], 0x3322_1101, 0x3322_1107, false),
        (&[7], 0x3322_1101, 0x0000_0007, true),
        (&[7], 0x3322_1101, 0xFFFF_FF07, true),
        (&[7], 0x3322_1101, 0x0000_1207, false),
        // Zeros lay beside it already.
        (&[7], 0x0001, 0x0007, false),
        (&[7], 0x0001, 0x0002, false),
        (&[7, 8], 0x0101, 0x0807, false),
        (&[7, 8], 0x0101, 0x0101, false),
        (&[7, 8], 0x0101, 0x0800, true),
        (&[7, 8, 9], 0x0101, 0x09_0000, true),
        (&[7, 8, 9, 10], 0x0101, 0x0800, false),
    ];
    for (bytes, before, after, due) in cases {
        assert_eq!(was_padded(&write(before, after), &patch(bytes)), due, "{bytes:?}: {before:#x} to {after:#x}");
    }
}
