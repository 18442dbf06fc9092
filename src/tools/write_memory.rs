use serde_json::Value;

use super::arguments::{Address, Literal, one_of};
use super::prelude::*;
use super::shared::{BoardArgs, RegisterArgs, RunningElf, known_symbol};
use crate::base::{Span, hex, parse_address, word_of};
use crate::ops::inspect::{self, Inspector, Write, Written, register_patch};
use crate::program::variables::Patch;
use crate::reports::{Hex, RegisterOrigin, VariableOrigin};
use crate::svd::Named;

pub const TOOL: Tool = Tool {
    name: "write_memory",
    description: "Set a variable in RAM, a register or its field, or a word, while the program runs. Give one of symbol, \
                  register and address. Verified only by read-back. Never flash, option bytes or debug registers.",
    effect: Effect::Destructive,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// A number, true or false, an enum's name, or text for a char array.
        value: Literal,
        /// A variable or a path, such as g.pos[2].x, p->id or file.c::n.
        symbol: Option<String>,
        /// Default: the last one.
        elf_path: RunningElf,
        /// PERIPHERAL.REGISTER or PERIPHERAL.REGISTER.FIELD.
        register: Option<String>,
        /// Of a 32-bit word, such as "0x20000000".
        address: Option<Address>,
        registers: RegisterArgs,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        variable: VariableOrigin,
        register: RegisterOrigin,
        /// The value just before the write.
        before: Option<Value>,
        /// The value that was read back.
        after: Option<Value>,
        /// Bits beside it had to be written too.
        read_modify_write_note: Option<&'static str>,
        /// It took several writes.
        partial_value_note: Option<String>,
    }
}

const VALUE_BUDGET: usize = 2 << 10;

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    match (&args.symbol, &args.register, args.address) {
        (Some(path), None, None) => write_variable(session, args, path, report).await,
        (None, Some(name), None) => write_register(session, args, name, report).await,
        (None, None, Some(address)) => write_word(session, args, Span::word(address.0), report).await,
        _ => Err(one_of(&["symbol", "register", "address"])),
    }
}

async fn write_variable(session: &Session, args: &Args, path: &str, report: &mut Report) -> Result<Verdict, Failure> {
    let program = known_symbol(session, &args.elf_path, path).await?;
    let mut inspector = args.board.inspect(session, Some(program), args.registers.naming()).await?;
    let variable = inspector.variable(path).await?;
    report.variable = VariableOrigin::of(&variable);
    let write =
        Write { name: variable.path(), patch: variable.encode(&args.value.0)?, variable: Some((path, &variable)) };
    let show = |bytes: &[u8]| variable.decode(bytes).render(variable.path(), VALUE_BUDGET).json;
    carry_out(&mut inspector, write, variable.span(), show, report).await
}

async fn write_register(session: &Session, args: &Args, name: &str, report: &mut Report) -> Result<Verdict, Failure> {
    let mut inspector = args.board.inspect(session, None, args.registers.naming()).await?;
    let found = inspector.register(name).await?;
    let (register, field) = match &found.named {
        Named::Peripheral(_) => return Err(invalid("register", "names a whole peripheral, not one of its registers")),
        Named::Register(register) => (register, None),
        Named::Field(register, field) => (register, Some(field)),
    };
    let name = RegisterOrigin::full_name(register, field);
    report.register = RegisterOrigin::of(&found, name.clone(), register.address);
    inspector.require_well_named(found.named.clone()).await?;
    let write = Write { name: &name, patch: register_patch(register, field, &args.value.0)?, variable: None };
    let show = |bytes: &[u8]| match field {
        Some(field) => field.decode(word_of(bytes)).value.into(),
        None => hex(word_of(bytes)).into(),
    };
    carry_out(&mut inspector, write, register.span(), show, report).await
}

async fn write_word(session: &Session, args: &Args, span: Span, report: &mut Report) -> Result<Verdict, Failure> {
    if !span.start.is_multiple_of(4) {
        return Err(invalid("address", "must be a multiple of 4"));
    }
    let text = &args.value.0;
    let value = parse_address(text).or_else(|| text.parse().ok().filter(|&n: &i32| n < 0).map(i32::cast_unsigned));
    let value = value.ok_or_else(|| invalid("value", "must be a 32-bit number, in decimal or 0x hex"))?;
    report.variable.address = Some(Hex(span.start));
    let patch = Patch { span, bytes: value.to_le_bytes().into(), mask: vec![0xFF; 4] };
    let write = Write { name: &hex(span.start), patch, variable: None };
    let mut inspector = args.board.inspect(session, None, args.registers.naming()).await?;
    carry_out(&mut inspector, write, span, |bytes| hex(word_of(bytes)).into(), report).await
}

/// Writes, and reports the bytes of `shown` before and after.
async fn carry_out(
    inspector: &mut Inspector,
    write: Write<'_>,
    shown: Span,
    show: impl Fn(&[u8]) -> Value,
    report: &mut Report,
) -> Result<Verdict, Failure> {
    let Written { stored, verdict, rewrites, accesses } = inspect::write(inspector, write).await?;
    let offset = shown.start.saturating_sub(stored.span.start) as usize;
    let value = |bytes: &Option<Vec<u8>>| bytes.as_ref()?.get(offset..offset + shown.len as usize).map(&show);
    (report.before, report.after) = (value(&stored.before), value(&stored.after));
    report.read_modify_write_note = rewrites.then_some("The bits beside it were read first, and written back with it.");
    report.partial_value_note = (accesses > 1)
        .then(|| format!("It took {accesses} writes, so the program may have seen a mix of both values."));
    Ok(verdict)
}
