//! A target, with the names and the read-effect registry that one call reads it by.

use std::sync::Arc;

use super::rebuilds::LayoutMismatch;
use super::source::constant_of;
use super::{Program, in_background};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::Exception;
use crate::devicedb::{Part, ReadEffectEntry};
use crate::effects::{ClearedRead, Consent, Registry};
use crate::program::variables::{Resolution, Variable};
use crate::session::debugger::{Debugger, Stop};
use crate::session::loaded::{self, LoadedElf};
use crate::session::{Board, ImageReads, Readable, Readout, Recovery};
use crate::svd::{Chip, Found, Named, RegisterMap};
use crate::verify::{self, Verdict};

const OWN_FILE_STEP: &str = "Leave out `svd`, or give the address.";

pub struct Inspector<T = Board> {
    pub target: T,
    pub(super) program: Option<Arc<Program>>,
    pub(super) map: Arc<RegisterMap>,
    pub(super) stated: Arc<[ReadEffectEntry]>,
    pub(super) consent: Consent,

    /// The ELF that we put on the target where the program begins.
    pub(super) loaded: Option<LoadedElf>,
    pub(super) mismatch: Option<LayoutMismatch>,
}

/// The caller's word on registers.
#[derive(Debug, Clone, Copy)]
pub struct Naming<'a> {
    /// An SVD file in place of the chip's own.
    pub svd: Option<&'a str>,
    pub consent: Consent,
}

impl Naming<'_> {
    /// The chip's own files, and no read that has an effect.
    pub const USUAL: Self = Self { svd: None, consent: Consent::Withheld };
}

impl Inspector {
    /// Opens no SVD file until a register is asked for.
    pub fn new(
        target: Board,
        program: Option<Arc<Program>>,
        Naming { svd, consent }: Naming<'_>,
    ) -> Result<Self, Failure> {
        let host = &target.probe.session.host;
        let identity = &target.identity;
        let chip = Chip {
            device_id: Some(identity.part.id),
            device_name: identity.connection.device_name.clone(),
            board: identity.connection.board.clone(),
            cpu: Some(identity.cpu),
        };
        let map = Arc::new(RegisterMap::new(host.install()?.svd_files.clone(), chip, svd));
        let stated = host.board_file.read_effects.clone().into();
        let loaded = program.as_ref().and_then(|program| loaded::in_place_of(&target, &program.image));
        Ok(Self { target, program, map, stated, consent, loaded, mismatch: None })
    }

    /// Halts the core. From here on it is read through GDB.
    pub async fn attach_debugger(self, recovery: Recovery) -> Result<(Inspector<Debugger>, Stop), Failure> {
        let Self { target, program, map, stated, consent, loaded, mismatch } = self;
        let (target, stop) = Debugger::attach(target, recovery).await?;
        Ok((Inspector { target, program, map, stated, consent, loaded, mismatch }, stop))
    }
}

impl<T: Readable> Inspector<T> {
    pub fn program(&self) -> Option<&Arc<Program>> {
        self.program.as_ref()
    }

    /// Goes on without the ELF. False if it had none.
    pub fn forget_program(&mut self) -> bool {
        self.loaded = None;
        self.program.take().is_some()
    }

    pub fn part(&self) -> Arc<Part> {
        self.target.part()
    }

    pub fn chip(&self) -> &Arc<RegisterMap> {
        &self.map
    }

    /// With an interrupt's name from the chip's SVD file.
    pub async fn exception_name(&self, exception: Option<Exception>) -> Result<Option<String>, Failure> {
        let map = self.map.clone();
        in_background(move || Ok(exception.map(|exception| map.exception_name(exception)))).await
    }

    pub async fn register(&self, name: &str) -> Result<Found, Failure> {
        let (map, name) = (self.map.clone(), name.to_owned());
        in_background(move || map.find(&name)).await
    }

    /// `claim`, unless `svd` names a file that the chip's own contradicts on `named`.
    pub async fn if_well_named(&self, named: Named, claim: Verdict) -> Result<Verdict, Failure> {
        Ok(match self.contradiction(named).await? {
            Some(because) => claim.and(Verdict::unverified(because, OWN_FILE_STEP)),
            None => claim,
        })
    }

    pub async fn require_well_named(&self, named: Named) -> Result<(), Failure> {
        self.contradiction(named).await?.map_or(Ok(()), |because| {
            Err(Failure::new(ErrorKind::WriteRefused, format!("nothing was written: {because}")).next(OWN_FILE_STEP))
        })
    }

    async fn contradiction(&self, named: Named) -> Result<Option<String>, Failure> {
        let map = self.map.clone();
        in_background(move || {
            Ok(match &named {
                Named::Peripheral(whole) => whole.registers.iter().find_map(|one| map.contradiction(one, None)),
                Named::Register(register) => map.contradiction(register, None),
                Named::Field(register, field) => map.contradiction(register, Some(field)),
            })
        })
        .await
    }

