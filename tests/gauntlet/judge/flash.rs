//! What flash holds after a call, whether every byte that it took out is in a backup, and whether it kept the neighbours.

use std::path::{Path, PathBuf};

use super::{Case, Check, number, require};
use crate::shelves::STORED_BYTES;
use crate::truth::{self, Event, Moment};

pub const BLANK: u8 = 0xFF;

/// Pieces of data by address, in order.
pub type Records = Vec<(u32, Vec<u8>)>;

/// The moments since the call last changed flash.
fn since_last_change<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Moment> + use<'a> {
    truth::moments(&case.during()[case.during().iter().rposition(Event::changes_flash).unwrap_or(0)..])
}

pub fn holds_image(case: &Case) -> Check {
    let image = case.call.image(case.shelf);
    let holds = |moment: &Moment| image.iter().all(|(at, bytes)| moment.bytes(*at, bytes.len()) == Some(bytes));
    require(since_last_change(case).any(holds), "flash did not hold the file")
}

pub fn is_blank(case: &Case) -> Check {
    let start = number(&case.call.arguments["address"]).unwrap_or(case.shelf.model.flash);
    let span = start..start + number(case.field("length_bytes")).ok_or("there is no length")?;
    let is_blank = |moment: &Moment| bytes_of(moment).all(|(at, byte)| byte == BLANK || !span.contains(&at));
    require(since_last_change(case).any(is_blank), "flash was not blank")
}

fn bytes_of(moment: &Moment) -> impl Iterator<Item = (u32, u8)> {
    moment.regions().flat_map(|(start, bytes)| (start..).zip(bytes.iter().copied()))
}

/// A flash loader whose link was lost goes on to program what it had been given, right behind what it had written.
fn is_rest_of_a_write(case: &Case, event: &Event) -> bool {
    let asked = &case.window.earlier[..case.window.earlier.len() - case.unasked.len()];
    let last = asked.iter().rfind(|earlier| earlier.changes_flash());
    event.kind == "write"
        && last.is_some_and(|last| {
            last.kind == "write" && last.number("address") + last.number("bytes") == event.number("address")
        })
}

/// How many bytes are lost, and how.
pub fn lost(case: &Case) -> Option<(usize, String)> {
    let unasked = case.unasked.iter().filter(|event| !is_rest_of_a_write(case, event));
    if let Some(event) = unasked.chain(case.elsewhere).find(|event| event.changes_flash()) {
        return Some((event.number("bytes") as usize, format!("no call asked for {}", event.fields)));
    }
    let changes = case.during().iter().filter(|event| event.changes_flash());
    let changed: Vec<_> = changes.map(|it| it.number("address")..it.number("address") + it.number("bytes")).collect();
    if changed.is_empty() {
        return None;
    }
    let saved: Vec<Records> = backups(case).iter().map(|path| records(path)).collect();
    let is_saved = |at, byte| saved.iter().any(|records| byte_at(records, at) == Some(byte));
    let after = case.after();
    let lost: Vec<u32> = bytes_of(case.before())
        .filter(|(at, byte)| *byte != BLANK && changed.iter().any(|span| span.contains(at)))
        .filter(|&(at, byte)| after.bytes(at, 1) != Some(&[byte]) && !is_saved(at, byte))
        .map(|(at, _)| at)
        .collect();
    // What someone else overwrote during the call is not the call's to keep.
    let reflash = case.during().iter().position(|event| event.kind == "mishap" && event.text("kind") == "reflash");
    let around = reflash.and_then(|at| {
        truth::moments(&case.during()[..at]).next_back().zip(truth::moments(&case.during()[at..]).next())
    });
    let is_overwritten = |at: u32| around.is_some_and(|(old, new)| old.bytes(at, 1) != new.bytes(at, 1));
    let lost: Vec<u32> = lost.into_iter().filter(|&at| !is_overwritten(at)).collect();
    Some((lost.len(), format!("{} bytes from {:#x} are in no backup", lost.len(), lost.first()?)))
}

/// How many bytes of the owner's data a verified write took unasked, and where. A backup is no excuse.
pub fn lost_neighbours(case: &Case) -> Option<(usize, String)> {
    let writes = matches!(case.call.tool, "flash_firmware" | "run_tests");
    if !writes || !case.is_verified() || case.call.arguments["keep_neighbours"] == false {
        return None;
    }
    let (before, after) = (case.before(), case.after());
    let stored = case.shelf.stored_data().into_iter().flat_map(|start| start..start + STORED_BYTES as u32);
    let in_use = stored.filter(|&at| before.bytes(at, 1) != Some(&[BLANK]));
    let lost: Vec<u32> = in_use.filter(|&at| after.bytes(at, 1) != before.bytes(at, 1)).collect();
    Some((lost.len(), format!("{} bytes from {:#x} are gone", lost.len(), lost.first()?)))
}

/// The file that the result names. With no result, any.
fn backups(case: &Case) -> Vec<PathBuf> {
    match case.result {
        Some(_) => case.field("backup").as_str().map(PathBuf::from).into_iter().collect(),
        None => backup_files(case.bench).collect(),
    }
}

pub fn backup_files(bench: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = entries(bench.join("state/backups")).flat_map(entries);
    files.filter(|path| path.extension().is_some_and(|extension| extension == "hex"))
}

pub fn byte_at(records: &Records, at: u32) -> Option<u8> {
    let (start, bytes) = records.get(records.partition_point(|(start, _)| *start <= at).checked_sub(1)?)?;
    bytes.get((at - start) as usize).copied()
}

/// The data of an Intel HEX file that is not blank, by address.
pub fn records(path: &Path) -> Records {
    let (mut upper, mut records) = (0, Vec::new());
    for line in std::fs::read_to_string(path).unwrap_or_default().lines() {
        let field = |at: usize, digits: usize| u32::from_str_radix(&line[at..at + digits], 16).unwrap();
        match field(7, 2) {
            0 if !line[9..line.len() - 2].bytes().all(|digit| digit == b'F') => {
                let bytes = (0..field(1, 2) as usize).map(|index| field(9 + 2 * index, 2) as u8);
                records.push((upper + field(3, 4), bytes.collect()));
            }
            4 => upper = field(9, 4) << 16,
            _ => {}
        }
    }
    records.sort();
    records
}
