//! SEGGER's virtual terminals, which share up channel 0. 0xFF and a hex digit choose the one that the next text is for.

const SWITCH: u8 = 0xFF;

/// Joins the text of all terminals, in the order in which it was written.
#[derive(Default)]
pub struct Terminals {
    /// The last byte was [`SWITCH`].
    is_switching: bool,
}

impl Terminals {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            let was_switching = std::mem::replace(&mut self.is_switching, byte == SWITCH);
            if !(was_switching && matches!(byte, b'0'..=b'9' | b'A'..=b'F')) {
                text.extend(was_switching.then_some(SWITCH));
                text.extend((byte != SWITCH).then_some(byte));
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_is_dropped_wherever_a_poll_ends_and_other_bytes_stay() {
        let written = b"\xFF242 rpm\xFFFa\xFF\xFF0\xFFG\xFFa";
        for cut in 0..written.len() {
            let mut terminals = Terminals::default();
            let text = [terminals.push(&written[..cut]), terminals.push(&written[cut..])].concat();
            assert_eq!(text, b"42 rpma\xFF\xFFG\xFFa");
        }
    }
}
