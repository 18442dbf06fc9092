//! One line of GDB/MI output.

use winnow::ascii::{dec_uint, oct_digit1};
use winnow::combinator::{alt, delimited, opt, preceded, repeat, separated, terminated};
use winnow::prelude::*;
use winnow::token::{any, none_of, one_of, take, take_while};

/// Deeper than anything GDB prints, and shallow enough for the stack.
const DEPTH_LIMIT: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Text(String),
    /// A tuple or a list. Names can repeat, and are empty where GDB gives none.
    Items(Vec<(String, Value)>),
}

impl Value {
    pub fn items(&self) -> &[(String, Value)] {
        match self {
            Self::Items(items) => items,
            Self::Text(_) => &[],
        }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.items().iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Self::Text(text) => Some(text),
            Self::Items(_) => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Record {
    /// The answer to the command with this token: `done`, `error`, `running` and so on.
    Result { token: Option<u32>, class: String, fields: Value },
    /// Something happened, such as `stopped`.
    Event { class: String, fields: Value },
    /// Text from GDB or the server, meant for a person.
    Stream(String),
}

impl Record {
    /// `None` for the prompt and for anything else that is not a record.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let body = || (name, repeat(0.., preceded(b',', item(0))).map(Value::Items));
        let result = (opt(dec_uint), preceded(b'^', body()));
        let event = preceded((opt(dec_uint::<_, u32, _>), one_of(b"*+=")), body());
        alt((
            result.map(|(token, (class, fields))| Self::Result { token, class, fields }),
            event.map(|(class, fields)| Self::Event { class, fields }),
            preceded(one_of(b"~@&"), quoted).map(Self::Stream),
        ))
        .parse(line.trim_ascii())
        .ok()
    }
}

fn name(input: &mut &[u8]) -> winnow::Result<String> {
    let word = take_while(1.., (b'a'..=b'z', b'A'..=b'Z', b'0'..=b'9', b'-', b'_'));
    word.map(|word| String::from_utf8_lossy(word).into_owned()).parse_next(input)
}

fn item(depth: usize) -> impl FnMut(&mut &[u8]) -> winnow::Result<(String, Value)> {
    move |input| {
        let key = opt(terminated(name, b'=')).parse_next(input)?.unwrap_or_default();
        let open = one_of(b"{[").verify(|_| depth < DEPTH_LIMIT);
        let items = delimited(open, separated(0.., item(depth + 1), b','), one_of(b"}]"));
        Ok((key, alt((quoted.map(Value::Text), items.map(Value::Items))).parse_next(input)?))
    }
}

/// A C string. Bytes outside ASCII come as octal escapes, so it is decoded only once whole.
fn quoted(input: &mut &[u8]) -> winnow::Result<String> {
    let octal = take(3usize).and_then(oct_digit1).verify(|digits: &[u8]| digits.len() == 3);
    let escape = alt((
        octal.map(|digits: &[u8]| digits.iter().fold(0u8, |byte, digit| byte << 3 | (digit - b'0'))),
        b'n'.value(b'\n'),
        b'r'.value(b'\r'),
        b't'.value(b'\t'),
        any,
    ));
    let bytes: Vec<u8> =
        delimited(b'"', repeat(0.., alt((preceded(b'\\', escape), none_of(b"\"\\")))), b'"').parse_next(input)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_names_and_octal_text_survive() {
        let line = br#"7^done,stack=[frame={func="caf\303\251"},frame={func="a\"b\n",args=[]}]"#;
        let Some(Record::Result { token: Some(7), fields, .. }) = Record::parse(line) else { panic!("not a result") };
        let names: Vec<_> = fields.get("stack").unwrap().items().iter().map(|(_, frame)| frame.text("func")).collect();
        assert_eq!(names, [Some("café"), Some("a\"b\n")]);
    }

    #[test]
    fn prompts_cut_lines_and_endless_nesting_are_not_records() {
        let deep = format!("^done,a={}", "[".repeat(100_000));
        for line in ["(gdb) ", "", "^done,value=\"12", "*stopped,frame={addr=\"0x0\"", &deep] {
            assert_eq!(Record::parse(line.as_bytes()), None);
        }
    }
}
