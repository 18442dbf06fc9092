use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::arguments::{Address, Within, one_of};
use super::prelude::*;
use super::shared::{RegisterArgs, RunningElf, SourceArgs, SourceReport, known_symbol};
use crate::base::{Span, hex, pattern, spaced_hex};
use crate::cortexm::CoreState;
use crate::effects;
use crate::ops::inspect::{self, NamedReport, Program, READ_LIMIT, REGISTERS_SHOWN};
use crate::program::variables::Variable;
use crate::reports::VariableOrigin;
use crate::reports::files::bulk_file;
use crate::session::Readout;

pub const TOOL: Tool = Tool {
    name: "read_memory",
    description: "Read a variable, a register, a whole peripheral or a range of memory while the program runs. Give one of \
                  symbol, register and address. A variable is verified only if the target runs that very ELF. \
                  Registers that a read would change are refused.",
    effect: Effect::ReadOnly,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// A variable or a path, such as g.pos[2].x, p->id or file.c::n.
        symbol: Option<String>,
        /// Default: the last one.
        elf_path: RunningElf,
        /// PERIPHERAL, PERIPHERAL.REGISTER or PERIPHERAL.REGISTER.FIELD.
        register: Option<String>,
        /// Such as "0x20000000".
        address: Option<Address>,
        /// With address. Default 32.
        length_bytes: Option<Within<1, READ_LIMIT>>,
        registers: RegisterArgs,
        source: SourceArgs,
    }
}

report! {
    struct Report {
        variable: VariableOrigin,
        /// The variable, decoded by its type, or the whole register in hex.
        value: Option<Value>,
        /// What each pointer in the variable points to, with the text of a `char *`.
        points_to: Map<String, Value>,
        /// The variable, if the target was not seen to run this ELF.
        decoded_with_this_elf: Option<Value>,
        /// A range of memory: each address with its word.
        words: Map<String, Value>,
        /// The same or the variable, byte by byte.
        bytes: String,
        /// What is too long to be shown.
        cut: Option<String>,
        /// A file with the whole value.
        value_file: Option<String>,
        /// A file with all the bytes.
        bytes_file: Option<String>,
        /// The core's state, if it is halted or locked up.
        core: Option<Value>,
        /// What was wrong with the program beforehand.
        core_note: Option<String>,
        named: NamedReport,
        /// The registers that a range covered.
        registers_read: Vec<String>,
        /// How many more it covered.
        registers_read_not_shown: usize,
        /// No effect of reading these registers is known.
        read_effects_note: Option<&'static str>,
        source: SourceReport,
    }
}

/// A longer range goes to a file, and only its start is shown.
const RANGE_SHOWN: u32 = 1024;
const START_SHOWN: u32 = 64;
const VALUE_BUDGET: usize = 4 << 10;
const VALUE_FILE_BUDGET: usize = 16 << 20;
/// A pointer can change between the read that finds a variable and the one that takes its value.
const TRIES: usize = 3;

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let verdict = match (&args.symbol, &args.register, args.address) {
        (Some(path), None, None) => match known_symbol(session, &args.elf_path, path).await {
            Ok(program) => read_variable(session, args, program, path, report).await?,
            // In C, `USART2->CR1` looks like any other variable.
            Err(no_variable) if may_be_register(path, &no_variable) => {
                read_register(session, args, path, report).await.map_err(|failure| match failure.kind {
                    ErrorKind::UnknownRegister | ErrorKind::NoSvd | ErrorKind::InvalidArgument => no_variable,
                    _ => failure,
                })?
            }
            Err(failure) => return Err(failure),
        },
        (None, Some(name), None) => read_register(session, args, name, report).await?,
        (None, None, Some(start)) => {
            read_range(session, args, Span::new(start.0, args.length_bytes.map_or(32, |length| length.0)), report)
                .await?
        }
        _ => return Err(one_of(&["symbol", "register", "address"])),
    };
    let place = report.variable.address.map(|at| at.0).or(args.address.map(|at| at.0));
    let is_of_registers = place.is_none_or(|at| effects::has_registers(Span::new(at, 1)));
    if is_of_registers && args.source.dump_path.is_none() && session.log().read_effects.is_empty() {
        report.read_effects_note = Some("None is known, which does not prove that there is none.");
    }
    Ok(verdict)
}

