//! A device's answer as a terminal would show it, and its parts: echo, reply, pager and prompt.

use regex::Regex;

use crate::base::{Pattern, pattern};

/// A cursor code moves no further than this.
const WIDEST_MOVE: usize = 500;

/// A shell breaks the echo of a long command at the screen's edge, and no screen is narrower.
const SHORTEST_WRAP: usize = 16;

/// Applies carriage returns, backspaces and the codes that move along or erase a line. Other codes go.
pub fn flatten(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    // Some devices end their lines with CR alone.
    let has_line_feeds = text.contains('\n') || pattern!(r"--\s?(?i:more)").is_match(&text);
    let (mut done, mut line, mut column) = (String::new(), Vec::<char>::new(), 0_usize);
    let mut rest = &*text;
    while let Some(next) = rest.chars().next() {
        let code =
            (next == '\x1b').then(|| pattern!(r"^\x1b(?:\[([0-?]*)[ -/]*([@-~])|[78])").captures(rest)).flatten();
        rest = &rest[code.as_ref().map_or(next.len_utf8(), |code| code[0].len())..];
        if let Some(code) = code {
            let count = code.get(1).and_then(|count| count.as_str().parse::<usize>().ok());
            match code.get(2).map(|letter| letter.as_str()) {
                Some("D") => column = column.saturating_sub(count.unwrap_or(1)),
                Some("C") => column = (column + count.unwrap_or(1).min(WIDEST_MOVE)).min(line.len().max(WIDEST_MOVE)),
                Some("K" | "J") if count == Some(2) => line.clear(),
                Some("K" | "J") => line.truncate(column),
                _ => {}
            }
            continue;
        }
        match next {
            '\r' if has_line_feeds => column = 0,
            '\n' | '\r' => {
                done.extend([String::from_iter(line.drain(..)).trim_end_matches(' '), "\n"]);
                column = 0;
            }
            '\x08' => column = column.saturating_sub(1),
            '\x07' => {}
            _ => {
                line.resize(line.len().max(column + 1), ' ');
                line[column] = next;
                column += 1;
            }
        }
    }
    done + String::from_iter(line).trim_end_matches(' ')
}

fn last_line(text: &str) -> &str {
    text.rsplit('\n').next().unwrap_or_default()
}

fn pager() -> &'static Regex {
    pattern!(r"(?i)<?-{2,} ?\(?more\b[^\n-]{0,40}-{2,}>?(\(\d+%\))? *")
}

pub fn waits_at_pager(screen: &str) -> bool {
    let line = last_line(screen);
    pager().find(line).is_some_and(|found| found.end() == line.len())
}

/// Where the prompt begins, if `text` ends with one.
fn prompt_at(text: &str, stated: Option<&Pattern>) -> Option<usize> {
    let line = last_line(text);
    let usual = pattern!(r"^(>>>|[\w.@:~/-]{0,40}(\([\w./ -]+\))? ?[>#$])$");
    // The space after a prompt is not on the screen, and a pattern may or may not have it.
    let ends = |pattern: &Pattern, line: &str| pattern.find_iter(line).any(|found| line[found.end..].trim().is_empty());
    let is_prompt = match stated {
        Some(pattern) => ends(pattern, line) || ends(pattern, &format!("{line} ")),
        None => usual.is_match(line),
    };
    (is_prompt && !line.is_empty()).then(|| text.len() - line.len())
}

