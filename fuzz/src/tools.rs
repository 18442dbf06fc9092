//! What ST's programs and GDB print.

use stlink_witness::internals::base::Interface;
use stlink_witness::internals::clt::gdbserver::packet::{self, Parsed};
use stlink_witness::internals::clt::gdbserver::{Startup, halt_reasons};
use stlink_witness::internals::clt::programmer::{Listing, OptionBytes, SwvLog, Transcript, explain};
use stlink_witness::internals::engine::gdb::mi::Record;
use stlink_witness::internals::engine::gdb::{memory_block, register_numbers, register_values};

pub fn programmer_text(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).replace('\r', "");
    let (unix, windows) = (Transcript::parse(&text), Transcript::parse(&text.replace('\n', "\r\n")));
    assert_eq!((&unix.reads, &unix.registers, &unix.errors), (&windows.reads, &windows.registers, &windows.errors));
    for word in unix.reads.iter().flat_map(|block| &block.words).filter(|&&word| word > 0x0FFF_FFFF) {
        assert!(unix.text.to_ascii_uppercase().contains(&format!("{word:08X}")), "a word that was not printed");
    }
    assert!(unix.tail(4).lines().count() <= 4);
    assert!(!explain(&unix, "read", Interface::Swd).message.is_empty());

    let mut log = SwvLog::default();
    let payload: usize = input.chunks(7).map(|piece| log.feed(piece).len()).sum();
    let has_log = log.has_started();
    assert!(payload + log.finish().0.len() <= if has_log { input.len() } else { 0 });

    has_log
        || unix.is_bracketed()
        || unix.error_kind().is_some()
        || Listing::parse(&text).is_some_and(|listing| !listing.probes.is_empty())
        || stlink_witness::internals::engine::read_protection(&OptionBytes::parse(&text).fields).is_some()
}

pub fn server_log(input: &[u8]) -> bool {
    let log = String::from_utf8_lossy(input);
    let reasons = halt_reasons(&log);
    let longer = halt_reasons(&format!("{log}\nDevice_GetHaltReason():  NVIC_DFSR_REG = 0x00000004\n"));
    assert_eq!(longer, [&reasons[..], &[4]].concat());
    let startup = Startup::parse(&log);
    assert!(Startup::failure(&log).message.contains(startup.reason.as_deref().unwrap_or("no reason")));
    !reasons.is_empty() || startup.reason.is_some()
}

pub fn gdb_mi(input: &[u8]) -> bool {
    let escaped: String = input.iter().map(|byte| format!("\\{byte:03o}")).collect();
    let text = String::from_utf8_lossy(input).into_owned();
    assert_eq!(Record::parse(format!("~\"{escaped}\"").as_bytes()), Some(Record::Stream(text)));

    let Some(record) = Record::parse(input) else { return false };
    if let Record::Result { fields, .. } | Record::Event { fields, .. } = record {
        assert!(memory_block(&fields).is_none_or(|bytes| bytes.len() < input.len()));
        let numbered = register_numbers(&fields, &["pc", "xpsr"]);
        assert!(register_values(&numbered, &fields).iter().all(|(name, _)| name == "pc" || name == "xpsr"));
    }
    true
}

pub fn remote_protocol(input: &[u8]) -> bool {
    let framed = packet::frame(input);
    assert_eq!(packet::parse(&framed), Parsed::Reply(input.to_vec(), framed.len()));
    // With a right checksum, so that escapes and repeats are reached.
    let sum = input.iter().copied().fold(0, u8::wrapping_add);
    let summed = [b"$", input, format!("#{sum:02x}").as_bytes()].concat();
    let is_reply = |received: &[u8]| {
        let Parsed::Reply(body, used) = packet::parse(received) else { return false };
        assert_eq!(packet::parse(&received[..used - 1]), Parsed::Incomplete);
        assert!(packet::memory(&body, 4).is_none() || body.len() == 8);
        packet::packet_size(&body).is_some() || packet::memory(&body, 4).is_some()
    };
    is_reply(input) | is_reply(&summed)
}
