//! The bytes that a program wrote to one stimulus port, from a raw ITM stream (Armv7-M ARM, D4.2).

const OVERFLOW: u8 = 0x70;
const CONTINUES: u8 = 0x80;

#[derive(Debug, Default)]
pub struct Decoder {
    port: u8,
    state: State,
    /// The ITM has said that it dropped a packet.
    pub has_overflowed: bool,
}

#[derive(Debug, Default, Clone, Copy)]
enum State {
    #[default]
    Header,
    /// In the zeros of a synchronisation packet, which ends with 0x80.
    Sync,
    /// In a packet that lasts while its bytes have the top bit.
    Continued,
    Payload {
        left: u8,
        is_wanted: bool,
    },
}

impl Decoder {
    pub fn of_port(port: u8) -> Self {
        Self { port, ..Self::default() }
    }

    pub fn feed(&mut self, stream: &[u8]) -> Vec<u8> {
        let mut text = Vec::new();
        for &byte in stream {
            self.state = match (self.state, byte) {
                (State::Payload { left, is_wanted }, _) => {
                    text.extend(is_wanted.then_some(byte));
                    if left > 1 { State::Payload { left: left - 1, is_wanted } } else { State::Header }
                }
                (State::Continued, _) if byte & CONTINUES != 0 => State::Continued,
                (State::Continued, _) | (State::Sync, CONTINUES) => State::Header,
                (_, 0) => State::Sync,
                (_, OVERFLOW) => {
                    self.has_overflowed = true;
                    State::Header
                }
                // Bit 2 is set in the DWT's packets.
                _ if byte & 3 != 0 => {
                    State::Payload { left: 1 << ((byte & 3) - 1), is_wanted: byte >> 2 == self.port << 1 }
                }
                _ if byte & CONTINUES != 0 => State::Continued,
                _ => State::Header,
            };
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ports_own_bytes_come_through_however_the_stream_is_cut() {
        let sync = [0, 0, 0, 0, 0, 0x80];
        let (other_port, timestamp, pc_sample) = ([0x09, b'x'], [0xC0, 0x81, 0x01], [0x17, 1, 2, 3, 4]);
        let stream =
            [&sync[..], &[0x01, b'a'], &other_port, &timestamp, &pc_sample, &[0x03, b'b', 0, 0x70, b'e']].concat();
        for size in 1..stream.len() {
            let mut decoder = Decoder::of_port(0);
            let text: Vec<u8> = stream.chunks(size).flat_map(|piece| decoder.feed(piece)).collect();
            assert_eq!((text.as_slice(), decoder.has_overflowed), (&b"ab\0pe"[..], false));
        }
        let mut decoder = Decoder::of_port(1);
        assert_eq!((decoder.feed(&[0x70, 0x09, b'x']), decoder.has_overflowed), (vec![b'x'], true));
    }
}
