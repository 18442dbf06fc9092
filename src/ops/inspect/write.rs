//! Changing a value on a running target, and as little around it as can be.

use super::{Inspector, in_background};
use crate::base::{ErrorKind, Failure, Span, hex, parse_address, word_of};
use crate::effects::{WriteTarget, check_write, takes_whole_value, vital_bits};
use crate::program::variables::{Patch, Variable};
use crate::session::store::{self, Check, Store, Stored};
use crate::svd::{Field, Register};
use crate::verify::{self, Verdict};

/// Each word is a command of its own.
const WRITE_LIMIT: u32 = 1024;

pub struct Write<'a> {
    /// What to call it in the result.
    pub name: &'a str,
    pub patch: Patch,
    /// Set if the place comes from the ELF, with the path that led there.
    pub variable: Option<(&'a str, &'a Variable)>,
}

pub struct Written {
    pub stored: Stored,
    pub verdict: Verdict,
    /// Bits beside the value were read first, and written back with it.
    pub rewrites: bool,
    pub accesses: usize,
}

/// `text` is a number, or a meaning that the SVD file gives the field.
pub fn register_patch(register: &Register, field: Option<&Field>, text: &str) -> Result<Patch, Failure> {
    let width = 8 * register.bytes;
    let whole = Field { name: String::new(), offset: 0, width, write_only: false, meanings: Vec::new() };
    let bits = field.unwrap_or(&whole);
    let meant = || bits.meanings.iter().find(|(_, meaning)| meaning.eq_ignore_ascii_case(text.trim()));
    let value = parse_address(text).or_else(|| meant().map(|(value, _)| *value));
    let placed = value.and_then(|value| bits.insert(0, value)).zip(bits.insert(0, bits.max()));
    let (value, mask) = placed.ok_or_else(|| {
        let name = field.map_or(&register.name, |field| &field.name);
        Failure::new(ErrorKind::InvalidArgument, format!("{name} cannot hold \"{text:.60}\""))
            .next(format!("Give a whole number from 0 to {}, in decimal or 0x hex.", bits.max()))
    })?;
    let bytes = |word: u32| word.to_le_bytes().into_iter().take(register.bytes.into()).collect();
    Ok(Patch { span: register.span(), bytes: bytes(value), mask: bytes(mask) })
}

