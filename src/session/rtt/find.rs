//! Finding the control block, and the names of its channels.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{access, poll};
use crate::base::{Advice, ErrorKind, Failure, Span, hex};
use crate::cortexm::SRAM_REGION;
use crate::devicedb::USUAL_FLASH_BASE;
use crate::program::image::Run;
use crate::program::rtt::{self, Block, Way};
use crate::session::ledger::Moment;
use crate::session::{Board, Probe};

const SCAN_LIMIT: usize = 1 << 20;
const LARGEST_PIECE: u32 = 64 << 10;
const SMALLEST_PIECE: u32 = 1 << 10;
const NAME_LEN: u32 = 32;
const INTERNAL_FLASH: Span = Span::new(USUAL_FLASH_BASE, 0x0800_0000);

/// Whether an earlier call has found the block.
pub fn is_attached(probe: &Probe) -> bool {
    probe.state().rtt.address.is_some()
}

/// Whether the block at `address` is known to be the running program's own.
pub fn is_vouched_for(board: &Board, address: Option<u32>) -> bool {
    let rtt = &board.probe.state().rtt;
    rtt.address == address && board.ledger().is_of_this_run(rtt.vouched_at)
}

/// Uses the block at `address`, else that of an earlier call, else the one in RAM.
/// `vouched_at` is when the running program was seen to have initialised that memory.
pub async fn attach(board: &mut Board, address: Option<u32>, vouched_at: Option<Moment>) -> Result<(), Failure> {
    let known = board.probe.state().rtt.address;
    let chosen = match address.or(known) {
        Some(address) => address,
        None => scan(board).await?,
    };
    board.probe.session.log().rtt.control_block = Some(chosen);
    let mut new_span = None;
    if known != Some(chosen) {
        // A wrong address must not cost the block that is being read.
        new_span = Some(poll::block_span(board, chosen).await?);
        let rtt = &mut board.probe.state_mut().rtt;
        if known.is_some() {
            rtt.forget("another control block");
        }
        rtt.address = Some(chosen);
    }
    if vouched_at.is_some() {
        board.probe.state_mut().rtt.vouched_at = vouched_at;
    }
    let block = match new_span {
        Some(span) => poll::read_block_at(board, span).await,
        None => poll::read_block(board).await,
    };
    match block {
        Ok(block) => read_names(board, &block).await,
        // What was read earlier can still be had, and the poll will say what is wrong.
        Err(failure) if known == Some(chosen) && failure.kind != ErrorKind::Cancelled => Ok(()),
        Err(failure) => Err(failure),
    }
}

/// Every channel that is set up, for a result.
pub fn channels(board: &mut Board) -> Vec<Value> {
    let rtt = &board.probe.state_mut().rtt;
    let Some(block) = &rtt.block else { return Vec::new() };
    let mut channels = Vec::new();
    for (way, label) in [(Way::Up, "up"), (Way::Down, "down")] {
        for (index, ring) in block.rings(way).iter().enumerate().filter(|(_, ring)| ring.is_set_up()) {
            let mut channel = Map::from_iter([(label.into(), index.into())]);
            channel.extend(rtt.names.get(&ring.name_at).cloned().flatten().map(|name| ("name".into(), name.into())));
            channel.insert("size".into(), ring.size.into());
            channel.extend((way == Way::Up).then(|| ("when_full".into(), ring.mode().into())));
            channel.extend(block.ring(way, index).err().map(|why| ("unusable".into(), why.into())));
            channels.push(channel.into());
        }
    }
    channels
}

/// Whether an up channel is named as defmt's transports name theirs.
pub fn is_defmt_channel(board: &mut Board, index: usize) -> bool {
    let rtt = &board.probe.state_mut().rtt;
    let name = || rtt.names.get(&rtt.block.as_ref()?.up.get(index)?.name_at)?.as_deref();
    name() == Some("defmt")
}

