//! Which board or dump a call is about, and how its registers are named.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::{Advice, Failure, Interface, ProbeSerial};
use crate::effects::Consent;
use crate::ops::inspect::{Inspector, Naming, Program, Source};
use crate::reports::{DumpOrigin, Nested, report};
use crate::session::{Board, Probe, Reach, Readable, Recovery, Session, identify};
use crate::tools::arguments::{Within, arguments, choice, invalid};

choice!(Interface { "swd" => Self::Swd, "jtag" => Self::Jtag });

arguments! {
    pub struct BoardArgs {
        /// From list_probes.
        probe_serial: Option<ProbeSerial>,
        /// Default swd.
        interface: Option<Interface>,
        /// For a second core.
        access_port: Option<Within<0, 255>>,
    }
}

impl BoardArgs {
    /// Waits for the probe's earlier calls.
    pub async fn probe(&self, session: &Session) -> Result<Probe, Failure> {
        session.probe(self.probe_serial.clone()).await
    }

    pub fn reach(&self, recovery: Recovery) -> Reach {
        let access_port = self.access_port.and_then(|port| u8::try_from(port.0).ok());
        Reach { interface: self.interface.unwrap_or(Interface::Swd), access_port, recovery }
    }

    pub async fn connect(&self, session: &Session, recovery: Recovery) -> Result<Board, Failure> {
        identify::connect(self.probe(session).await?, self.reach(recovery)).await
    }

    /// The board, to be read while its program runs. With a `program`, it can be read by name.
    pub async fn inspect(
        &self,
        session: &Session,
        program: Option<Arc<Program>>,
        naming: Naming<'_>,
    ) -> Result<Inspector, Failure> {
        Inspector::new(self.connect(session, Recovery::None).await?, program, naming)
    }
}

/// For a tool that takes `allow_reset`: what a failure to get in should say.
pub fn offer_reset(mut failure: Failure, recovery: Recovery) -> Failure {
    if identify::is_shut_out(&failure) && recovery == Recovery::None {
        let offer =
            "allow_reset: true gets in by a reset, which restarts the program and loses the state that it is in.";
        failure.next_step = Some(Advice::new(offer).and(failure.next_step.unwrap_or_default()));
    }
    failure
}

arguments! {
    pub struct SourceArgs {
        /// Read this dump, not a board.
        dump_path: Option<PathBuf>,
        board: BoardArgs,
    }
}

report! {
    pub struct SourceReport {
        /// The dump that was read in place of a board.
        from_dump: Nested<DumpOrigin>,
    }
}

impl SourceArgs {
    /// The dump, or else the running board.
    pub async fn open(
        &self,
        session: &Session,
        program: Option<Arc<Program>>,
        naming: Naming<'_>,
        report: &mut SourceReport,
    ) -> Result<Source, Failure> {
        let Some(path) = &self.dump_path else { return Ok(self.board.inspect(session, program, naming).await?.into()) };
        let BoardArgs { probe_serial, interface, access_port } = &self.board;
        let given = [
            ("probe_serial", probe_serial.is_some()),
            ("interface", interface.is_some()),
            ("access_port", access_port.is_some()),
        ];
        if let Some((name, _)) = given.into_iter().find(|(_, is_given)| *is_given) {
            return Err(invalid(name, "is for a board, and `dump_path` reads a file").next("Leave out one of the two."));
        }
        let source = Source::of_dump(session, path.clone(), program, naming).await?;
        report.from_dump = Nested(source.target.dump().map(DumpOrigin::of).unwrap_or_default());
        Ok(source)
    }
}

arguments! {
    pub struct RegisterArgs {
        /// Such as STM32F407. Default: the chip's.
        svd: Option<String>,
        /// Read even a register that a read changes.
        read_effects_ok: bool,
    }
}

impl RegisterArgs {
    pub fn naming(&self) -> Naming<'_> {
        Naming { svd: self.svd.as_deref(), consent: Consent::from_argument(self.read_effects_ok) }
    }
}
