//! The log file of `-startswv`: a header, the firmware's text, and a footer after a proper exit.

/// On stdout once the trace is set up. Whatever follows it may be the firmware's.
pub const RECEPTION_STARTED: &str = "Reception Started";
pub const EXIT_KEY: &[u8] = b"E\n";

const START_MARK: &[u8] = b">>>>>> Reception Started <<<<<<";
const END_MARK: &[u8] = b"\t>>>>>> Reception Ended <<<<<<";
/// More than the header or the footer takes.
const FRAME_LIMIT: usize = 1024;

/// Takes the payload out of a log as it grows. Only the very end of the file can be the footer.
#[derive(Debug, Default)]
pub struct SwvLog {
    pending: Vec<u8>,
    /// The programmer's own line end, known from the header.
    newline: Option<&'static [u8]>,
}

impl SwvLog {
    pub fn has_started(&self) -> bool {
        self.newline.is_some()
    }

    /// The payload that the log's next `bytes` make certain.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.pending.extend_from_slice(bytes);
        if !self.has_started() && !self.skip_header() {
            self.pending.drain(..self.pending.len().saturating_sub(FRAME_LIMIT));
            return Vec::new();
        }
        let certain = self.footer_start().unwrap_or(self.pending.len());
        self.pending.drain(..certain).collect()
    }

    /// The last of the payload, and whether the log was closed by its footer.
    pub fn finish(self) -> (Vec<u8>, bool) {
        let ended = self.has_started() && memchr::memmem::find(&self.pending, END_MARK).is_some();
        (if ended || !self.has_started() { Vec::new() } else { self.pending }, ended)
    }

    fn skip_header(&mut self) -> bool {
        let Some(mark) = memchr::memmem::find(&self.pending, START_MARK) else { return false };
        let after = mark + START_MARK.len();
        let follows = |newline: &&[u8]| self.pending[after..].starts_with(&newline.repeat(2));
        self.newline = [&b"\n"[..], b"\r\n"].into_iter().find(follows);
        self.newline.map(|newline| self.pending.drain(..after + 2 * newline.len())).is_some()
    }

    /// Where the pending bytes end in what may be the footer, or the beginning of it.
    fn footer_start(&self) -> Option<usize> {
        let (before, tail) = self.pending.split_at(memchr::memrchr(b'\t', &self.pending)?);
        let is_rule = |rest: &[u8]| rest.len() < FRAME_LIMIT && rest.iter().all(|byte| b"*\r\n".contains(byte));
        let fits = END_MARK.starts_with(tail) || tail.strip_prefix(END_MARK).is_some_and(is_rule);
        // The line end before it may have been handed out already.
        let start = before.strip_suffix(self.newline?).or(before.is_empty().then_some(before))?;
        fits.then_some(start.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "***\n\tDevice Name: x\n***\n\t>>>>>> Reception Started <<<<<<\n\n";
    const FOOTER: &str = "\n\t>>>>>> Reception Ended <<<<<<\n***\n\n";

    /// Feeds `live` in pieces of `step` bytes, and `last` at once.
    fn read(live: &str, step: usize, last: &str) -> (String, bool) {
        let mut log = SwvLog::default();
        let mut payload: Vec<u8> = live.as_bytes().chunks(step).flat_map(|piece| log.feed(piece)).collect();
        payload.extend(log.feed(last.as_bytes()));
        let (rest, ended) = log.finish();
        (String::from_utf8([payload, rest].concat()).unwrap(), ended)
    }

    #[test]
    fn text_that_imitates_the_log_is_payload_however_it_arrives() {
        for payload in ["", "\n", "a\r", "\t", "µ\n\t>>>", FOOTER, HEADER, &format!("a{FOOTER}b{FOOTER}")] {
            for step in [1, 2, 7, 1000] {
                assert_eq!(read(&format!("{HEADER}{payload}"), step, FOOTER), (payload.to_owned(), true));
            }
            assert_eq!(read("", 1, &format!("{HEADER}{payload}{FOOTER}")), (payload.to_owned(), true));
        }
    }

    #[test]
    fn a_log_that_was_cut_off_keeps_its_text_and_is_not_ended() {
        assert_eq!(read(HEADER, 5, "tick\n\t>"), ("tick\n\t>".to_owned(), false));
        assert_eq!(read(&HEADER[..30], 5, ""), (String::new(), false));
    }

    #[test]
    fn the_frame_may_have_windows_line_ends() {
        let log = format!("{HEADER}tick\n{FOOTER}").replace('\n', "\r\n");
        assert_eq!(read("", 1, &log), ("tick\r\n".to_owned(), true));
    }
}
