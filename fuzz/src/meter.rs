//! What a power meter sends.

use stlink_witness::internals::meter::{Decoder, Format, Item};

/// The input is read in both formats. It is whole if one of them gives samples and an end, with nothing garbled.
pub fn power_stream(input: &[u8]) -> bool {
    let is_whole = |format| {
        let items = Decoder::new(format).push(input);
        for size in [1, 7] {
            let mut decoder = Decoder::new(format);
            assert_eq!(input.chunks(size).flat_map(|piece| decoder.push(piece)).collect::<Vec<_>>(), items);
        }
        assert!(items.iter().rev().skip(1).all(|item| *item != Item::End), "something follows the end");
        assert!(items.iter().all(|item| !matches!(item, Item::Sample(amps) if !(0.0..1.0).contains(amps))));
        let has_sample = items.iter().any(|item| matches!(item, Item::Sample(_)));
        has_sample && items.last() == Some(&Item::End) && !items.contains(&Item::Garbled)
    };
    [Format::Ascii, Format::Binary].map(is_whole).contains(&true)
}
