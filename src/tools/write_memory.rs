use serde_json::Value;

use super::arguments::invalid;
use super::params::{ACCESS_PORT, INTERFACE, PROBE, READ_EFFECTS_OK, SVD, SYMBOL};
use super::{Call, Effect, Kind, Param, Tool, register_report, report};
use crate::base::{Failure, Span, hex, parse_address, word_of};
use crate::inspect::{Inspector, Write, register_patch};
use crate::svd::Named;
use crate::variables::Patch;
use crate::verify::Verdict;

pub const TOOL: Tool = Tool {
    name: "write_memory",
    description: "Set a variable in RAM, a register or its field, or a word, while the program runs. Give one of symbol, \
                  register and address. Verified only by read-back. Never flash, option bytes or debug registers.",
    effect: Effect::Destructive,
    params: &[
        Param::new("value", Kind::Literal, "A number, true or false, an enum's name, or text for a char array.")
            .required(),
        SYMBOL,
        Param::new("elf_path", Kind::Path, "The ELF that the target runs."),
        Param::new("register", Kind::Text, "PERIPHERAL.REGISTER or PERIPHERAL.REGISTER.FIELD."),
        Param::new("address", Kind::Address, "Of a 32-bit word, such as \"0x20000000\"."),
        SVD,
        READ_EFFECTS_OK,
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

const VALUE_BUDGET: usize = 2 << 10;

async fn run(call: Call) -> Result<Verdict, Failure> {
    let value = call.args.text("value").unwrap_or_default();
    match call.args.one_of(&["symbol", "register", "address"])? {
        "symbol" => write_variable(&call, value).await,
        "register" => write_register(&call, value).await,
        _ => write_word(&call, value).await,
    }
}

async fn write_variable(call: &Call, value: &str) -> Result<Verdict, Failure> {
    let (path, mut inspector) = call.symbol().await?;
    let variable = inspector.variable(path).await?;
    report::variable(call, &variable);
    let write = Write { name: variable.path(), patch: variable.encode(value)?, variable: Some((path, &variable)) };
    let show = |bytes: &[u8]| variable.decode(bytes).render(variable.path(), VALUE_BUDGET).json;
    carry_out(call, &mut inspector, write, variable.span(), show).await
}

async fn write_register(call: &Call, value: &str) -> Result<Verdict, Failure> {
    let mut inspector = call.inspector(None).await?;
    let found = inspector.register(call.args.text("register").unwrap_or_default()).await?;
    let (register, field) = match &found.named {
        Named::Peripheral(_) => return Err(invalid("register", "names a whole peripheral, not one of its registers")),
        Named::Register(register) => (register, None),
        Named::Field(register, field) => (register, Some(field)),
    };
    let name = register_report::full_name(register, field);
    register_report::origin(call, &found, &name, register.address);
    inspector.require_well_named(found.named.clone()).await?;
    let write = Write { name: &name, patch: register_patch(register, field, value)?, variable: None };
    let show = |bytes: &[u8]| match field {
        Some(field) => field.decode(word_of(bytes)).value.into(),
        None => hex(word_of(bytes)).into(),
    };
    carry_out(call, &mut inspector, write, register.span(), show).await
}

async fn write_word(call: &Call, value: &str) -> Result<Verdict, Failure> {
    let address = call.args.number("address").filter(|address| address % 4 == 0);
    let span = Span::word(address.ok_or_else(|| invalid("address", "must be a multiple of 4"))?);
    let value = parse_address(value).or_else(|| value.parse().ok().filter(|&n: &i32| n < 0).map(i32::cast_unsigned));
    let value = value.ok_or_else(|| invalid("value", "must be a 32-bit number, in decimal or 0x hex"))?;
    let name = hex(span.start);
    call.note("address", name.as_str());
    let patch = Patch { span, bytes: value.to_le_bytes().into(), mask: vec![0xFF; 4] };
    let write = Write { name: &name, patch, variable: None };
    carry_out(call, &mut call.inspector(None).await?, write, span, |bytes| hex(word_of(bytes)).into()).await
}

/// Writes, and reports the bytes of `shown` before and after.
async fn carry_out(
    call: &Call,
    inspector: &mut Inspector,
    write: Write<'_>,
    shown: Span,
    show: impl Fn(&[u8]) -> Value,
) -> Result<Verdict, Failure> {
    let (stored, verdict) = inspector.write(write).await?;
    let offset = shown.start.saturating_sub(stored.span.start) as usize;
    for (field, bytes) in [("before", &stored.before), ("after", &stored.after)] {
        call.note(field, bytes.as_ref().and_then(|bytes| bytes.get(offset..offset + shown.len as usize)).map(&show));
    }
    Ok(verdict)
}