pub async fn write(inspector: &mut Inspector, write: Write<'_>) -> Result<Written, Failure> {
    let Write { name, patch, variable } = write;
    if !(1..=WRITE_LIMIT).contains(&patch.span.len) {
        let message = format!("`{name}` has {} bytes; a write takes 1 to {WRITE_LIMIT}", patch.span.len);
        return Err(Failure::new(ErrorKind::InvalidArgument, message).next("Write one element of it."));
    }
    let (map, part, asked) = (inspector.map.clone(), inspector.target.part(), patch.span);
    let place = in_background(move || check_write(&map, &part, asked)).await?;
    let (mut patch, is_ram) = (widened(&patch), place == WriteTarget::Ram);
    if variable.is_some()
        && inspector.program().is_some_and(|program| program.constant.spans().any(|span| span.overlaps(asked)))
    {
        let message = format!(
            "nothing was written: `{name}` is read-only, and once it differs the target no longer holds this ELF"
        );
        return Err(Failure::new(ErrorKind::WriteRefused, message).next("Drop its `const`, and build again."));
    }
    let (mut check, mut guarded) = (Check::ReadBack, Vec::new());
    if let WriteTarget::Registers(registers) = &place {
        guarded.extend(registers.iter().filter(|register| vital_bits(register).is_some()));
        fit_to_registers(&mut patch, registers)?;
        if registers.iter().all(|register| register.write_only) {
            check = Check::WriteOnly;
        }
    }
    let kept_bits = kept_bits(&patch, is_ram);
    let rewrites = kept_bits.iter().any(|&bits| bits != 0);
    let words = patch.span;
    let cleared = inspector.ask_registry(move |registry, consent| registry.clear(words, consent)).await;
    let cleared = cleared.map_err(unwritten_for_effects)?;

    // A look first, which also shows that the same part is there and that the memory exists.
    let pointers = variable.map_or(&[][..], |(_, variable)| variable.depends_on());
    let mut identity = match variable {
        Some(_) => {
            let (_, identity) = inspector.read_identified(&[]).await?;
            Some(required(inspector.unless_lapsed(identity))?)
        }
        None => None,
    };
    let rests_on_present = rewrites || !guarded.is_empty();
    let spans: Vec<Span> = pointers.iter().copied().chain((rests_on_present || is_ram).then_some(words)).collect();
    let mut present = vec![0; patch.bytes.len()];
    if identity.is_none() || rests_on_present || !pointers.is_empty() {
        let readout = inspector.read(&spans).await?;
        identity = identity.map(|seen| required(inspector.unless_lapsed(seen))).transpose()?;
        drop(required(inspector.believes(&readout, if rests_on_present { &spans } else { pointers }))?);
        if let Some((path, variable)) = variable
            && !inspector.still_leads_to(path, variable, &readout).await
        {
            let message = format!("nothing was written: a pointer on the way to `{name}` changed meanwhile");
            return Err(Failure::new(ErrorKind::WriteFailed, message).next("Call again."));
        }
        present = readout.bytes(words).map_or(present, <[u8]>::to_vec);
    }

    guarded.into_iter().try_for_each(|register| keeps_vital_bits(register, &patch, &present))?;
    let stores = stores(&patch, &present, is_ram);

    let mut stored = store::write(&mut inspector.target, name, &stores, cleared, check).await?;
    let mut mended = None;
    if is_ram && !verify::doubts_before(&stored, &inspector.part()) && verify::was_padded(&stored, &patch) {
        stored.after = put_neighbours_back(inspector, name, &patch, &stored).await?.after;
        mended = Some(Verdict::unverified(
            "the bytes beside it were overwritten, as if the programmer had padded a byte to a word; their older values were put back",
            "Read the variables beside it, which the program may have used meanwhile.",
        ));
    }
    let kept = rewrites.then_some(Patch { span: words, bytes: present, mask: kept_bits });
    let took = verify::stored(&stored, &patch, kept.as_ref(), is_ram, &inspector.target.identity.part);
    let took = mended.unwrap_or(took);
    if verify::doubts_before(&stored, &inspector.target.identity.part) {
        stored.before = None;
    }
    let verdict = match identity.map(|seen| inspector.unless_lapsed(seen)) {
        // A reset explains a value that did not stay, so it is the reason to give.
        Some(lapsed @ Verdict::Unverified(_)) => lapsed.and(took),
        identity => identity.into_iter().fold(took, Verdict::and),
    };
    let verdict = if variable.is_some() { inspector.unless_replaced(verdict).await } else { verdict };
    Ok(Written { stored, verdict, rewrites, accesses: stores.len() })
}

/// Writes `patch` again as whole words, over what `stored` found before.
async fn put_neighbours_back(
    inspector: &mut Inspector,
    name: &str,
    patch: &Patch,
    stored: &Stored,
) -> Result<Stored, Failure> {
    let (span, stores) = (patch.span, stores(patch, stored.before.as_deref().unwrap_or_default(), false));
    let cleared = inspector.ask_registry(move |registry, consent| registry.clear(span, consent)).await?;
    store::write(
        &mut inspector.target,
        &format!("{span}, to put back the bytes beside {name}"),
        &stores,
        cleared,
        Check::ReadBack,
    )
    .await
}

/// The same change, over whole words.
fn widened(patch: &Patch) -> Patch {
    let span = patch.span.aligned(4);
    let pad = |bytes: &[u8]| {
        let lead = std::iter::repeat_n(0, (patch.span.start - span.start) as usize);
        lead.chain(bytes.iter().copied()).chain(std::iter::repeat(0)).take(span.len as usize).collect()
    };
    Patch { span, bytes: pad(&patch.bytes), mask: pad(&patch.mask) }
}

