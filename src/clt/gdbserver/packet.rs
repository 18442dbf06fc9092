//! The framing of GDB's remote protocol, with no I/O.

const ESCAPE: u8 = b'}';
const REPEAT: u8 = b'*';
/// A repeat count is sent as a printable character, this far above its value.
const REPEAT_OFFSET: u8 = 29;

/// What the bytes received so far begin with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Parsed {
    Incomplete,
    /// A reply, and how many bytes it and whatever came before it took.
    Reply(Vec<u8>, usize),
    Damaged,
}

pub fn frame(body: &[u8]) -> Vec<u8> {
    let escaped = |&byte: &u8| match byte {
        b'$' | b'#' | ESCAPE | REPEAT => vec![ESCAPE, byte ^ 0x20],
        _ => vec![byte],
    };
    let body: Vec<u8> = body.iter().flat_map(escaped).collect();
    [b"$", &body[..], format!("#{:02x}", checksum(&body)).as_bytes()].concat()
}

/// Acknowledgements and notifications hold no `$`, and are passed over.
pub fn parse(received: &[u8]) -> Parsed {
    let Some(start) = memchr::memchr(b'$', received).map(|at| at + 1) else { return Parsed::Incomplete };
    let Some(end) = memchr::memchr(b'#', &received[start..]).map(|len| start + len) else { return Parsed::Incomplete };
    let (body, Some(sum)) = (&received[start..end], received.get(end + 1..end + 3)) else { return Parsed::Incomplete };
    let is_whole = unhex(sum) == Some(vec![checksum(body)]);
    expand(body).filter(|_| is_whole).map_or(Parsed::Damaged, |body| Parsed::Reply(body, end + 3))
}

/// The bytes in the reply to a read of `len`. An error such as `E31` has an odd length, and so is never data.
pub fn memory(reply: &[u8], len: u32) -> Option<Vec<u8>> {
    unhex(reply).filter(|bytes| bytes.len() == len as usize)
}

/// The longest packet that the server takes, from its reply to `qSupported`.
pub fn packet_size(reply: &[u8]) -> Option<u32> {
    let size = str::from_utf8(reply).ok()?.split(';').find_map(|feature| feature.strip_prefix("PacketSize="))?;
    u32::from_str_radix(size, 16).ok()
}

fn checksum(body: &[u8]) -> u8 {
    body.iter().copied().fold(0, u8::wrapping_add)
}

fn unhex(digits: &[u8]) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_chunks() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

fn expand(body: &[u8]) -> Option<Vec<u8>> {
    let (mut bytes, mut expanded) = (body.iter(), Vec::with_capacity(body.len()));
    while let Some(&byte) = bytes.next() {
        match byte {
            ESCAPE => expanded.push(bytes.next()? ^ 0x20),
            REPEAT => {
                let (last, count) = (*expanded.last()?, bytes.next()?.checked_sub(REPEAT_OFFSET)?);
                expanded.extend(std::iter::repeat_n(last, count.into()));
            }
            _ => expanded.push(byte),
        }
    }
    Some(expanded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_whole_and_never_early() {
        let body: Vec<u8> = (0..=255).collect();
        let received = [b"+%Stop:T05#b9", &frame(&body)[..]].concat();
        assert!((0..received.len()).all(|len| parse(&received[..len]) == Parsed::Incomplete));
        assert_eq!(parse(&[&received[..], b"$OK#9a"].concat()), Parsed::Reply(body, received.len()));
        assert_eq!(frame(b"qSupported"), b"$qSupported#37");
    }

    #[test]
    fn repeats_are_expanded_and_damage_is_seen() {
        assert_eq!(parse(b"$0* #7a"), Parsed::Reply(b"0000".to_vec(), 7));
        for damaged in ["$OK#9b", "$OK#+a", "$* #4a", "$0*#5a", "$}#7d"] {
            assert_eq!(parse(damaged.as_bytes()), Parsed::Damaged, "{damaged}");
        }
    }

    #[test]
    fn only_a_reply_of_the_length_asked_for_is_memory() {
        assert_eq!(memory(b"E3100aFf", 4), Some(vec![0xE3, 0x10, 0x0A, 0xFF]));
        for reply in ["E31", "", "OK", "T05", "0102", "0102030405", "0102xx04"] {
            assert_eq!(memory(reply.as_bytes(), 4), None, "{reply}");
        }
        assert_eq!(packet_size(b"PacketSize=c00;QNonStop+"), Some(0xC00));
    }
}
