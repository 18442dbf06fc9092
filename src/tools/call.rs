//! What a tool is given to work with.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::arguments::{Arguments, invalid};
use super::report;
use crate::base::{ErrorKind, Failure, Interface};
use crate::effects::Consent;
use crate::image::{Format, Image};
use crate::inspect::{Inspector, Program, Source, aside};
use crate::probe::{Errand, Journal, Lease, Listen, Patterns, Reach, Station, Target, is_shut_out};

const DEFAULT_SETTLE: Duration = Duration::from_millis(100);
const DEFAULT_START_WINDOW: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Call {
    pub station: Arc<Station>,
    pub errand: Arc<Errand>,
    pub args: Arguments,
}

impl Call {
    pub fn journal(&self) -> &Journal {
        &self.errand.journal
    }

    /// Sets a field of the result. It is reported however the call ends.
    pub fn note(&self, field: &str, value: impl Into<Value>) {
        self.journal().note(field, value);
    }

    pub fn note_all(&self, fields: impl IntoIterator<Item = (String, Value)>) {
        fields.into_iter().for_each(|(field, value)| self.note(&field, value));
    }

    pub async fn lease(&self) -> Result<Lease, Failure> {
        self.station.lease(&self.errand, self.args.serial("probe_serial")).await
    }

    pub fn interface(&self) -> Interface {
        if self.args.text("interface") == Some("jtag") { Interface::Jtag } else { Interface::Swd }
    }

    pub fn reach(&self, may_reset: bool) -> Reach {
        let access_port = self.args.number("access_port").and_then(|port| u8::try_from(port).ok());
        Reach { interface: self.interface(), access_port, may_reset, afresh: false }
    }

    /// For a tool that takes `allow_reset`: what a failure to get in should say.
    pub fn offer_reset(&self, mut failure: Failure) -> Failure {
        if is_shut_out(&failure) && self.args.flag("allow_reset") != Some(true) {
            let offer =
                "allow_reset: true gets in by a reset, which restarts the program and loses the state that it is in.";
            failure.next_step = Some(failure.next_step.map_or(offer.to_owned(), |step| format!("{offer} {step}")));
        }
        failure
    }

    /// The target, for a tool that must leave the program running.
    pub async fn running_target(&self) -> Result<Target, Failure> {
        self.lease().await?.reach(self.reach(false)).await
    }

    /// The target, for a tool that is going to reset it anyway.
    pub async fn resettable_target(&self) -> Result<Target, Failure> {
        self.lease().await?.reach(self.reach(true)).await
    }

    pub fn required_path(&self, name: &str) -> Result<PathBuf, Failure> {
        self.args.path(name).map(PathBuf::from).ok_or_else(|| invalid(name, "is required"))
    }

    /// Reads the firmware file that the argument `name` gives.
    pub async fn image(&self, name: &str) -> Result<Image, Failure> {
        let path = self.required_path(name)?;
        self.note(name, path.to_string_lossy());
        aside(move || Image::read(&path)).await
    }

    pub async fn elf(&self) -> Result<Image, Failure> {
        let image = self.image("elf_path").await?;
        check_is_elf(&image).map(|()| image)
    }

    /// The program that `elf_path` gives, if it is given. It is parsed once for each build.
    pub async fn program(&self) -> Result<Option<Arc<Program>>, Failure> {
        let Some(path) = self.args.path("elf_path") else { return Ok(None) };
        let program = Program::load(path.to_owned()).await?;
        check_is_elf(&program.image).map(|()| Some(program))
    }

    /// The path in `symbol`, and an inspector of its program. A wrong name costs no launch.
    pub async fn symbol(&self) -> Result<(&str, Inspector), Failure> {
        let (path, program) = self.known_symbol().await?;
        Ok((path, self.inspector(Some(program)).await?))
    }

    /// The path in `symbol`, and the program that has it.
    pub async fn known_symbol(&self) -> Result<(&str, Arc<Program>), Failure> {
        let path = self.args.text("symbol").unwrap_or_default().trim();
        let program = self.program().await?.ok_or_else(|| invalid("elf_path", "is needed with `symbol`"))?;
        drop(program.names().await?.resolve(path)?);
        Ok((path, program))
    }

    /// The dump that `dump_path` gives, or else the running target.
    pub async fn source(&self, program: Option<Arc<Program>>) -> Result<Source, Failure> {
        let Some(path) = self.args.path("dump_path") else { return Ok(self.inspector(program).await?.into()) };
        if let Some(name) = ["probe_serial", "interface", "access_port"].into_iter().find(|name| self.args.has(name)) {
            return Err(invalid(name, "is for a board, and `dump_path` reads a file").next("Leave out one of the two."));
        }
        let source = Source::of_dump(&self.station, path.to_owned(), program, self.args.text("svd")).await?;
        source.dump().into_iter().for_each(|saved| report::dump(self, saved));
        Ok(source)
    }

    /// The running target, to be read under this call's `svd` and `read_effects_ok`.
    pub async fn inspector(&self, program: Option<Arc<Program>>) -> Result<Inspector, Failure> {
        self.inspector_of(self.running_target().await?, program)
    }

    pub fn inspector_of(&self, target: Target, program: Option<Arc<Program>>) -> Result<Inspector, Failure> {
        let consent = Consent::from_argument(self.args.flag("read_effects_ok").unwrap_or(false));
        Inspector::new(&self.station, target, program, self.args.text("svd"), consent)
    }

    /// The image for flash. Only a .bin takes an address.
    pub async fn flash_image(&self) -> Result<(Image, Option<u32>), Failure> {
        let (image, address) = (self.image("image_path").await?, self.args.number("address"));
        if address.is_some() && image.format != Format::Bin {
            return Err(
                invalid("address", "is only for a .bin: this file carries its own").next("Leave out `address`.")
            );
        }
        Ok((image, address))
    }

    pub fn patterns(&self) -> Patterns {
        Patterns { expect: self.args.pattern("expect"), fail_on: self.args.pattern("fail_on") }
    }

    /// How to listen to a program that this call starts.
    pub fn start_watch(&self) -> Listen {
        Listen {
            patterns: self.patterns(),
            window: self.args.seconds("console_seconds").unwrap_or(DEFAULT_START_WINDOW),
            settle: self.args.seconds("settle_seconds").unwrap_or(DEFAULT_SETTLE),
        }
    }

    /// The first argument given that is about watching a start.
    pub fn watch_argument(&self) -> Option<&'static str> {
        ["expect", "fail_on", "console_seconds", "settle_seconds", "console"]
            .into_iter()
            .find(|name| self.args.has(name))
    }
}

fn check_is_elf(image: &Image) -> Result<(), Failure> {
    match image.format {
        Format::Elf => Ok(()),
        Format::Hex | Format::Bin => Err(Failure::new(ErrorKind::ImageInvalid, "`elf_path` is not an ELF file")
            .next("Give the ELF that the linker made. HEX and .bin files go to flash_firmware.")),
    }
}
