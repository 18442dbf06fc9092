//! Reading a plan. Every mistake that can be found without a board is found here, before any call.

use std::path::Path;

use serde_json::{Map, Value};

use super::check::{self, Expectation};
use super::{Board, Case, Plan, Step};
use crate::base::toml_file::{self, Item, Mistake};
use crate::base::{files, pattern};
use crate::tools::{self, Kind, Tool};

const VERSION: u32 = 1;
const DEFAULT_MODEL: &str = "f407";
/// Stands for the board's name in a path.
const BOARD_MARK: &str = "{board}";
/// These can be `verified` with nothing attached.
const NEED_NO_BOARD: [&str; 3] = ["list_probes", "release_probe", "disassemble"];

/// What a call's paths and port depend on.
struct Place<'a> {
    folder: &'a Path,
    board: &'a str,
    /// The case runs on other boards too.
    is_shared: bool,
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self, String> {
        let whole = std::path::absolute(path).map_err(|error| format!("plan {}: {error}", path.display()))?;
        toml_file::read(path, "plan", |document| plan(document, whole.parent().unwrap_or(&whole)))
    }
}

fn plan(document: Item<'_>, folder: &Path) -> Result<Plan, Mistake> {
    // First, as a later version may have keys that this one lacks.
    let version = document.entries()?.into_iter().find(|item| item.key == "version");
    if let Some(item) = version.filter(|item| item.number() != Some(VERSION)) {
        return Err(item.wrong(format!("must be {VERSION}; a later version needs a newer stlink-witness")));
    }
    let table = document.table(&["version", "board", "case"])?;
    if version.is_none() {
        return Err(document.wrong(format!("must begin with `version = {VERSION}`")));
    }

    let mut boards: Vec<Board> = Vec::new();
    let board_items = table.optional("board", filled)?.unwrap_or_default();
    for &item in &board_items {
        let board = board(item)?;
        // The name goes into file names, and some file systems ignore case.
        if boards.iter().any(|other| other.name.eq_ignore_ascii_case(&board.name)) {
            return Err(item.wrong(format!("two boards are named {}", board.name)));
        }
        boards.push(board);
    }
    if boards.is_empty() {
        boards.push(Board { name: "board".into(), serial: None, model: DEFAULT_MODEL.into(), cases: Vec::new() });
    }
    for item in table.required("case", filled)? {
        add_case(item, &mut boards, folder)?;
    }
    match boards.iter().zip(board_items).find(|(board, _)| board.cases.is_empty()) {
        Some((idle, item)) => Err(item.wrong(format!("no case runs on {}", idle.name))),
        None => Ok(Plan { boards }),
    }
}

fn filled(item: Item<'_>) -> Result<Vec<Item<'_>>, Mistake> {
    Some(item.list(Ok)?).filter(|items| !items.is_empty()).ok_or_else(|| item.wrong("must not be empty"))
}

fn board(item: Item<'_>) -> Result<Board, Mistake> {
    let table = item.table(&["name", "probe_serial", "model"])?;
    let name = |item: Item<'_>| {
        let name = Some(item.text()?).filter(|name| pattern!("^[A-Za-z0-9_-]{1,40}$").is_match(name));
        name.ok_or_else(|| item.wrong("must be 1 to 40 letters, digits, `_` or `-`"))
    };
    Ok(Board {
        name: table.required("name", name)?,
        serial: table.optional("probe_serial", Item::serial)?,
        model: table.optional("model", word)?.unwrap_or_else(|| DEFAULT_MODEL.into()),
        cases: Vec::new(),
    })
}

fn word(item: Item<'_>) -> Result<String, Mistake> {
    Ok(item.text()?.trim().to_ascii_lowercase())
}

fn add_case(item: Item<'_>, boards: &mut [Board], folder: &Path) -> Result<(), Mistake> {
    let table = item.table(&["name", "boards", "call"])?;
    let name = table.required("name", |item| {
        let name = item.json()?.as_str().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        name.ok_or_else(|| item.wrong("must be some text in quotes"))
    })?;
    let known: Vec<String> = boards.iter().map(|board| board.name.clone()).collect();
    let chosen = table.optional("boards", |item| {
        let chosen = item.texts()?;
        match chosen.iter().find(|name| !known.contains(name)) {
            Some(name) => Err(item.wrong(format!("there is no board {name:?}; the boards are {}", known.join(", ")))),
            None => Ok(chosen),
        }
    })?;
    let chosen = chosen.unwrap_or(known);
    let calls = table.required("call", filled)?;

    for board in boards.iter_mut().filter(|board| chosen.contains(&board.name)) {
        if board.cases.iter().any(|case| case.name == name) {
            return Err(item.wrong(format!("two cases are named {name:?}")));
        }
        let place = Place { folder, board: &board.name, is_shared: chosen.len() > 1 };
        let steps: Vec<Step> = calls.iter().map(|&call| step(call, &place)).collect::<Result<_, _>>()?;
        let compares = |step: &Step| step.tool.name == "disassemble" && board.serial.is_some();
        let needs_board = |step: &Step| !NEED_NO_BOARD.contains(&step.tool.name) || compares(step);
        if !steps.iter().any(|step| needs_board(step) || step.expectation.checks_fields()) {
            return Err(item.wrong("would hold with no board attached; check a field, or add a call that needs one"));
        }
        board.cases.push(Case { name: name.clone(), steps });
    }
    Ok(())
}

fn step(item: Item<'_>, place: &Place<'_>) -> Result<Step, Mistake> {
    let table = item.table(&[&["tool", "arguments", "status"][..], &check::KEYS].concat())?;
    let tool = table.required("tool", |item| tools::named(&word(item)?).map_err(|problem| item.wrong(problem)))?;
    let mut arguments = Map::new();
    for entry in table.optional("arguments", Item::entries)?.unwrap_or_default() {
        arguments.insert(entry.key.to_owned(), argument(entry, tool, place)?);
    }
    let blamed = table.get("arguments").unwrap_or(item);
    let arguments = tool
        .check_arguments(&arguments)
        .map_err(|failure| blamed.wrong(format!("{}: {}", tool.name, failure.message)))?;
    Ok(Step { tool, arguments, expectation: Expectation::read(&table)? })
}

fn argument(item: Item<'_>, tool: &Tool, place: &Place<'_>) -> Result<Value, Mistake> {
    if item.key == "probe_serial" {
        return Err(item.wrong("belongs in a [[board]], or on the command line as --board"));
    }
    // Here and below, each board would hold on the evidence of one.
    if item.key == "port" && place.is_shared {
        return Err(item.wrong("would be one port for several boards; give this case `boards` with one of them"));
    }
    let value = item.json()?;
    let is_path = tool.param(item.key).is_some_and(|param| param.kind == Kind::Path);
    let Some(text) = value.as_str().filter(|text| is_path && !text.is_empty()) else { return Ok(value) };

    if matches!(item.key, "save_to" | "dump_path") && place.is_shared && !text.contains(BOARD_MARK) {
        return Err(item.wrong(format!("would be one file for several boards; put {BOARD_MARK} in it")));
    }
    let path = place.folder.join(files::expand_home(&text.replace(BOARD_MARK, place.board)));
    // An earlier call may make a dump, but none makes firmware.
    if matches!(item.key, "image_path" | "elf_path") && !path.is_file() {
        return Err(item.wrong(match path.exists() {
            true => format!("{path:?} is not a regular file"),
            false => format!("there is no file {path:?}; a relative path starts at the plan's folder"),
        }));
    }
    Ok(path.to_string_lossy().into())
}
