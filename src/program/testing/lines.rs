//! Whole lines from text that comes in any pieces, with any line ending.

/// Of a longer line, the two ends are kept: a result may follow a test's own text.
const HALF_LINE: usize = 8 << 10;

#[derive(Default)]
pub struct Lines {
    pub partial: String,
    ended_by_return: bool,
}

impl Lines {
    pub fn push(&mut self, mut text: &str, mut on_line: impl FnMut(&str)) {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
            self.extend(&text[..end]);
            let is_return = text.as_bytes()[end] == b'\r';
            text = &text[end + 1..];
            if !self.partial.is_empty() || !is_return && !self.ended_by_return {
                on_line(&self.partial);
                self.partial.clear();
                self.ended_by_return = is_return;
            } else if !is_return {
                self.ended_by_return = false;
            }
        }
        self.extend(text);
    }

    fn extend(&mut self, text: &str) {
        self.partial.push_str(text);
        if self.partial.len() > 2 * HALF_LINE {
            let middle = [HALF_LINE, self.partial.len() - HALF_LINE].map(|at| self.partial.floor_char_boundary(at));
            self.partial.replace_range(middle[0]..middle[1], " ");
        }
    }
}
