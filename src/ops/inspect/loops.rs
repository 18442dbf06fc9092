//! Looking for a dead end or a wait without halting: PC samples, and the code that they fall in.

use std::sync::Arc;

use super::halt::keep;
use super::{Inspector, Program, in_background};
use crate::base::{ErrorKind, Failure, Span, word_of};
use crate::cortexm::{CoreState, DEMCR_TRCENA, Exception};
use crate::devicedb::Part;
use crate::effects::{self, ClearedRead};
use crate::program::blanks::is_placeholder;
use crate::program::code::{self, Functions};
use crate::program::health::{self, DeadEnd, Glance, Signs};
use crate::program::stack::{Memory, Place};
use crate::program::thumb;
use crate::session::look::PC_SAMPLES;
use crate::session::{Look, Readable, loaded, trace_unit};
use crate::verify;

/// Code that no file gives is read in blocks of this size, in so many batches at most.
const CODE_BLOCK: u32 = 512;
const CODE_BATCHES: usize = 6;
const BLOCKS_A_BATCH: usize = 8;
const TICK_COUNTS: usize = 3;
/// The tick count of ST's HAL, which any timer may advance.
const HAL_TICK: &str = "uwTick";

/// What a look's samples show.
pub struct LoopFinding {
    pub glance: Glance,
    /// The loop, if the glance found one.
    pub place: Option<Place>,
    /// It has no caller unless it was inlined.
    pub dead_end: Option<DeadEnd>,
}

/// A program's bytes: from its file if we have that, else from the target.
pub(super) struct Code<'a> {
    pub program: Option<&'a Program>,
    pub part: &'a Part,
    pub memory: &'a Memory,
}

impl Code<'_> {
    pub fn instructions(&self, span: Span) -> Option<Vec<u8>> {
        let Some(Program { image, .. }) = self.program else { return self.memory.bytes(span) };
        let loaded = Span::new(verify::loaded_address(image, self.part, span.start), span.len);
        let copied = || code::bytes_at(image.elf().filter(|_| image.has_code_at(span.start))?, span);
        image.bytes.get(loaded).or_else(copied).map(<[u8]>::to_vec)
    }

    pub fn data(&self, span: Span) -> Option<Vec<u8>> {
        let constant = self.program.and_then(|program| program.constant.get(span));
        // The target may have something else in place of a blank.
        constant.filter(|bytes| !is_placeholder(bytes)).map(<[u8]>::to_vec).or_else(|| self.memory.bytes(span))
    }
}

impl Program {
    /// The variables that its tick advances. They lie beside its stack, so reading them cannot fail.
    pub fn tick_counts(&self, part: &Part) -> Vec<ClearedRead> {
        let named = self.functions().and_then(|functions| functions.address_of(HAL_TICK));
        let mut counts: Vec<u32> = named.map(|at| at & !3).into_iter().chain(self.systick_counts(part)).collect();
        counts.dedup();
        counts.retain(|&at| self.is_beside_stack(at, part));
        counts.into_iter().take(TICK_COUNTS).filter_map(|at| effects::clear(Span::word(at)).ok()).collect()
    }

    /// The words that its SysTick handler counts in.
    pub(super) fn systick_counts(&self, part: &Part) -> Vec<u32> {
        let Some(table) = self.image.vector_table(|address| part.fold(address)) else { return Vec::new() };
        let code = Code { program: Some(self), part, memory: &Memory::default() };
        let handler = self.image.bytes.word(table.address.wrapping_add(4 * Exception::SYSTICK.0));
        let counted = handler.map(|handler| thumb::counters_of(handler & !1, &|span| code.instructions(span)));
        let words = counted.into_iter().flatten().map(|at| at & !3);
        words.filter(|&at| self.is_beside_stack(at, part)).take(TICK_COUNTS).collect()
    }

    fn is_beside_stack(&self, at: u32, part: &Part) -> bool {
        let table = self.image.vector_table(|address| part.fold(address));
        table.is_some_and(|table| at < table.initial_sp && at >> 20 == (table.initial_sp - 1) >> 20)
    }

    /// Without samples or function names, nothing shows that it is past that.
    pub fn may_be_starting_up(&self, samples: &[u32], part: &Part) -> bool {
        let code = Code { program: Some(self), part, memory: &Memory::default() };
        self.functions().is_none_or(|it| health::may_be_starting_up(samples, it, &|span| code.instructions(span)))
    }

    pub fn sleeps_in_a_dead_end(&self, part: &Part) -> bool {
        let code = Code { program: Some(self), part, memory: &Memory::default() };
        self.functions().is_some_and(|it| health::sleeps_in_a_dead_end(it, &|span| code.instructions(span)))
    }
}

