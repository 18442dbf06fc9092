//! What a program asks of its debugger.

use std::time::Duration;

use stlink_witness::internals::base::word_of;
use stlink_witness::internals::semihosting::{Answer, Host, WRITE_LIMIT};

const APPLICATION_EXIT: u32 = 0x2_0026;

/// The input is memory, at every address. It begins with calls, each as R0 and R1, up to an exit.
///
/// Each call is answered after two reads, writes only where the program has offered room, and opens no file.
pub fn semihosting(input: &[u8]) -> bool {
    let memory = |address: u32, len: u32| -> Vec<u8> {
        (0..len).map(|offset| input[address.wrapping_add(offset) as usize % input.len()]).collect()
    };
    let mut host = Host::new("tests --list".into());
    for call in input.chunks_exact(8).take(16) {
        let (operation, argument, mut read) = (word_of(&call[..4]), word_of(&call[4..]), Vec::new());
        let word = |index: u32| word_of(&memory(argument.wrapping_add(4 * index), 4));
        let answer = loop {
            match host.answer(operation, argument, &read, Duration::from_secs(1)) {
                Answer::Needs(span) => {
                    assert!(read.len() < 2 && span.len <= 4 * WRITE_LIMIT);
                    read.push(memory(span.start, span.len));
                }
                answer => break answer,
            }
        };
        assert!(host.refused.len() <= 4 && host.refused.iter().all(|what| what.chars().count() <= 120));
        if let Answer::Exit(code) = answer {
            let is_success = match operation {
                0x18 => argument == APPLICATION_EXIT,
                _ => (operation, word(0), word(1)) == (0x20, APPLICATION_EXIT, 0),
            };
            assert_eq!(code == 0, is_success);
            return is_success;
        }
        let Answer::Return { value, prints, writes } = answer else { continue };
        let room = match operation {
            0x06 => vec![(word(1), word(2))],
            0x15 => vec![(word(0), word(1)), (argument.wrapping_add(4), 4)],
            0x16 => vec![(word(0), 16)],
            0x30 => vec![(argument, 8)],
            _ => Vec::new(),
        };
        assert!(writes.iter().all(|(at, bytes)| room.iter().any(|(to, len)| to == at && bytes.len() <= *len as usize)));
        let printed = prints.map_or(0, |span| span.len);
        assert!(printed <= WRITE_LIMIT);
        match operation {
            0x01 => assert!(value == u32::MAX || [&b":tt"[..], b":semihosting-features"].contains(&&read[1][..])),
            0x05 => assert_eq!(printed + value, word(2), "what is not printed is said to be left"),
            0x0D..=0x0F | 0x12 => assert_eq!(value, u32::MAX),
            _ => {}
        }
    }
    false
}