    /// Finds a variable. Each pointer on the way costs a batch, and passes the registry.
    pub async fn variable(&mut self, path: &str) -> Result<Variable, Failure> {
        let program = self.program.clone().ok_or_else(|| {
            Failure::new(ErrorKind::InvalidArgument, format!("`elf_path` is needed to look up `{path:.80}`"))
                .next("Give the ELF that the target runs.")
        })?;
        let names = program.names().await?;
        let mut resolution = names.resolve(path)?;
        self.check_layout(names, path).await;
        loop {
            let pending = match resolution {
                Resolution::Located(variable) => return Ok(variable),
                Resolution::NeedsRead(pending) => pending,
            };
            let span = pending.span();
            let readout = self.read(&[span]).await?;
            resolution = match pending.resume(readout.bytes(span).unwrap_or_default()) {
                Ok(resolution) => resolution,
                Err(failure) => return Err(self.with_doubts(failure, &[span]).await),
            };
        }
    }

    /// Whether `variable` was still where its path leads when `readout`, of all its spans, was taken.
    pub async fn still_leads_to(&self, path: &str, variable: &Variable, readout: &Readout) -> bool {
        let Some(program) = &self.program else { return false };
        let bytes = |span| readout.bytes(span).map(<[u8]>::to_vec).ok_or(Failure::new(ErrorKind::ReadFailed, "moved"));
        let now = program.names().await.and_then(|names| names.resolve(path)?.finish(bytes));
        now.is_ok_and(|now| now.span() == variable.span())
    }

    /// A failure that rests on the ELF, and on the pointers at `spans`, is only as sure as they are.
    pub async fn with_doubts(&mut self, mut failure: Failure, spans: &[Span]) -> Failure {
        if let Ok((readout, identity)) = self.read_identified(spans).await
            && let Verdict::Unverified(gap) = identity.and(self.believes(&readout, spans))
        {
            failure.message = format!("{}; but note that {}", failure.message, gap.because);
            failure.next_step = gap.next_step;
        }
        failure
    }

    /// Reads `spans`, with the whole claim: that the program sees those words, and that it is the inspector's ELF, if
    /// there is one. This is the read that a new tool wants.
    pub async fn read_checked(&mut self, spans: &[Span]) -> Result<(Readout, Verdict), Failure> {
        let (readout, identity) = match self.program {
            Some(_) => self.read_identified(spans).await.map(|(readout, identity)| (readout, Some(identity)))?,
            None => (self.read(spans).await?, None),
        };
        let words = self.believes(&readout, spans);
        Ok((
            readout,
            match identity {
                Some(identity) => identity.and(words),
                None => words,
            },
        ))
    }

    /// Reads `spans` and looks at the core, in one batch. No word is read twice.
    pub async fn read(&mut self, spans: &[Span]) -> Result<Readout, Failure> {
        let reads = self.clear(spans).await?;
        self.read_cleared(reads).await
    }

    pub async fn read_cleared(&mut self, reads: Vec<ClearedRead>) -> Result<Readout, Failure> {
        self.target.read(reads, ImageReads::default()).await
    }

    /// The same, with the claim that the target holds the program and that it is the one in use.
    pub async fn read_identified(&mut self, spans: &[Span]) -> Result<(Readout, Verdict), Failure> {
        let program = self.program.clone().ok_or_else(|| Failure::new(ErrorKind::Internal, "no ELF was given"))?;
        let reads = self.clear(spans).await?;
        let Some(target) = self.target.board() else {
            let readout = self.read_cleared(reads).await?;
            let saved =
                self.target.dump().ok_or_else(|| Failure::new(ErrorKind::Internal, "neither a board nor a dump"))?;
            return Ok((readout, self.unless_layout_differs(verify::dump_is_of(saved, &program.constant))));
        };
        let image_reads = program.image_reads(target);
        let readout = target.read(reads, image_reads).await?;

        let mut identity = program.is_held(target, &readout).await?;
        if identity.is_verified() {
            identity = identity.and(program.is_in_use(target, &readout).await?);
        }
        if identity.is_verified() {
            self.remember_program().await;
        }
        Ok((readout, self.unless_layout_differs(self.unless_lapsed(identity))))
    }

    /// The claim that `spans`, as `readout` has them, are what the program sees there.
    pub fn believes(&self, readout: &Readout, spans: &[Span]) -> Verdict {
        match self.target.dump() {
            None => verify::words(readout, spans, &self.part()),
            Some(saved) => verify::dump_words(saved, readout, spans, constant_of(&self.program), &self.part()),
        }
    }

    pub async fn clear(&self, spans: &[Span]) -> Result<Vec<ClearedRead>, Failure> {
        let spans = Span::merge(spans.iter().filter(|span| span.len > 0).map(|span| span.aligned(4)), 0);
        self.ask_registry(|registry, consent| spans.into_iter().map(|span| registry.clear(span, consent)).collect())
            .await
    }

    /// The registry may have to parse an SVD file to answer.
    pub async fn ask_registry<A: Send + 'static>(
        &self,
        question: impl FnOnce(Registry<'_>, Consent) -> Result<A, Failure> + Send + 'static,
    ) -> Result<A, Failure> {
        let (map, stated, consent) = (self.map.clone(), self.stated.clone(), self.consent);
        in_background(move || question(Registry::new(&map, &stated), consent)).await
    }
}
