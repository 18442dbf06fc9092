//! A target, with the names and the read-effect registry that one call reads it by.

use std::sync::Arc;

use super::identity::Identified;
use super::rebuilds::Misfit;
use super::source::constant_of;
use super::{Program, Readable, Side, aside};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::Exception;
use crate::devicedb::ReadEffectEntry;
use crate::effects::{ClearedRead, Consent, Registry};
use crate::probe::{ImageReads, LoadedElf, Readout, Station, Target};
use crate::svd::{Chip, Found, Named, RegisterMap};
use crate::variables::{Resolution, Variable};
use crate::verify::{self, Verdict};

const OWN_FILE_STEP: &str = "Leave out `svd`, or give the address.";

pub struct Inspector<T = Target> {
    pub target: T,
    pub(super) program: Option<Arc<Program>>,
    pub(super) map: Arc<RegisterMap>,
    pub(super) stated: Arc<[ReadEffectEntry]>,
    pub(super) consent: Consent,
    pub(super) identified: Option<Identified>,
    /// The ELF that we put on the target where the program begins.
    pub(super) loaded: Option<LoadedElf>,
    pub(super) misfit: Option<Misfit>,
}

impl Inspector {
    /// Opens no SVD file until a register is asked for.
    pub fn new(
        station: &Station,
        target: Target,
        program: Option<Arc<Program>>,
        svd: Option<&str>,
        consent: Consent,
    ) -> Result<Self, Failure> {
        let identity = &target.identity;
        let chip = Chip {
            device_id: Some(identity.part.id),
            device_name: identity.banner.device_name.clone(),
            board: identity.banner.board.clone(),
            cpu: Some(identity.cpu),
        };
        let map = Arc::new(RegisterMap::new(station.install()?.svd_files.clone(), chip, svd));
        let stated = station.board_file.read_effects.clone().into();
        let loaded = program.as_ref().and_then(|program| target.loaded_in_place_of(&program.image));
        Ok(Self { target, program, map, stated, consent, identified: None, loaded, misfit: None })
    }
}

impl<T: Readable> Inspector<T> {
    pub fn program(&self) -> Option<&Arc<Program>> {
        self.program.as_ref()
    }

    pub fn chip(&self) -> &Arc<RegisterMap> {
        &self.map
    }

    /// With an interrupt's name from the chip's SVD file.
    pub async fn exception_name(&self, exception: Option<Exception>) -> Result<Option<String>, Failure> {
        let map = self.map.clone();
        aside(move || Ok(exception.map(|exception| map.exception_name(exception)))).await
    }

    pub async fn register(&self, name: &str) -> Result<Found, Failure> {
        let (map, name) = (self.map.clone(), name.to_owned());
        aside(move || map.find(&name)).await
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
        aside(move || {
            Ok(match &named {
                Named::Peripheral(whole) => whole.registers.iter().find_map(|one| map.contradiction(one, None)),
                Named::Register(register) => map.contradiction(register, None),
                Named::Field(register, field) => map.contradiction(register, Some(field)),
            })
        })
        .await
    }

    /// Finds a variable. Each pointer on the way costs a launch, and passes the registry.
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

    /// Reads `spans` and looks at the core, in one launch. No word is read twice.
    pub async fn read(&mut self, spans: &[Span]) -> Result<Readout, Failure> {
        if let Some(saved) = self.dump() {
            return saved.readout(spans, constant_of(&self.program));
        }
        let reads = self.clear(spans).await?;
        self.read_cleared(reads).await
    }

    pub async fn read_cleared(&mut self, reads: Vec<ClearedRead>) -> Result<Readout, Failure> {
        match self.target.side_mut() {
            Side::Live(target) => target.read(reads, ImageReads::default()).await,
            Side::Dump(saved, _) => {
                saved.readout(&reads.iter().map(ClearedRead::span).collect::<Vec<_>>(), constant_of(&self.program))
            }
        }
    }

    /// The same, with the claim that the target holds the program and that it is the one in use.
    /// That takes the same launch, but for a full comparison of a large image.
    pub async fn read_identified(&mut self, spans: &[Span]) -> Result<(Readout, Verdict), Failure> {
        let program = self.program.clone().ok_or_else(|| Failure::new(ErrorKind::Internal, "no ELF was given"))?;
        let reads = if self.is_dump() { Vec::new() } else { self.clear(spans).await? };
        let target = match self.target.side_mut() {
            Side::Live(target) => target,
            Side::Dump(saved, _) => {
                let (readout, identity) =
                    (saved.readout(spans, &program.constant)?, verify::dump_is_of(saved, &program.constant));
                return Ok((readout, self.unless_misfit(identity)));
            }
        };
        let image_reads = program.image_reads(target);
        let readout = target.read(reads, image_reads).await?;
        self.identified = Some(Identified { look: readout.look.clone(), resets_seen: target.resets_seen() });
        let mut identity = program.is_held(target, &readout).await?;
        if identity.is_verified() {
            identity = identity.and(program.is_in_use(target, &readout).await?);
        }
        Ok((readout, self.unless_misfit(self.unless_lapsed(identity, None))))
    }

    /// The claim that `spans`, as `readout` has them, are what the program sees there.
    pub fn believes(&self, readout: &Readout, spans: &[Span]) -> Verdict {
        match self.target.side() {
            Side::Live(target) => verify::words(readout, spans, &target.identity.part),
            Side::Dump(saved, part) => verify::dump_words(saved, readout, spans, constant_of(&self.program), part),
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
        aside(move || question(Registry::new(&map, &stated), consent)).await
    }
}