/// A name that cannot be read is left out.
pub(super) async fn read_names(board: &mut Board, block: &Block) -> Result<(), Failure> {
    let names = &board.probe.state_mut().rtt.names;
    let pointers = block.up.iter().chain(&block.down).filter(|ring| ring.is_set_up()).map(|ring| ring.name_at);
    let unread = pointers.filter(|at| !names.contains_key(at) && at.checked_add(2 * NAME_LEN).is_some());
    let spans = unread.collect::<BTreeSet<_>>().into_iter().map(|at| Span::new(at, NAME_LEN));
    let spans: Vec<Span> = spans.filter(|&span| INTERNAL_FLASH.covers(span) || rtt::is_ram(span)).collect();
    if spans.is_empty() {
        return Ok(());
    }
    let readout = match access::read(board, &spans).await {
        Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
        Err(failure) if failure.kind != ErrorKind::ReadFailed => return Ok(()),
        outcome => outcome.ok(),
    };
    for span in spans {
        let bytes = readout.as_ref().and_then(|readout| readout.bytes(span)?.split(|&byte| byte == 0).next());
        let name = bytes.filter(|name| !name.is_empty() && name.iter().all(|byte| (b' '..=b'~').contains(byte)));
        board
            .probe
            .state_mut()
            .rtt
            .names
            .insert(span.start, name.map(|name| String::from_utf8_lossy(name).into_owned()));
    }
    Ok(())
}

async fn scan(board: &mut Board) -> Result<u32, Failure> {
    let own_base = board.part().ram_load_base.map(|base| base.value & !(SMALLEST_PIECE - 1));
    let (mut found, mut scanned) = (BTreeSet::new(), Vec::<Span>::new());
    for base in [SRAM_REGION.start].into_iter().chain(own_base.filter(|&base| SRAM_REGION.contains(base))) {
        if !scanned.iter().any(|span| span.contains(base)) {
            let bank = read_bank(board, base).await?;
            found.extend(rtt::candidates(&bank));
            scanned.extend((!bank.bytes.is_empty()).then(|| bank.span()));
        }
    }
    board.probe.session.log().rtt.scanned = scanned;
    let (message, step) = match found.first() {
        Some(&only) if found.len() == 1 => return Ok(only),
        Some(_) => {
            let addresses: Vec<String> = found.into_iter().take(8).map(hex).collect();
            (
                format!("RAM has several RTT control blocks, as earlier programs leave them: {}", addresses.join(", ")),
                "",
            )
        }
        None => ("no RTT control block was found in RAM".into(), " The firmware must have set RTT up, and be awake."),
    };
    Err(Failure::new(ErrorKind::NoRtt, message)
        .next(Advice::to_add("elf_path", "Give `elf_path` or `address`.", "Give `address`.").and(step.trim_start())))
}

/// RAM from `base` to its end, which is not known: a read that crosses it fails whole.
async fn read_bank(board: &mut Board, base: u32) -> Result<Run, Failure> {
    let (mut bank, mut len) = (Run { address: base, bytes: Vec::new() }, LARGEST_PIECE);
    while len >= SMALLEST_PIECE && bank.bytes.len() < SCAN_LIMIT {
        let span = Span::new(base + bank.bytes.len() as u32, len);
        if let Some(bytes) = read_if_there(board, span).await? {
            bank.bytes.extend(bytes);
        } else if read_if_there(board, Span::word(span.start)).await?.is_some() {
            len /= 2;
        } else {
            break;
        }
    }
    Ok(bank)
}

async fn read_if_there(board: &mut Board, span: Span) -> Result<Option<Vec<u8>>, Failure> {
    match access::read(board, &[span]).await {
        Err(failure) if matches!(failure.kind, ErrorKind::ReadFailed | ErrorKind::ReadRefused) => Ok(None),
        outcome => Ok(outcome?.bytes(span).map(<[u8]>::to_vec)),
    }
}
