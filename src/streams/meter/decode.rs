//! What a meter sends after `ack start`, in the two formats of ST's UM2269. No I/O.

/// No line or message of a meter's is nearly so long.
const LONGEST_TEXT: usize = 256;
const PROMPTS: [&str; 2] = ["PowerShield > ", "stlp > "];
const FRAME_START: u8 = 0xF0;
const FRAME_END: [u8; 2] = [0xFF, 0xFF];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Ascii,
    Binary,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    /// In amperes.
    Sample(f64),
    /// A binary stream's milliseconds on an LPM01A. On a V3PWR it is thought to count samples.
    Stamp([u8; 4]),
    /// A V3PWR's count of samples has jumped.
    Jump,
    Calibration,
    SupplyOff,
    Error(String),
    /// Bytes that are neither a sample nor a message.
    Garbled,
    End,
}

pub struct Decoder {
    format: Format,
    pending: Vec<u8>,
    has_begun: bool,
    has_ended: bool,
}

/// How many bytes were used, and what they were. `None` asks for more.
type Step = Option<(usize, Option<Item>)>;

impl Decoder {
    pub fn new(format: Format) -> Self {
        Self { format, pending: Vec::new(), has_begun: false, has_ended: false }
    }

    /// Nothing follows [`Item::End`]: the summary after it has lines that look like samples.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Item> {
        self.pending.extend_from_slice(bytes);
        let (mut items, mut used) = (Vec::new(), 0);
        while !self.has_ended {
            let rest = &self.pending[used..];
            let step = match self.format {
                Format::Ascii => line(rest),
                Format::Binary if self.has_begun => frame(rest),
                Format::Binary => end_of_reply(rest).unwrap_or_else(|| frame(rest)),
            };
            let Some((length, item)) = step else { break };
            used += length;
            self.has_begun |= matches!(item, Some(Item::Sample(_)));
            self.has_ended = item == Some(Item::End);
            items.extend(item);
        }
        self.pending.drain(..if self.has_ended { self.pending.len() } else { used });
        items
    }
}

/// A line without the NULs and prompts that can come before it.
pub fn bare(line: &str) -> &str {
    let mut line = line.trim_start_matches(['\0', '\r', ' ']);
    while let Some(rest) = PROMPTS.iter().find_map(|prompt| line.strip_prefix(prompt.trim_end())) {
        line = rest.trim_start_matches(['\0', ' ']);
    }
    line.trim_end()
}

/// Four digits and a power of ten, such as `6409-07`.
pub fn number(text: &str) -> Option<f64> {
    let (digits, power) = text.split_at_checked(4)?;
    let is_number = digits.bytes().all(|byte| byte.is_ascii_digit()) && power.starts_with(['+', '-']);
    let power: i32 = power.parse().ok().filter(|_| is_number && power.len() <= 3)?;
    Some(digits.parse::<f64>().ok()? * 10f64.powi(power))
}

fn line(bytes: &[u8]) -> Step {
    let Some(end) = memchr::memchr(b'\n', &bytes[..bytes.len().min(LONGEST_TEXT)]) else { return too_long(bytes) };
    let text = String::from_utf8_lossy(&bytes[..end]);
    let item = match bare(&text) {
        "" => None,
        "end" => Some(Item::End),
        text if text.starts_with(|c: char| c.is_ascii_alphabetic()) => message(text),
        text => Some(number(text).map_or(Item::Garbled, sample)),
    };
    Some((end + 1, item))
}

fn too_long(bytes: &[u8]) -> Step {
    (bytes.len() >= LONGEST_TEXT).then_some((LONGEST_TEXT, Some(Item::Garbled)))
}

/// Neither meter can supply an ampere.
fn sample(amps: f64) -> Item {
    if amps < 1.0 { Item::Sample(amps) } else { Item::Garbled }
}

fn message(text: &str) -> Option<Item> {
    match text.to_ascii_lowercase() {
        lower if lower.starts_with("err") || lower.contains("overflow") => Some(Item::Error(text.to_owned())),
        lower if lower.starts_with("warning") || lower.contains("calib") => Some(Item::Calibration),
        lower if lower.starts_with("recid") => Some(Item::Jump),
        lower => (lower == "pwr off").then_some(Item::SupplyOff),
    }
}

