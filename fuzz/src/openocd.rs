//! What OpenOCD answers, logs and traces.

use stlink_witness::internals::base::{Detail, ErrorKind, Interface, Span};
use stlink_witness::internals::openocd::replies::{Answers, bytes_of, probe_in, sectors};
use stlink_witness::internals::openocd::{errors, itm::Decoder};

/// A result was printed as one, and a value is exactly the words that were printed.
pub fn openocd_replies(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    for steps in [1, 3] {
        let answers = Answers::parse(&text, steps);
        assert_eq!(answers.refusal.is_none(), answers.results.len() == steps);
        let before_failure = text.lines().take_while(|line| !line.starts_with("failed "));
        let mut printed = before_failure.filter_map(|line| line.strip_prefix("ok "));
        assert!(answers.results.iter().all(|result| printed.next() == Some(result)));
    }
    let mut found = false;
    for result in Answers::parse(&text, 3).results {
        let words: Vec<&str> = result.split_ascii_whitespace().collect();
        let read = |count: usize| bytes_of(&result, Span::new(0, 4 * count as u32));
        assert_eq!(read(words.len() + 1), None);
        for (bytes, word) in read(words.len()).unwrap_or_default().as_chunks().0.iter().zip(&words) {
            let digits = format!("{:x}", u32::from_le_bytes(*bytes));
            assert_eq!(word[2..].to_ascii_lowercase().trim_start_matches('0'), digits.trim_start_matches('0'));
            found = true;
        }
    }

    let sectors = sectors(&text);
    assert!(sectors.windows(2).all(|pair| pair[0].span.end() <= pair[1].span.start.into()));
    assert!(sectors.iter().all(|it| it.span.len > 0 && it.span.start >= it.bank_base && it.span.end() >> 32 == 0));
    found || !sectors.is_empty()
}

/// Whatever is logged, a failure is short, has a next step, and quotes only the log.
pub fn openocd_log(input: &[u8]) -> bool {
    let log = String::from_utf8_lossy(input);
    let probe = probe_in(&log);
    assert!(probe.probe_firmware.as_ref().is_none_or(|firmware| log.contains(firmware)));
    assert!(probe.voltage.is_none_or(f64::is_finite) && probe.device_id.is_none());

    let not_opened = errors::not_opened(&log, &probe, Interface::Swd);
    let is_known = not_opened.failure.kind != ErrorKind::ToolFailed;
    for cause in [
        not_opened,
        errors::lost(&log, &probe, Interface::Jtag),
        errors::closed_port(&log, &probe, Interface::Swd),
        errors::refused(ErrorKind::ReadFailed, "-4", &log),
    ] {
        let failure = cause.explain("read");
        assert!(failure.next_step.is_some() && failure.message.chars().count() < 300);
        for detail in &failure.details {
            let Detail::Errors(lines) = detail else { continue };
            assert!(lines.len() <= 6 && lines.iter().all(|line| line.chars().count() <= 200 && log.contains(line)));
        }
    }
    is_known
}

/// The input is a stream, and then the text that is sent on every port once a synchronisation packet has followed it.
pub fn itm(input: &[u8]) -> bool {
    let port = input.len() as u8 % 32;
    let (whole, mut decoder) = (Decoder::of_port(port).feed(input), Decoder::of_port(port));
    assert_eq!(input.chunks(3).flat_map(|piece| decoder.feed(piece)).collect::<Vec<_>>(), whole);

    let mut stream = vec![0, 0, 0, 0, 0, 0x80];
    for piece in input.chunks(4).flat_map(|piece| piece.chunks(if piece.len() == 3 { 2 } else { 4 })) {
        let size = piece.len().min(3) as u8;
        // The port itself, its neighbour, and the DWT.
        for header in [port << 3, (port ^ 1) << 3, port << 3 | 4] {
            stream.push(header | size);
            stream.extend(piece);
        }
        // A time stamp.
        stream.extend([0xC0, piece[0] | 0x80, piece[0] & 0x7F]);
    }
    decoder.has_overflowed = false;
    assert_eq!((decoder.feed(&stream).as_slice(), decoder.has_overflowed), (input, false));
    Decoder::of_port(0).feed(input).ends_with(b"\n")
}