fn may_be_register(name: &str, no_variable: &Failure) -> bool {
    matches!(no_variable.kind, ErrorKind::UnknownSymbol | ErrorKind::InvalidArgument | ErrorKind::Stripped)
        && pattern!(r"^([A-Z][A-Z0-9_]+|SysTick|CoreDebug)\b").is_match(name)
}

async fn read_register(session: &Session, args: &Args, name: &str, report: &mut Report) -> Result<Verdict, Failure> {
    let mut source = args.source.open(session, None, args.registers.naming(), &mut report.source).await?;
    inspect::read_named(&mut source, name, &session.host.settings, &mut report.named).await
}

async fn read_range(session: &Session, args: &Args, span: Span, report: &mut Report) -> Result<Verdict, Failure> {
    if span.end() > 1 << 32 {
        return Err(invalid("length_bytes", "runs past the end of the address space"));
    }
    // A dump has no code or constants of its own.
    let program = if args.source.dump_path.is_some() { args.elf_path.if_any(session).await? } else { None };
    let mut source = args.source.open(session, program, args.registers.naming(), &mut report.source).await?;
    let readout = source.read(&[span]).await?;
    let shown = if span.len > RANGE_SHOWN { Span::new(span.start, START_SHOWN) } else { span };
    let words = (shown.aligned(4).start..=shown.last()).step_by(4);
    report.words = words.filter_map(|address| Some((hex(address), json!(hex(readout.word(address)?))))).collect();
    let bytes = readout.bytes(span).unwrap_or_default();
    if shown != span {
        report.cut = Some(format!("{START_SHOWN} of {} bytes are shown", span.len));
        report.bytes_file = bulk_file(&session.host.settings, "memory.bin", bytes);
    } else if span != span.aligned(4) {
        report.bytes = hex_bytes(bytes);
    }
    report_registers_read(&readout, report);
    Ok(source.believes(&readout, &[span]))
}

async fn read_variable(
    session: &Session,
    args: &Args,
    program: Arc<Program>,
    path: &str,
    report: &mut Report,
) -> Result<Verdict, Failure> {
    let mut source = args.source.open(session, Some(program), args.registers.naming(), &mut report.source).await?;

    let mut tries_left = TRIES;
    loop {
        let variable = source.variable(path).await?;
        let span = variable.span();
        report.variable = VariableOrigin::of(&variable);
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
        report_value(session, &variable, &readout, &identity, report);
        if identity.is_verified() {
            let value = variable.decode(readout.bytes(span).unwrap_or_default());
            report.points_to = source.pointees(variable.path(), value).await?;
        }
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

fn report_value(session: &Session, variable: &Variable, readout: &Readout, identity: &Verdict, report: &mut Report) {
    let (bytes, settings) = (readout.bytes(variable.span()).unwrap_or_default(), &session.host.settings);
    let value = variable.decode(bytes);
    let rendered = value.render(variable.path(), VALUE_BUDGET);
    if !rendered.cut.is_empty() {
        report.cut = Some(rendered.cut.join("; "));
        let whole = value.render(variable.path(), VALUE_FILE_BUDGET).json;
        if whole != rendered.json {
            report.value_file = bulk_file(settings, "value.json", whole.to_string().as_bytes());
        }
    }
    *(if identity.is_verified() { &mut report.value } else { &mut report.decoded_with_this_elf }) = Some(rendered.json);
    match bytes.len() <= START_SHOWN as usize {
        true => report.bytes = hex_bytes(bytes),
        false => report.bytes_file = bulk_file(settings, "memory.bin", bytes),
    }
    let state = readout.look.state();
    report.core = matches!(state, CoreState::Halted | CoreState::LockedUp).then(|| json!({"state": state.name()}));
    report.core_note =
        verify::crash(&readout.look).map(|trouble| format!("From before the read: {}.", trouble.message));
    report_registers_read(readout, report);
}

fn report_registers_read(readout: &Readout, report: &mut Report) {
    report.registers_read = readout.registers.iter().take(REGISTERS_SHOWN).cloned().collect();
    report.registers_read_not_shown = readout.registers.len().saturating_sub(REGISTERS_SHOWN);
}

fn hex_bytes(bytes: &[u8]) -> String {
    spaced_hex(bytes).to_ascii_uppercase()
}