/// `look`, or another with PC samples if the trace unit was off. That is put back.
pub async fn sampled(inspector: &mut Inspector<impl Readable>, look: Look) -> Result<Look, Failure> {
    let gives_samples = matches!(look.state(), CoreState::Running | CoreState::Sleeping | CoreState::NotSeenRunning);
    match inspector.target.board() {
        Some(board) if gives_samples && look.demcr & DEMCR_TRCENA == 0 => {
            trace_unit::look_sampling(board, &look, PC_SAMPLES).await
        }
        _ => Ok(look),
    }
}

/// The ELF that we last loaded where the core is, if the target still holds it.
pub async fn program_at(
    inspector: &mut Inspector<impl Readable>,
    look: &Look,
) -> Result<Option<Arc<Program>>, Failure> {
    let Some(target) = inspector.target.board() else { return Ok(None) };
    let Some(copy) = look.pc_samples.iter().max().and_then(|&pc| loaded::at(target, pc)) else { return Ok(None) };
    let Ok(program) = Program::load(copy.path).await else { return Ok(None) };
    if verify::samples_inside(&program.image, &target.part(), look) == 0 {
        return Ok(None);
    }
    let image_reads = program.image_reads(target);
    let readout = target.read(Vec::new(), image_reads).await?;
    Ok(program.is_held(target, &readout).await?.is_verified().then_some(program))
}

/// `program` is the one that the core runs, if we have its file.
pub async fn find(
    inspector: &mut Inspector<impl Readable>,
    look: &Look,
    program: Option<&Arc<Program>>,
) -> Result<LoopFinding, Failure> {
    let (mut memory, mut batches) = (Memory::default(), 0);
    loop {
        let (look, program, part) = (look.clone(), program.cloned(), inspector.part());
        let found;
        (found, memory) = in_background(move || {
            let found = in_code(&look, &Code { program: program.as_deref(), part: &part, memory: &memory })?;
            Ok((found, memory))
        })
        .await?;
        let blocks = memory.take_wanted().into_iter().map(|span| span.aligned(CODE_BLOCK));
        let mut blocks = Span::merge(blocks.filter(|&block| !effects::has_registers(block)), 0);
        blocks.truncate(BLOCKS_A_BATCH);
        if blocks.is_empty() || batches == CODE_BATCHES {
            return Ok(found);
        }
        batches += 1;
        match inspector.read(&blocks).await {
            Ok(readout) => keep(&mut memory, &readout, &blocks),
            Err(Failure { kind: ErrorKind::ReadFailed | ErrorKind::NotInDump, .. }) if batches > 1 => {
                blocks.into_iter().for_each(|block| memory.refuse(block));
            }
            Err(failure) => return Err(failure),
        }
    }
}

fn in_code(look: &Look, source: &Code<'_>) -> Result<LoopFinding, Failure> {
    let code = |span| source.instructions(span);
    let functions: Option<&Functions> = source.program.and_then(Program::functions);
    let glance = Glance::of(&look.pc_samples, look.constant_handler(), &code, functions);
    let (place, dead_end) = match &glance {
        Glance::Endless(endless) => {
            let frames = Program::unwinder_of(source.program)?.frames_of(endless.head);
            let exception = look.constant_handler();
            let own = source.program.and_then(|it| it.image.vector_table(|address| source.part.fold(address)));
            let in_use = if look.vtor == 0 { source.part.boot_address() } else { Some(look.vtor) };
            let table = own.map(|own| own.address).or(in_use);
            let vector =
                exception.zip(in_use).and_then(|(it, table)| source.data(Span::word(table.checked_add(4 * it.0)?)));
            let is_masked = exception.is_none() && look.held_back.is_some();
            let signs = Signs { is_masked, exception, handler: vector.as_deref().map(word_of) };
            let end = DeadEnd::of(Some(endless), &frames, &signs, &code);
            let mut place = frames.first().map(|frame| frame.place.clone()).unwrap_or_default();
            let reset = || source.data(Span::word(table?.checked_add(4)?)).as_deref().map(word_of);
            if end.is_none()
                && place.function.is_none()
                && reset().is_some_and(|it| health::is_in_main(endless, it, &code))
            {
                place.function = Some("main".into());
            }
            (Some(place), end)
        }
        &Glance::Waiting { head, .. } => {
            let function = functions.and_then(|functions| functions.at(head)).map(code::Function::name);
            (Some(Place { address: head, function, ..Place::default() }), None)
        }
        Glance::Unseen | Glance::Suspect | Glance::Idle | Glance::Working => (None, None),
    };
    Ok(LoopFinding { glance, place, dead_end })
}
