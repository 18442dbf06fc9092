use std::cmp::Reverse;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::prelude::*;
use super::shared::{RunningElf, SourceArgs, SourceReport};
use crate::base::{Pattern, Span, hex};
use crate::effects;
use crate::ops::inspect::{Naming, Program, Source, in_background};
use crate::program::code::Function;
use crate::program::usage::Marks;
use crate::program::variables::{DebugInfo, Listed, Resolution};

pub const TOOL: Tool = Tool {
    name: "list_symbols",
    description: "Find globals, with values, and functions. With no filter: the largest, and flash, RAM, heap and stack use.",
    effect: Effect::ReadOnly,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Text or regex in the name.
        pattern: Option<Pattern>,
        /// Such as main.c.
        defined_in: Option<String>,
        /// false needs no board.
        values: Option<bool>,
        /// Default: the last one.
        elf_path: RunningElf,
        source: SourceArgs,
    }
}

report! {
    struct Report {
        /// Each variable's address, size, type and place in the source, and the value of one of up to 64 bytes.
        variables: Map<String, Value>,
        /// How many more fit the filter.
        variables_not_shown: usize,
        /// Each function's address, size and place in the source.
        functions: Map<String, Value>,
        /// How many more fit the filter.
        functions_not_shown: usize,
        /// What the image takes of flash.
        flash_bytes: Option<u64>,
        /// What its sections take of RAM, with any room that they reserve for a heap and a stack.
        ram_bytes: Option<u64>,
        /// The most that newlib's `malloc` has claimed.
        heap_high_water_bytes: Option<u32>,
        /// The most of the main stack that was used, going by the pattern that it was filled with.
        stack_high_water_bytes: Option<u32>,
        /// Why that is not known.
        stack_note: Option<&'static str>,
        source: SourceReport,
    }
}

const MATCHES_SHOWN: usize = 40;
const LARGEST_SHOWN: usize = 8;
const VALUE_LIMIT: u32 = 64;
const VALUE_BUDGET: usize = 200;
/// No two RAMs with a hole between them lie this close.
const READ_GAP: u32 = 64;
/// Memory above this may be external, and not yet set up.
const INTERNAL_END: u64 = 0x4000_0000;

#[derive(Clone)]
struct Filter {
    pattern: Option<Pattern>,
    file: Option<String>,
}

impl Filter {
    fn is_none(&self) -> bool {
        self.pattern.is_none() && self.file.is_none()
    }

    fn takes_name(&self, name: &str) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.find(name).is_some())
    }

    fn takes_file<'a>(&self, mut paths: impl Iterator<Item = &'a String>) -> bool {
        let Some(file) = self.file.as_ref().map(|file| file.replace('\\', "/")) else { return true };
        paths.any(|path| path.strip_suffix(&file).is_some_and(|folder| folder.is_empty() || folder.ends_with('/')))
    }

    /// Keeps those to show, and returns how many more were asked for.
    fn cut<T>(&self, found: &mut Vec<T>, key: impl Fn(&T) -> (u32, String)) -> usize {
        let (is_by_size, all) = (self.is_none(), found.len());
        found.sort_by_cached_key(|it| {
            let (size, name) = key(it);
            (Reverse(if is_by_size { size } else { 0 }), name)
        });
        found.truncate(if is_by_size { LARGEST_SHOWN } else { MATCHES_SHOWN });
        if is_by_size { 0 } else { all - found.len() }
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let program = args.elf_path.needed(session).await?;
    let filter = Filter { pattern: args.pattern.clone(), file: args.defined_in.clone() };
    let own = program.clone();
    let (variables, marks);
    (*report, variables, marks) = in_background(move || list(&own, &filter)).await?;
    if args.values == Some(false) {
        return Ok(verify::listed_from(&program.image));
    }
    let mut source = args.source.open(session, Some(Arc::clone(&program)), Naming::USUAL, &mut report.source).await?;
    read_values(&mut source, &variables, marks, report).await
}