/// An empty line and a prompt can follow `ack start`, and would pass for samples.
fn end_of_reply(bytes: &[u8]) -> Option<Step> {
    let mut texts = PROMPTS.into_iter().chain(["\r\n"]).map(str::as_bytes);
    let text = texts.find(|text| bytes.starts_with(text) || text.starts_with(bytes))?;
    Some((bytes.len() >= text.len()).then_some((text.len(), None)))
}

fn frame(bytes: &[u8]) -> Step {
    let &[first, second] = bytes.first_chunk()?;
    if first < FRAME_START {
        let digits = u16::from_be_bytes([first & 0x0F, second]);
        return Some((2, Some(sample(f64::from(digits) / 16f64.powi((first >> 4).into())))));
    }
    let length = match (first, second) {
        (FRAME_START, 0xF1 | 0xF2) => return text_frame(bytes),
        (FRAME_START, 0xF3) => 9,
        // Sources give it either length.
        (FRAME_START, 0xF5) if bytes.get(2..4)? != FRAME_END => 8,
        (FRAME_START, 0xF4..=0xF6 | 0xFA | 0xFB) => 4,
        (FRAME_START, 0xF7 | 0xF8) => 6,
        (FRAME_START, 0xF9) => 5,
        _ => return Some((1, Some(Item::Garbled))),
    };
    let Some(body) = bytes.get(..length)?.strip_suffix(&FRAME_END) else { return Some((1, Some(Item::Garbled))) };
    let item = match body[1..] {
        [0xF3, a, b, c, d, _] => Some(Item::Stamp([a, b, c, d])),
        [0xF4] => Some(Item::End),
        [0xF5, ..] => Some(Item::Error("overcurrent".into())),
        [0xF6] | [0xF9, 0] => Some(Item::SupplyOff),
        _ => None,
    };
    Some((length, item))
}

fn text_frame(bytes: &[u8]) -> Step {
    let within = &bytes[..bytes.len().min(LONGEST_TEXT)];
    let Some(end) = memchr::memmem::find(within, &FRAME_END) else { return too_long(bytes) };
    let text = String::from_utf8_lossy(&bytes[2..end]);
    let item = if bytes[1] == 0xF1 { Some(Item::Error(text.trim().to_owned())) } else { message(text.trim()) };
    Some((end + FRAME_END.len(), item))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With samples to a tenth of a microampere.
    fn decoded(format: Format, bytes: &[u8]) -> String {
        let shown = |item: &Item| match item {
            Item::Sample(amps) => format!("{:.1}", amps * 1e6),
            other => format!("{other:?}"),
        };
        Decoder::new(format).push(bytes).iter().map(shown).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn text_has_the_manual_s_samples_and_none_from_the_summary() {
        let stream =
            b"\r\nTimeStamp: 000s 000ms, buff 00%\r\n\x006409-07\r\nstlp > stlp > 1958-9\r\nend\r\n6409-07\r\n";
        assert_eq!(decoded(Format::Ascii, stream), "640.9 2.0 End");
        let troubled = b"RecID 7\nwarning: x\npwr off\npwr on\nerror: full\n640-07\n6409-076409-07\n6409+07\n";
        assert_eq!(
            decoded(Format::Ascii, troubled),
            r#"Jump Calibration SupplyOff Error("error: full") Garbled Garbled Garbled"#
        );
    }

    #[test]
    fn binary_frames_are_read_by_their_length() {
        let stream = b"\r\nstlp > \x52\xA0\xF0\xF3\0\0\xFF\xFF\0\xFF\xFF\x31\x45\xF0\xF7\x0C\xFF\xFF\xFF\xF0\xF4\xFF\xFF\x52\xA0";
        assert_eq!(decoded(Format::Binary, stream), "640.9 Stamp([0, 0, 255, 255]) 79345.7 End");
        let troubled = b"\xF0\xF5\xFF\xFF\xF0\xF5\0\0\0\0\xFF\xFF\xF0\xF9\x01\xFF\xFF\xF0\xF9\0\xFF\xFF\xF0\xF1full\r\n\xFF\xFF\x01\x45";
        let expected = r#"Error("overcurrent") Error("overcurrent") SupplyOff Error("full") Garbled"#;
        assert_eq!(decoded(Format::Binary, troubled), expected);
    }
}
