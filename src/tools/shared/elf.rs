//! The argument `elf_path`, and the ELF that stands in for it when it is left out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{BoardArgs, load_elf};
use crate::base::{ErrorKind, Failure, Topic, files};
use crate::ops::inspect::{Naming, Program};
use crate::session::remembered::{self, Remembered};
use crate::session::{Probe, Session};
use crate::tools::arguments::invalid;
use crate::tools::{Arguments, Param};

/// The ELF of the program on the target. It is never required of a call.
pub struct RunningElf {
    given: Option<PathBuf>,
    board: BoardArgs,
    names_dump: bool,
}

impl Arguments for RunningElf {
    fn params(name: &'static str, about: &'static str) -> Vec<Param> {
        Option::<PathBuf>::params(name, about)
    }

    fn take(name: &str, checked: &Map<String, Value>) -> Option<Self> {
        let (given, board) = (Arguments::take(name, checked)?, BoardArgs::take("", checked)?);
        Some(Self { given, board, names_dump: checked.contains_key("dump_path") })
    }
}

/// The builds that a remembered path can mean, the likelier first.
struct Builds {
    path: PathBuf,
    /// Each with what to say of it, unless the file is as it was.
    builds: Vec<(Arc<Program>, Option<&'static str>)>,
}

impl Builds {
    fn use_one(mut self, index: usize, session: &Session) -> Arc<Program> {
        let (program, change) = self.builds.swap_remove(index);
        session.call.remark(Topic::ElfRecalled, self.path.display().to_string());
        if let Some(change) = change {
            session.call.remark(Topic::ElfChanged, format!("{} {change}.", files::name_of(&self.path)));
        }
        program
    }
}

impl RunningElf {
    pub fn is_given(&self) -> bool {
        self.given.is_some()
    }

    /// For a tool that cannot work without one, and that checks it against the target as it would a given one.
    pub async fn needed(&self, session: &Session) -> Result<Arc<Program>, Failure> {
        if let Some(path) = &self.given {
            return load_elf(path).await;
        }
        let known = if self.names_dump { None } else { self.recall(session, |_, _| true).await? };
        let known = known.ok_or_else(|| {
            invalid(
                "elf_path",
                if self.names_dump { "is needed with a dump" } else { "is needed, as none is remembered" },
            )
            .next("Give the ELF that the target runs.")
        })?;
        let running = if known.builds.len() > 1 { self.running(session, &known).await? } else { None };
        Ok(known.use_one(running.unwrap_or(0), session))
    }

    /// For a tool that can work without one. A remembered ELF that the target does not run must not cost it its verdict.
    pub async fn if_any(&self, session: &Session) -> Result<Option<Arc<Program>>, Failure> {
        match self.names_dump && self.given.is_none() {
            true => Ok(None),
            false => self.if_useful(session, |_, _| true).await,
        }
    }

    /// The same for a board. A remembered ELF takes time to check, so it is left alone unless `is_useful`.
    pub async fn if_useful(
        &self,
        session: &Session,
        is_useful: impl Fn(&Probe, &Program) -> bool,
    ) -> Result<Option<Arc<Program>>, Failure> {
        if let Some(path) = &self.given {
            return load_elf(path).await.map(Some);
        }
        let Some(known) = self.recall(session, is_useful).await? else { return Ok(None) };
        let Some(running) = self.running(session, &known).await? else {
            let name = files::name_of(&known.path);
            session.call.remark(
                Topic::ElfChanged,
                format!("{name} is remembered, but was not seen to run, so it was not used."),
            );
            return Ok(None);
        };
        Ok(Some(known.use_one(running, session)))
    }

    /// The name of the user's file, once one of the others has given a program.
    pub fn file_name(&self, session: &Session) -> Option<String> {
        let recalled = || session.call.remark_on(Topic::ElfRecalled).map(PathBuf::from);
        self.given.clone().or_else(recalled).map(|path| files::name_of(&path))
    }

    async fn recall(
        &self,
        session: &Session,
        is_useful: impl Fn(&Probe, &Program) -> bool,
    ) -> Result<Option<Builds>, Failure> {
        if !remembered::is_any(&session.host) {
            return Ok(None);
        }
        // A flash that is queued before this call changes what is remembered.
        let probe = self.board.probe(session).await?;
        let Some(last) = Remembered::of(&probe) else { return Ok(None) };
        // Another process may have had other roots.
        let Some(path) = admitted(session, &last.path) else { return Ok(None) };
        let mut builds = match load_elf(&path).await.ok() {
            Some(file) if file.is_build(last.checksum) => vec![(file, None)],
            file => {
                let copy = match last.copy(&probe) {
                    Some(copy) => load_elf(&copy).await.ok(),
                    None => None,
                };
                let of_copy = match file {
                    Some(_) => "was rebuilt since it was loaded, so our copy of the loaded build was used",
                    None => "can no longer be read, so our copy of the loaded build was used",
                };
                let of_file = "was rebuilt since it was last used, and the new build was taken";
                [(copy, of_copy), (file, of_file)]
                    .into_iter()
                    .filter_map(|(it, said)| Some((it?, Some(said))))
                    .collect()
            }
        };
        builds.retain(|(program, _)| is_useful(&probe, program));
        Ok((!builds.is_empty()).then_some(Builds { path, builds }))
    }

    /// Which of the builds the target is seen to run. If it cannot be reached, the tool will say so.
    async fn running(&self, session: &Session, known: &Builds) -> Result<Option<usize>, Failure> {
        for (index, (program, _)) in known.builds.iter().enumerate() {
            let runs = async {
                let mut inspector = self.board.inspect(session, Some(program.clone()), Naming::USUAL).await?;
                let (_, identity) = inspector.read_identified(&[]).await?;
                Ok::<_, Failure>(identity.is_verified() && inspector.loaded_build().await.is_none())
            };
            match runs.await {
                Ok(true) => return Ok(Some(index)),
                Ok(false) => {}
                Err(failure)
                    if matches!(failure.kind, ErrorKind::Cancelled | ErrorKind::Timeout | ErrorKind::ProbeBusy) =>
                {
                    return Err(failure);
                }
                Err(_) => break,
            }
        }
        Ok(None)
    }
}

fn admitted(session: &Session, path: &Path) -> Option<PathBuf> {
    session.host.settings.roots.as_ref().map_or_else(|| Some(path.to_owned()), |roots| roots.admit(path, None))
}