/// It ends with a prompt, a pager or a question.
pub fn awaits_input(screen: &str, stated_prompt: Option<&Pattern>) -> bool {
    screen.ends_with([':', '?', ']']) || waits_at_pager(screen) || prompt_at(screen, stated_prompt).is_some()
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Parts {
    pub echoed: bool,
    pub before_echo: String,
    pub reply: String,
    pub prompt: Option<String>,
}

/// `sent` is the flattened command. A line that repeats the next line of it is its echo, wherever that comes.
pub fn split(screen: &str, sent: &str, stated_prompt: Option<&Pattern>) -> Parts {
    let screen = pager().replace_all(screen, "");
    let mut awaited = sent.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
    let (mut parts, mut kept) = (Parts::default(), String::new());
    for line in screen.split_inclusive('\n') {
        let (shown, is_whole) = (line.trim(), line.ends_with('\n'));
        let Some(&command) = awaited.peek().filter(|_| !shown.is_empty()) else {
            kept += line;
            continue;
        };
        let is_lead_in = |before: &str| {
            let before = before.trim();
            before.is_empty() || before == "..." || prompt_at(before, stated_prompt).is_some()
        };
        let mut note_echo = || {
            if !std::mem::replace(&mut parts.echoed, true) {
                parts.before_echo = std::mem::take(&mut kept);
            }
        };
        // A prompt can be the first letters of a command, as `>` is.
        let has_begun = !is_whole && command.starts_with(shown) && prompt_at(shown, stated_prompt).is_none();
        if shown.strip_suffix(command).is_some_and(is_lead_in) || has_begun {
            note_echo();
            awaited.next();
        } else if let Some(rest) = command.strip_prefix(shown).filter(|_| shown.len() >= SHORTEST_WRAP) {
            note_echo();
            awaited.peek_mut().into_iter().for_each(|command| *command = rest.trim_start());
        } else if let Some(rest) = line.strip_prefix(command).filter(|_| !sent.contains('\n')) {
            // With no line ending, the reply follows on the echo's line.
            note_echo();
            awaited.next();
            kept += rest;
        } else {
            kept += line;
        }
    }
    if let Some(at) = prompt_at(&kept, stated_prompt) {
        parts.prompt = Some(kept.split_off(at));
    }
    parts.reply = kept.trim_start_matches('\n').to_owned();
    parts
}

/// Whether `reply` could be no more than `sent` coming back, in any spacing or case, with characters missing or a few
/// of them damaged.
pub fn could_be_echo(reply: &str, sent: &[u8]) -> bool {
    let mut echo = String::new();
    for sent in String::from_utf8_lossy(sent).chars() {
        // A terminal driver shows Ctrl-C as ^C.
        match u8::try_from(sent) {
            Ok(code @ 0..0x20) if !matches!(sent, '\r' | '\n' | '\t') => echo.extend(['^', char::from(code + 0x40)]),
            _ => echo.push(sent),
        }
    }
    let visible = |text: &str| -> Vec<char> {
        text.chars().filter(|c| !c.is_whitespace() && !c.is_control()).map(|c| c.to_ascii_lowercase()).collect()
    };
    let (reply, echo) = (visible(reply), visible(&echo));
    let damaged = reply.iter().zip(&echo).filter(|(shown, sent)| shown != sent).count();
    let mut rest = echo.iter();
    (reply.len() == echo.len() && 4 * damaged <= echo.len()) || reply.iter().all(|shown| rest.any(|sent| sent == shown))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_prompts_are_known_and_other_line_ends_are_not() {
        for prompt in ["uart:~$", ">>>", "nsh>", "router#", "router(config-if)#", ">", "root@board:/tmp#"] {
            let parts = split(&flatten(format!("go\r\ndone\r\n\x1b[1;32m{prompt} \x1b[m").as_bytes()), "go\n", None);
            assert_eq!((parts.echoed, &*parts.reply, parts.prompt.as_deref()), (true, "done\n", Some(prompt)));
        }
        for text in ["it costs 5$", "<html>", "nsh>\n", "####"] {
            assert_eq!(split(text, "go\n", None).prompt, None, "{text}");
        }
    }

    #[test]
    fn a_pager_goes_however_it_is_erased() {
        for erase in ["\r        \r", "\x08\x08\x08\x08\x08\x08\x08\x08", "\r\x1b[K", "\x1b[8D\x1b[J", ""] {
            let screen = flatten(format!("one\r\n--More--{erase}line two\r\n").as_bytes());
            assert_eq!(split(&screen, "", None).reply, "one\nline two\n", "{erase:?}");
        }
    }

    #[test]
    fn an_echo_is_found_behind_a_log_line_and_only_once() {
        let parts = split("tick\nuart:~$ ping\nping\n", "ping\n", None);
        assert_eq!((&*parts.before_echo, &*parts.reply), ("tick\n", "ping\n"));
        let long = "settings write a/long/name value";
        assert_eq!(split("settings write a/lo\nng/name value\nok\n", long, None).reply, "ok\n");
        assert!(could_be_echo("hllo\n", b"hello\r") && could_be_echo("^C", b"\x03") && !could_be_echo("ok", b"go\r"));
    }
}
