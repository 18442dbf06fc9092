//! The programmer's text on Linux and on Windows.

use crate::standin::print_bytes;

const RULE: &str = "      -------------------------------------------------------------------";
pub const VERSION: &str = "2.23.0";

#[derive(Clone, Copy)]
pub struct Output {
    pub quiet: bool,
    pub windows: bool,
}

impl Output {
    /// Prints the text and a line end.
    pub fn line(self, text: impl AsRef<str>) {
        let text = format!("{}\n", text.as_ref());
        print_bytes(if self.windows { text.replace('\n', "\r\n") } else { text }.as_bytes());
    }

    pub fn title(self) {
        let indent = " ".repeat(if self.windows { 23 } else { 24 });
        let name = format!("{indent}STM32CubeProgrammer v{VERSION}{:18}", "");
        if self.quiet || self.windows {
            return self.line(format!("{RULE}\n{name}\n{RULE}\n"));
        }
        // The colour codes go into a pipe too.
        let (on, off) = ("\x1b[36m\x1b[01m", "\x1b[39;49m\x1b[0m");
        self.line(format!("{on}{RULE}\n{off}{on}{name}\n{off}{on}{RULE}\n"));
        print_bytes(off.as_bytes());
    }

    /// Quiet mode leaves the bar's line empty. The Windows bar is code page 437, not UTF-8.
    pub fn progress_bar(self) {
        if self.quiet {
            self.line("");
        } else if self.windows {
            print_bytes(&[&[0xB1; 50][..], b"  0%\r", &[0xDB; 50], b" 100%\r\n"].concat());
        } else {
            self.line(format!("[{}] 100% ", "=".repeat(50)));
        }
    }
}

/// `00:00:01.448`
pub fn elapsed(since: std::time::Instant) -> String {
    let ms = since.elapsed().as_millis();
    format!("{:02}:{:02}:{:02}.{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000)
}