fn list(program: &Program, filter: &Filter) -> Result<(Report, Vec<Listed>, Option<Marks>), Failure> {
    let (names, mut report) = (program.parse_names()?, Report::default());
    let mut variables = names.listed(|name| filter.takes_name(name));
    variables.retain(|variable| filter.takes_file(variable.files.iter()));
    report.variables_not_shown = filter.cut(&mut variables, |it| (it.span.len, it.name.clone()));
    report.variables = variables.iter().map(|it| (it.name.clone(), variable_row(names, it))).collect();

    let all =
        program.functions().map(|functions| functions.distinct(|name| filter.takes_name(name))).unwrap_or_default();
    let place = |function: &Function| names.line_at(function.span.start);
    let is_in_file =
        |it: &&Function| filter.file.is_none() || filter.takes_file(place(it).iter().map(|(file, _)| file));
    let mut functions: Vec<&Function> = all.into_iter().filter(is_in_file).collect();
    report.functions_not_shown = filter.cut(&mut functions, |it| (it.span.len, it.name()));
    for function in functions {
        let (mut name, mut row) = (function.name(), row(function.span));
        row.extend(place(function).map(|(file, line)| ("declared_in".into(), json!(brief(&format!("{file}:{line}"))))));
        if report.functions.contains_key(&name) {
            name = format!("{name}@{}", hex(function.span.start));
        }
        report.functions.insert(name, row.into());
    }

    if report.variables.is_empty() && report.functions.is_empty() {
        return Err(match filter.is_none() {
            true => {
                Failure::new(ErrorKind::Stripped, "the ELF has no symbols").next("Give the ELF as the linker made it.")
            }
            false => Failure::new(ErrorKind::UnknownSymbol, "no variable or function of the ELF fits")
                .next("Give a shorter `pattern`, or leave out `defined_in`, which needs a build with -g."),
        });
    }
    if filter.is_none() {
        (report.flash_bytes, report.ram_bytes) = (Some(program.image.flash_len()), Some(program.image.ram_len()));
    }
    Ok((report, variables, filter.is_none().then(|| Marks::of(&program.image, names))))
}

fn row(span: Span) -> Map<String, Value> {
    Map::from_iter([("address".into(), hex(span.start).into()), ("size_bytes".into(), span.len.into())])
}

fn variable_row(names: &DebugInfo, listed: &Listed) -> Value {
    let mut row = row(listed.span);
    if let Ok(Resolution::Located(variable)) = names.resolve(&listed.name) {
        row.insert("type".into(), variable.type_name().into());
        row.extend(variable.declared_in().map(|place| ("declared_in".into(), brief(place).into())));
    }
    row.into()
}

/// Without its folders.
fn brief(place: &str) -> &str {
    place.rsplit('/').next().unwrap_or(place)
}

async fn read_values(
    source: &mut Source,
    listed: &[Listed],
    marks: Option<Marks>,
    report: &mut Report,
) -> Result<Verdict, Failure> {
    let mut variables = Vec::new();
    for it in listed.iter().filter(|it| it.span.len <= VALUE_LIMIT) {
        // One with no type has no value to show.
        variables.extend(source.variable(&it.name).await.ok().map(|variable| (&it.name, variable)));
    }
    let is_there = |span: &Span| {
        span.end() <= INTERNAL_END && !effects::has_registers(*span) && source.readable_part(*span) == *span
    };
    variables.retain(|(_, variable)| is_there(&variable.span()));
    let spans = variables.iter().map(|(_, it)| it.span()).chain(marks.iter().flat_map(Marks::spans).filter(is_there));
    let spans = Span::merge(spans, if source.is_dump() { 0 } else { READ_GAP });

    let (readout, identity) = source.read_identified(&spans).await?;
    if !identity.is_verified() {
        return Ok(identity);
    }
    for (name, variable) in variables {
        if let (Some(bytes), Some(Value::Object(row))) =
            (readout.bytes(variable.span()), report.variables.get_mut(name))
        {
            row.insert("value".into(), variable.decode(bytes).render(name, VALUE_BUDGET).json);
        }
    }
    if let Some(marks) = marks {
        let heap = marks.heap_bytes(|address| readout.word(address));
        let stack = marks.stack.and_then(|span| marks.stack_bytes(readout.bytes(span)?, heap));
        (report.heap_high_water_bytes, report.stack_high_water_bytes) = (heap, stack);
        report.stack_note = stack.is_none().then_some(
            "The main stack's high-water mark shows only if start-up code fills the stack with a pattern such as 0xA5.",
        );
    }
    Ok(if spans.is_empty() { identity } else { identity.and(source.believes(&readout, &spans)) })
}
