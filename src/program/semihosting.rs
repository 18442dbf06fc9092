//! Arm's semihosting: what a program asks of its debugger, and the answers. The only file is the console.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use crate::base::{Span, word_of};

/// The most that one call prints. The program is told how much is left, and calls again.
pub const WRITE_LIMIT: u32 = 64 << 10;
const NAME_LIMIT: u32 = 128;
const REFUSALS_KEPT: usize = 4;
const FAILED: u32 = u32::MAX;
const APPLICATION_EXIT: u32 = 0x2_0026;
/// The handles that we give out.
const INPUT: u32 = 1;
const OUTPUT: u32 = 2;
const FEATURES: u32 = 3;
/// Extended exit, and a separate standard error. Without the first, newlib reports every exit as a success.
const FEATURE_BYTES: &[u8] = b"SHFB\x03";
const EBADF: u32 = 9;
const EACCES: u32 = 13;

/// How a call is to be answered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// Ask again with these bytes as well.
    Needs(Span),
    /// Print the text up to a NUL at this address.
    PrintString(u32),
    Return {
        value: u32,
        prints: Option<Span>,
        writes: Vec<(u32, Vec<u8>)>,
    },
    Exit(i32),
}

pub struct Host {
    pub command_line: String,
    pub has_given_command_line: bool,
    /// What an embedded-test program has handed over.
    pub test_list: Option<Vec<u8>>,
    /// What the program has asked for in vain.
    pub refused: BTreeSet<String>,
    errno: u32,
    features_read: usize,
}

fn value(value: u32) -> Answer {
    writing(value, Vec::new())
}

fn writing(value: u32, writes: Vec<(u32, Vec<u8>)>) -> Answer {
    Answer::Return { value, prints: None, writes }
}

impl Host {
    pub fn new(command_line: String) -> Self {
        Self {
            command_line,
            has_given_command_line: false,
            test_list: None,
            refused: BTreeSet::new(),
            errno: 0,
            features_read: 0,
        }
    }

    /// `operation` and `argument` are R0 and R1. `read` has the bytes of each [`Answer::Needs`] so far.
    pub fn answer(&mut self, operation: u32, argument: u32, read: &[Vec<u8>], running_for: Duration) -> Answer {
        let words = match operation {
            0x02 | 0x08 | 0x09 | 0x0C | 0x16 => 1,
            0x0A | 0x15 | 0x20 | 0x100 => 2,
            0x01 | 0x05 | 0x06 => 3,
            _ => 0,
        };
        if words > 0 && read.is_empty() {
            return Answer::Needs(Span::new(argument, 4 * words));
        }
        let word = |index: usize| read.first().and_then(|block| block.get(4 * index..4 * index + 4)).map_or(0, word_of);
        match (operation, read.get(1)) {
            (0x01, None) => Answer::Needs(Span::new(word(0), word(2).min(NAME_LIMIT))),
            (0x01, Some(name)) => self.open(name, word(1)),
            (0x02, _) => value(0),
            (0x03, _) => Answer::Return { value: operation, prints: Some(Span::new(argument, 1)), writes: Vec::new() },
            (0x04, _) => Answer::PrintString(argument),
            // Some programs write to 1 or 2 without opening them.
            (0x05, _) if word(0) <= OUTPUT => {
                let len = word(2).min(WRITE_LIMIT);
                Answer::Return { value: word(2) - len, prints: Some(Span::new(word(1), len)), writes: Vec::new() }
            }
            (0x05, _) => self.fail(EBADF, word(2)),
            (0x06, _) if word(0) == FEATURES => {
                let bytes: Vec<u8> =
                    FEATURE_BYTES.iter().skip(self.features_read).take(word(2) as usize).copied().collect();
                self.features_read += bytes.len();
                writing(word(2) - bytes.len() as u32, vec![(word(1), bytes)])
            }
            // Input is at its end.
            (0x06, _) => value(word(2)),
            (0x07, _) => value(FAILED),
            (0x08, _) => value(word(0) >> 31),
            (0x09, _) => value((word(0) != FEATURES).into()),
            (0x0A, _) if word(0) == FEATURES => {
                self.features_read = word(1) as usize;
                value(0)
            }
            (0x0A, _) => self.fail(EBADF, FAILED),
            (0x0C, _) => value(if word(0) == FEATURES { FEATURE_BYTES.len() as u32 } else { 0 }),
            (0x0D..=0x0F, _) => self.refuse("to name, remove or rename a file".into()),
            (0x10, _) => value((running_for.as_millis() / 10) as u32),
            (0x11, _) => value(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as u32)),
            (0x12, _) => self.refuse("to run a command".into()),
            (0x13, _) => value(self.errno),
            (0x15, _) => self.give_command_line(argument, word(0), word(1)),
            // Zeros leave the heap and the stack where the linker has put them.
            (0x16, _) => writing(operation, vec![(word(0), vec![0; 16])]),
            (0x18, _) => Answer::Exit((argument != APPLICATION_EXIT).into()),
            (0x20, _) => Answer::Exit(if word(0) == APPLICATION_EXIT { word(1).cast_signed() } else { 1 }),
            (0x30, _) => writing(0, vec![(argument, (running_for.as_micros() as u64).to_le_bytes().into())]),
            (0x31, _) => value(1_000_000),
            (0x100, None) => Answer::Needs(Span::new(word(0), word(1).min(4 * WRITE_LIMIT))),
            (0x100, Some(list)) => {
                self.test_list = Some(list.clone());
                value(0)
            }
            _ => self.refuse(format!("operation {operation:#04x}, which is not known")),
        }
    }

    /// The answer to a call whose memory could not be read or written.
    pub fn refuse_address(&mut self, operation: u32, span: Span) -> Answer {
        self.refuse(format!("operation {operation:#04x} on {span}, which is not memory"))
    }

    fn open(&mut self, name: &[u8], mode: u32) -> Answer {
        match name {
            b":tt" => value(if mode < 4 { INPUT } else { OUTPUT }),
            b":semihosting-features" => {
                self.features_read = 0;
                value(FEATURES)
            }
            _ => self.refuse(format!("to open the file {:?}", String::from_utf8_lossy(name))),
        }
    }

    fn give_command_line(&mut self, block: u32, buffer: u32, room: u32) -> Answer {
        let len = self.command_line.len() as u32;
        if len >= room {
            return self.refuse(format!("for its arguments, with room for {room} bytes where they take {}", len + 1));
        }
        self.has_given_command_line = true;
        let text = [self.command_line.as_bytes(), &[0]].concat();
        writing(0, vec![(buffer, text), (block.wrapping_add(4), len.to_le_bytes().into())])
    }

    fn refuse(&mut self, what: String) -> Answer {
        if self.refused.len() < REFUSALS_KEPT {
            self.refused.insert(what.chars().take(120).collect());
        }
        self.fail(EACCES, FAILED)
    }

    fn fail(&mut self, errno: u32, result: u32) -> Answer {
        self.errno = errno;
        value(result)
    }
}
