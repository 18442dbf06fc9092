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
    samples_come_through(input);
    [Format::Ascii, Format::Binary].map(is_whole).contains(&true)
}

/// Each two bytes choose a current. It is decoded as it was sent, and the loss of a byte cannot change it unnoticed.
fn samples_come_through(input: &[u8]) {
    let ascii = |[first, second]: [u8; 2]| {
        let (digits, power) = (1000 + 35 * u32::from(second), 5 + i32::from(first % 8));
        (format!("{digits}-{power:02}\r\n").into_bytes(), f64::from(digits) / 10f64.powi(power))
    };
    let binary = |[first, second]: [u8; 2]| {
        let (digits, power) = (u16::from_be_bytes([first & 15, second]), 3 + (first >> 4) % 12);
        ((u16::from(power) << 12 | digits).to_be_bytes().to_vec(), f64::from(digits) / 16f64.powi(power.into()))
    };
    let pairs = || input.as_chunks().0.iter().copied();
    for (format, sent, end) in [
        (Format::Ascii, pairs().map(ascii).collect::<Vec<_>>(), &b"end\r\n"[..]),
        (Format::Binary, pairs().map(binary).collect(), b"\xF0\xF4\xFF\xFF"),
    ] {
        // Whether the samples are right, if the stream seems whole.
        let is_right = |stream: &[u8]| {
            let items = Decoder::new(format).push(stream);
            let [samples @ .., Item::End] = &items[..] else { return None };
            let amps = samples.iter().map(|item| if let Item::Sample(amps) = item { Some(*amps) } else { None });
            let amps = amps.collect::<Option<Vec<f64>>>().filter(|amps| amps.len() == sent.len())?;
            Some(amps.iter().zip(&sent).all(|(amps, (_, truth))| (amps - truth).abs() <= truth * 1e-9))
        };
        let mut stream: Vec<u8> = sent.iter().flat_map(|(bytes, _)| bytes).chain(end).copied().collect();
        assert_eq!(is_right(&stream), Some(true), "{stream:?}");
        stream.remove(crc32fast::hash(input) as usize % stream.len());
        assert_ne!(is_right(&stream), Some(false), "{stream:?}");
    }
}
