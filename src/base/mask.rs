//! Hiding what names a person or a probe in text that is meant to be published.

use super::{ProbeSerial, files, pattern};

/// The length of nearly every probe's serial. A run of hex digits this long is masked wherever it stands.
const USUAL_SERIAL_LEN: usize = 24;

/// Gives each serial a number of the same length, so that masked output still parses, and two probes stay two.
#[derive(Debug, Default)]
pub struct Mask {
    serials: Vec<ProbeSerial>,
}

impl Mask {
    /// Learns the serials that `text` labels as such, whatever their length.
    fn learn(&mut self, text: &str) {
        let labelled = pattern!(r"(?i)(?:\bS/?N *[:=] *|(?:^| )-i |probe )([0-9A-F]{8,32})\b");
        for serial in labelled.captures_iter(text).filter_map(|found| ProbeSerial::parse(&found[1])) {
            self.number_of(serial);
        }
    }

    pub fn apply(&mut self, text: &str) -> String {
        self.learn(text);
        let home = files::home().map(|home| home.to_string_lossy().into_owned()).filter(|home| home.len() > 1);
        let text = home.map_or_else(|| text.to_owned(), |home| text.replace(&home, "~"));
        let text = pattern!(r#"(?:/home|(?:\b[A-Za-z]:)?[/\\]Users)[/\\][^/\\\s"']+"#).replace_all(&text, "~");
        let hide = |found: &regex::Captures<'_>| {
            let (digits, len) = (&found[0], found[0].len());
            match ProbeSerial::parse(digits).filter(|serial| len == USUAL_SERIAL_LEN || self.serials.contains(serial)) {
                Some(serial) => format!("{:0len$}", self.number_of(serial)),
                None => digits.to_owned(),
            }
        };
        pattern!(r"[0-9A-Fa-f]{8,}").replace_all(&text, hide).into_owned()
    }

    fn number_of(&mut self, serial: ProbeSerial) -> usize {
        let known = self.serials.iter().position(|other| *other == serial);
        1 + known.unwrap_or_else(|| {
            self.serials.push(serial);
            self.serials.len() - 1
        })
    }
}
