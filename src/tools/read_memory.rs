use serde_json::{Map, Value, json};

use super::arguments::invalid;
use super::params::{ACCESS_PORT, DUMP_PATH, INTERFACE, PROBE, READ_EFFECTS_OK, SVD, SYMBOL};
use super::{Call, Effect, Kind, Param, Tool, register_report, report};
use crate::base::{ErrorKind, Failure, Span, hex, spaced_hex};
use crate::cortexm::CoreState;
use crate::effects::{self, ClearedRead, LeftOut};
use crate::inspect::{READ_LIMIT, Source};
use crate::probe::Readout;
use crate::svd::{Field, Found, Named, Peripheral, Register};
use crate::variables::Variable;
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "read_memory",
    description: "Read a variable, a register, a whole peripheral or a range of memory while the program runs. Give one of \
                  symbol, register and address. A variable is verified only if the target runs that very ELF. \
                  Registers that a read would change are refused.",
    effect: Effect::ReadOnly,
    params: &[
        SYMBOL,
        Param::new("elf_path", Kind::Path, "The ELF that the target runs."),
        Param::new("register", Kind::Text, "PERIPHERAL, PERIPHERAL.REGISTER or PERIPHERAL.REGISTER.FIELD."),
        Param::new("address", Kind::Address, "Such as \"0x20000000\"."),
        Param::new("length_bytes", Kind::Integer { least: 1, most: READ_LIMIT }, "With address. Default 32."),
        SVD,
        READ_EFFECTS_OK,
        DUMP_PATH,
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

/// A longer range goes to a file, and only its start is shown.
const RANGE_SHOWN: u32 = 1024;
const START_SHOWN: u32 = 64;
const VALUE_BUDGET: usize = 4 << 10;
const VALUE_FILE_BUDGET: usize = 16 << 20;
const REGISTERS_SHOWN: usize = 64;
/// A pointer can change between the read that finds a variable and the one that takes its value.
const TRIES: usize = 3;

async fn run(call: Call) -> Result<Verdict, Failure> {
    match call.args.one_of(&["symbol", "register", "address"])? {
        "symbol" => read_variable(&call).await,
        "register" => read_named(&call).await,
        _ => read_range(&call).await,
    }
}

async fn read_range(call: &Call) -> Result<Verdict, Failure> {
    let span =
        Span::new(call.args.number("address").unwrap_or_default(), call.args.number("length_bytes").unwrap_or(32));
    if span.end() > 1 << 32 {
        return Err(invalid("length_bytes", "runs past the end of the address space"));
    }
    // A dump has no code or constants of its own.
    let program = if call.args.has("dump_path") { call.program().await? } else { None };
    let mut source = call.source(program).await?;
    let readout = source.read(&[span]).await?;
    let shown = if span.len > RANGE_SHOWN { Span::new(span.start, START_SHOWN) } else { span };
    let words = (shown.aligned(4).start..=shown.last()).step_by(4);
    let words = words.filter_map(|address| Some((hex(address), json!(hex(readout.word(address)?)))));
    call.note("words", words.collect::<Map<_, _>>());
    let bytes = readout.bytes(span).unwrap_or_default();
    if shown != span {
        call.note("cut", format!("{START_SHOWN} of {} bytes are shown", span.len));
        call.note("bytes_file", report::bulk_file(call, "memory.bin", bytes));
    } else if span != span.aligned(4) {
        call.note("bytes", hex_bytes(bytes));
    }
    report_registers_read(call, &readout, span);
    Ok(source.believes(&readout, &[span]))
}

async fn read_variable(call: &Call) -> Result<Verdict, Failure> {
    let (path, program) = call.known_symbol().await?;
    let mut source = call.source(Some(program)).await?;
    let mut tries_left = TRIES;
    loop {
        let variable = source.variable(path).await?;
        let span = variable.span();
        report::variable(call, &variable);
        if span.len > READ_LIMIT {
            let message = format!("`{}` has {} bytes; the limit is {READ_LIMIT}", variable.path(), span.len);
            return Err(Failure::new(ErrorKind::InvalidArgument, message)
                .next("Read one member or element of it, or a part of it by address."));
        }
        let spans = [&[span], variable.depends_on()].concat();
        let (readout, identity) = match source.read_identified(&spans).await {
            Err(failure) if matches!(failure.kind, ErrorKind::ReadFailed | ErrorKind::ReadRefused) => {
                return Err(source.with_doubts(failure, variable.depends_on()).await);
            }
            outcome => outcome?,
        };
        let in_place = source.still_leads_to(path, &variable, &readout).await;
        tries_left -= 1;
        // What a read with an effect took must not be thrown away.
        if !in_place && tries_left > 0 && !effects::has_registers(span) {
            continue;
        }
        report_value(call, &variable, &readout, identity.is_verified());
        let verdict = identity.and(source.believes(&readout, &spans));
        return Ok(match in_place {
            true => verdict,
            false => verdict.and(Verdict::unverified(
                "a pointer on the way to it kept changing, so this value is from where it pointed a moment earlier",
                "Read what it points to by that variable's own name.",
            )),
        });
    }
}

fn report_value(call: &Call, variable: &Variable, readout: &Readout, is_its_elf: bool) {
    let bytes = readout.bytes(variable.span()).unwrap_or_default();
    let value = variable.decode(bytes);
    let rendered = value.render(variable.path(), VALUE_BUDGET);
    let shown = rendered.json.to_string();
    call.note(if is_its_elf { "value" } else { "decoded_with_this_elf" }, rendered.json);
    if !rendered.cut.is_empty() {
        call.note("cut", rendered.cut.join("; "));
        let whole = value.render(variable.path(), VALUE_FILE_BUDGET).json.to_string();
        if whole != shown {
            call.note("value_file", report::bulk_file(call, "value.json", whole.as_bytes()));
        }
    }
    match bytes.len() <= START_SHOWN as usize {
        true => call.note("bytes", hex_bytes(bytes)),
        false => call.note("bytes_file", report::bulk_file(call, "memory.bin", bytes)),
    }
    let state = readout.look.state();
    if matches!(state, CoreState::Halted | CoreState::LockedUp) {
        call.note("core", json!({"state": state.name()}));
    }
    let trouble = verify::crash(&readout.look);
    call.journal().note_some("core_note", trouble.map(|trouble| format!("From before the read: {}.", trouble.message)));
    report_registers_read(call, readout, variable.span());
}

async fn read_named(call: &Call) -> Result<Verdict, Failure> {
    let mut source = call.source(None).await?;
    let found = source.register(call.args.text("register").unwrap_or_default()).await?;
    let read = match &found.named {
        Named::Peripheral(peripheral) => read_peripheral(call, &mut source, &found, peripheral).await,
        Named::Register(register) => read_register(call, &mut source, &found, register, None).await,
        Named::Field(register, field) => read_register(call, &mut source, &found, register, Some(field)).await,
    };
    source.if_well_named(found.named, read?).await
}

async fn read_register(
    call: &Call,
    source: &mut Source,
    found: &Found,
    register: &Register,
    field: Option<&Field>,
) -> Result<Verdict, Failure> {
    register_report::origin(call, found, &register_report::full_name(register, field), register.address);
    let spans = source.readable(register.clone(), field.cloned()).await?.spans();
    let readout = source.read(&spans).await?;
    if let Some(value) = register.value_from(|address| readout.word(address)) {
        register_report::value(call, register, field, value);
    }
    report_no_effects(call);
    Ok(source.believes(&readout, &spans))
}

async fn read_peripheral(
    call: &Call,
    source: &mut Source,
    found: &Found,
    peripheral: &Peripheral,
) -> Result<Verdict, Failure> {
    register_report::origin(call, found, &peripheral.name, peripheral.base);
    let whole = peripheral.clone();
    let (mut reads, registers, left_out) = source
        .ask_registry(move |registry, consent| {
            let plan = registry.plan(&whole, consent)?;
            let left_out = plan.left_out.iter().map(|(name, why)| (own_name(name), json!(reason(why))));
            let registers: Vec<Register> = plan.registers.into_iter().cloned().collect();
            Ok((plan.reads, registers, left_out.collect::<Map<_, _>>()))
        })
        .await?;
    report_within_limit(call, "left_out", left_out);
    if reads.is_empty() {
        let message = format!("nothing was read: each register of {} is left out", peripheral.name);
        return Err(Failure::new(ErrorKind::ReadRefused, message).next("See left_out, and name one register."));
    }
    let mut spans: Vec<Span> = reads.iter().map(ClearedRead::span).collect();
    let is_held = |span: &Span| source.readable_part(*span) == *span;
    let (held, absent): (Vec<Span>, Vec<Span>) = registers.iter().map(Register::span).partition(is_held);
    if !held.is_empty() && !absent.is_empty() {
        call.note("registers_not_in_dump", absent.len());
        (spans, reads) = (held.clone(), source.clear(&held).await?);
    }
    let readout = source.read_cleared(reads).await?;
    let value_of = |register: &Register| register.value_from(|address| readout.word(address));
    let values: Vec<_> = registers.iter().filter_map(|register| Some((register, value_of(register)?))).collect();
    let briefs = values.iter().map(|(of, value)| (own_name(&of.name), json!(register_report::in_brief(of, *value))));
    report_within_limit(call, "registers", briefs.collect());
    if values.len() > 1 && values.iter().all(|(_, value)| *value == values[0].1) {
        call.note("hint", "Every register reads the same, as those of a peripheral whose clock is off do.");
    }
    report_no_effects(call);
    Ok(source.believes(&readout, &spans))
}

fn own_name(register: &str) -> String {
    register.split_once('.').map_or(register, |(_, own)| own).to_owned()
}

fn reason(left_out: &LeftOut) -> String {
    match left_out {
        LeftOut::Effect(effect) => format!("reading {} {}", effect.register, effect.effect),
        LeftOut::WriteOnly => "write-only".into(),
        LeftOut::Disputed => "the SVD files that fit this chip disagree on it".into(),
    }
}

fn report_within_limit(call: &Call, field: &str, entries: Map<String, Value>) {
    if entries.len() > REGISTERS_SHOWN {
        let whole = Value::from(entries.clone()).to_string();
        call.note(&format!("{field}_not_shown"), entries.len() - REGISTERS_SHOWN);
        call.note(&format!("{field}_file"), report::bulk_file(call, "registers.json", whole.as_bytes()));
    }
    if !entries.is_empty() {
        call.note(field, entries.into_iter().take(REGISTERS_SHOWN).collect::<Map<_, _>>());
    }
}

fn report_registers_read(call: &Call, readout: &Readout, span: Span) {
    if effects::has_registers(span) && !call.args.has("dump_path") {
        let (shown, rest) = readout.registers.split_at(readout.registers.len().min(REGISTERS_SHOWN));
        call.note("registers_read", shown);
        call.journal().note_some("registers_read_not_shown", Some(rest.len()).filter(|&count| count > 0));
        report_no_effects(call);
    }
}

fn report_no_effects(call: &Call) {
    if !call.args.has("dump_path") && !call.journal().entries().fields.contains_key("read_effects") {
        call.note("read_effects_note", "None is known, which does not prove that there is none.");
    }
}

fn hex_bytes(bytes: &[u8]) -> String {
    spaced_hex(bytes).to_ascii_uppercase()
}
