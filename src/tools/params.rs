//! A tool's parameters. One description gives the schema, the checks and the command-line form.

use serde_json::{Map, Value, json};

pub const LONGEST_WAIT: f64 = 60.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Serial,
    /// One of these words, in any case.
    Choice(&'static [&'static str]),
    /// A file to read or write. Only this kind is held to `STLINK_MCP_ROOTS`.
    Path,
    Address,
    Integer {
        least: u32,
        most: u32,
    },
    /// Above zero, unless `zero_ok`.
    Seconds {
        zero_ok: bool,
    },
    /// A place in a stream.
    Cursor,
    Flag,
    Pattern,
    Text,
    /// From one to `most` strings.
    List {
        most: usize,
    },
    /// Text, for which a JSON number or boolean may stand.
    Literal,
}

#[derive(Debug, Clone, Copy)]
pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    /// Includes the default, if there is one.
    pub about: &'static str,
}

pub const SECONDS: Kind = Kind::Seconds { zero_ok: false };

pub const PROBE: Param = Param::new("probe_serial", Kind::Serial, "From list_probes.");
pub const INTERFACE: Param = Param::new("interface", Kind::Choice(&["swd", "jtag"]), "Default swd.");
pub const ACCESS_PORT: Param = Param::new("access_port", Kind::Integer { least: 0, most: 255 }, "For a second core.");
pub const ALLOW_RESET: Param = Param::new("allow_reset", Kind::Flag, "Reset a program that keeps the debugger out.");
pub const LIVE: Param = Param::new("live", Kind::Flag, "Far faster; halts once, and a lockup gets reset.");
pub const EXPECT: Param = Param::new("expect", Kind::Pattern, "Text or regex to wait for.");
pub const FAIL_ON: Param = Param::new("fail_on", Kind::Pattern, "Text or regex that fails the call.");
pub const CONSOLE_SECONDS: Param =
    Param::new("console_seconds", SECONDS, "How long to watch after the start. Default 3.");
pub const SETTLE: Param = Param::new(
    "settle_seconds",
    Kind::Seconds { zero_ok: true },
    "Least time from the match to the last look. Default 0.1.",
);
pub const IMAGE_PATH: Param =
    Param::new("image_path", Kind::Path, "Absolute path of an ELF, Intel HEX or .bin file.").required();
pub const IMAGE_ADDRESS: Param = Param::new("address", Kind::Address, "Where a .bin goes, such as \"0x08000000\".");
pub const SYMBOL: Param =
    Param::new("symbol", Kind::Text, "A variable or a path, such as g.pos[2].x, p->id or file.c::n. Needs elf_path.");
pub const SVD: Param = Param::new("svd", Kind::Text, "ST's SVD file, such as STM32F407. Default: the chip's.");
pub const DUMP_PATH: Param = Param::new("dump_path", Kind::Path, "Read this file from save_dump, not a board.");
pub const READ_EFFECTS_OK: Param =
    Param::new("read_effects_ok", Kind::Flag, "Read even a register that a read changes, such as a UART's data.");

impl Param {
    pub const fn new(name: &'static str, kind: Kind, about: &'static str) -> Self {
        Self { name, kind, required: false, about }
    }

    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// What `key=text` on a command line means. Text that fits no type is left for the checks.
    pub fn value_of(&self, text: &str) -> Value {
        let typed = match self.kind {
            Kind::Integer { .. } => crate::base::parse_address(text).map(Value::from),
            Kind::Seconds { .. } => text.parse::<f64>().ok().filter(|seconds| seconds.is_finite()).map(Value::from),
            Kind::Cursor => text.parse::<u64>().ok().map(Value::from),
            Kind::Flag => text.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
            Kind::Path => std::path::absolute(crate::base::files::expand_home(text))
                .ok()
                .map(|path| path.to_string_lossy().into()),
            Kind::List { .. } if text.trim_start().starts_with('[') => serde_json::from_str(text).ok(),
            Kind::List { .. } => Some(text.split(',').collect()),
            _ => None,
        };
        typed.unwrap_or_else(|| text.into())
    }

    fn schema(&self) -> Value {
        let mut schema = match self.kind {
            Kind::Choice(words) => json!({"type": "string", "enum": words}),
            Kind::Integer { least: 0, most } => json!({"type": "integer", "maximum": most}),
            Kind::Integer { least, most } => json!({"type": "integer", "minimum": least, "maximum": most}),
            Kind::Seconds { .. } => json!({"type": "number", "maximum": LONGEST_WAIT as u32}),
            Kind::Cursor => json!({"type": "integer"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::List { most } => {
                json!({"type": "array", "items": {"type": "string"}, "maxItems": most})
            }
            Kind::Serial | Kind::Path | Kind::Address | Kind::Pattern | Kind::Text | Kind::Literal => {
                json!({"type": "string"})
            }
        };
        schema["description"] = self.about.into();
        schema
    }
}

impl super::Tool {
    /// Flat, with no references, unions or formats: some client rejects each of those. Every agent pays for
    /// each byte, so what no caller would try, such as a negative count, is left to the checks.
    pub fn input_schema(&self) -> Map<String, Value> {
        let properties: Map<String, Value> =
            self.params.iter().map(|param| (param.name.to_owned(), param.schema())).collect();
        let required: Vec<&str> = self.params.iter().filter(|param| param.required).map(|param| param.name).collect();
        let mut schema = Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        schema
    }
}
