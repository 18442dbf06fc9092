//! What a running target holds, and the conditions that are put to it.

use std::sync::{Arc, LazyLock};

use stlink_witness::internals::base::Span;
use stlink_witness::internals::image::Run;
use stlink_witness::internals::rtt::defmt::{Decoder, Table};
use stlink_witness::internals::rtt::{self, Block, Terminals, Way};
use stlink_witness::internals::variables::{Condition, Number, Scalar, Value};

const RAM: u32 = 0x2000_0000;

static FORMATS: LazyLock<Arc<Table>> = LazyLock::new(|| {
    let table = Table::parse(include_bytes!("../../tests/rtt/logger/logger.elf"));
    Arc::new(table.ok().flatten().expect("the logger uses defmt"))
});

/// The input is both the RAM that is searched for a control block, and a stream of defmt's frames.
pub fn rtt(input: &[u8]) -> bool {
    let ram = Run { address: RAM, bytes: input.to_vec() };
    let block_at = |address: u32| {
        let span = Span::new(address, rtt::len_of(&input[(address - RAM) as usize..]).expect("a header"));
        Block::parse(span, ram.slice(span)?).ok()
    };
    let mut found = false;
    for block in rtt::candidates(&ram).filter_map(block_at) {
        let of = |way| (0..block.rings(way).len()).map(move |index| (way, index));
        for ring in of(Way::Up).chain(of(Way::Down)).filter_map(|(way, index)| block.ring(way, index).ok()) {
            let (unread, end) = ring.stretch(ring.read, ring.pending());
            let (free, _) = ring.stretch(ring.write, ring.room());
            assert_eq!(end, ring.write);
            for span in unread.iter().chain(&free) {
                assert!(ring.span().covers(*span) && rtt::is_ram(*span) && !span.overlaps(block.span));
            }
            assert!(!free.iter().any(|free| unread.iter().any(|unread| unread.overlaps(*free))));
            found = true;
        }
    }

    let (whole, mut decoder) = (Decoder::new(FORMATS.clone()).push(input), Decoder::new(FORMATS.clone()));
    assert_eq!(input.chunks(5).map(|piece| decoder.push(piece)).collect::<String>(), whole);
    found || !whole.is_empty()
}

/// Only a switch of terminal is taken out, wherever a poll ends.
pub fn rtt_terminals(input: &[u8]) -> bool {
    let (mut expected, mut rest) = (Vec::new(), input);
    loop {
        rest = match rest {
            // The last may be half of a switch.
            [] | [0xFF] => break,
            [0xFF, b'0'..=b'9' | b'A'..=b'F', rest @ ..] => rest,
            [byte, rest @ ..] => {
                expected.push(*byte);
                rest
            }
        };
    }
    for size in [1, 2, usize::MAX] {
        let mut terminals = Terminals::default();
        assert_eq!(input.chunks(size).flat_map(|piece| terminals.push(piece)).collect::<Vec<_>>(), expected);
    }
    expected.len() < input.len()
}

pub fn condition(input: &[u8]) -> bool {
    let Ok(condition) = Condition::parse(&String::from_utf8_lossy(input)) else { return false };
    // Its own spelling can be two spaces longer, and so over the limit.
    if input.len() < 1000 {
        assert_eq!(Condition::parse(&condition.to_string()).ok().as_ref(), Some(&condition));
    }
    let holds_at = |number| {
        let value = Value::Scalar(Scalar::Number(Number::Natural(number)));
        condition.holds(&value, &value).unwrap_or(false)
    };
    let is_possible = condition.check_possible((Number::Natural(0), Number::Natural(3))).is_ok();
    assert!(is_possible || !(0..=3).any(holds_at), "refused, though it can hold");
    true
}