/// Registers are written by the word, as many buses copy a narrower write into the other lanes.
/// Bytes of no register are written as zero.
fn fit_to_registers(patch: &mut Patch, registers: &[Register]) -> Result<(), Failure> {
    // A bit-band or secure alias has the register's place in the word, if not its address.
    let is_in = |register: &Register, at: usize| (at as u32).wrapping_sub(register.address) % 4 < register.bytes.into();
    for (at, mask) in patch.mask.iter_mut().enumerate().filter(|(_, mask)| **mask != 0xFF) {
        let mut owners = registers.iter().filter(|register| is_in(register, at)).peekable();
        if owners.peek().is_none() {
            *mask = 0xFF;
        }
        if let Some(Register { name, .. }) = owners.find(|register| takes_whole_value(register)) {
            let message = format!(
                "nothing was written: {name} is a status or write-only register, where writing back the other bits can clear or set them"
            );
            return Err(Failure::new(ErrorKind::InvalidArgument, message).next(format!("Give {name} a whole value.")));
        }
    }
    Ok(())
}

fn keeps_vital_bits(register: &Register, patch: &Patch, present: &[u8]) -> Result<(), Failure> {
    let Some((vital, what)) = vital_bits(register) else { return Ok(()) };
    // A secure alias differs only in the high bits of the address.
    let at = (register.address.wrapping_sub(patch.span.start) % WRITE_LIMIT) as usize;
    let value = |bytes: &[u8]| bytes.get(at..at + usize::from(register.bytes)).map(word_of);
    let wanted = patch.applied_to(present).and_then(|wanted| value(&wanted));
    if value(present).zip(wanted).is_some_and(|(now, wanted)| (now ^ wanted) & vital == 0) {
        return Ok(());
    }
    let message = format!("nothing was written: in {} it would change {what}", register.name);
    Err(Failure::new(ErrorKind::ProtectedArea, message).next(format!("Keep the bits {} as they are.", hex(vital))))
}

/// The bits that are not the caller's and have to be written all the same.
fn kept_bits(patch: &Patch, is_ram: bool) -> Vec<u8> {
    patch.mask.iter().map(|&mask| if is_ram && mask == 0 { 0 } else { !mask }).collect()
}

/// A word where all of one is written, and otherwise single bytes, which leave their neighbours alone.
fn stores(patch: &Patch, present: &[u8], is_ram: bool) -> Vec<Store> {
    let wanted = patch.applied_to(present).unwrap_or_default();
    let words = wanted.as_chunks::<4>().0.iter().zip(patch.mask.as_chunks::<4>().0);
    let mut stores = Vec::new();
    for (address, (bytes, mask)) in (patch.span.start..=u32::MAX).step_by(4).zip(words) {
        if is_ram && mask.contains(&0) {
            let own = (0..4).filter(|&at| mask[at] != 0);
            stores.extend(own.map(|at| Store::Byte(address + at as u32, bytes[at])));
        } else {
            stores.push(Store::Word(address, u32::from_le_bytes(*bytes)));
        }
    }
    stores
}

/// What a write rests on has to be sure: a wrong address or neighbour would corrupt the program.
fn required(verdict: Verdict) -> Result<Verdict, Failure> {
    match verdict {
        Verdict::Unverified(gap) => Err(Failure {
            next_step: gap.next_step,
            ..Failure::new(ErrorKind::WriteRefused, format!("nothing was written: {}", gap.because))
        }),
        Verdict::Failed(failure) => Err(failure),
        verified => Ok(verified),
    }
}

fn unwritten_for_effects(mut failure: Failure) -> Failure {
    failure.message = format!("nothing was written, as a write is always read back and {}", failure.message);
    failure.next("Pass read_effects_ok to accept that.")
}
