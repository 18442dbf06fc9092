//! Child processes that end when we do, and are asked before they are forced.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::base::{ErrorKind, Failure, files, locked};

/// Whether a child can be asked to end. Where it cannot, it is only waited for before it is forced.
pub const CAN_ASK_TO_END: bool = cfg!(unix);
/// How long a child has to obey SIGTERM. Force can leave a probe wedged until it is replugged.
const TERMINATION_GRACE: Duration = Duration::from_secs(3);
const OUTPUT_LIMIT: usize = 1 << 20;

/// What becomes of a child if this process dies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    EndsWithUs,
    /// For a flash write: stopping it halfway is worse than letting it finish.
    OutlivesUs,
}

/// A command with nothing inherited on its standard streams, which carry our protocol.
pub fn command(program: impl AsRef<OsStr>, folder: &Path, search_path: &OsStr) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env("PATH", search_path);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[derive(Debug)]
pub struct Child {
    inner: tokio::process::Child,
    group: Option<Group>,
    fate: Fate,
    tether: system::Tether,
    was_forced: bool,
}

/// A child and whatever it started.
#[derive(Debug, Clone, Copy)]
pub struct Group(u32);

impl Group {
    /// That of the child itself.
    pub fn id(self) -> u32 {
        self.0
    }

    pub fn terminate(self) {
        system::ask_group_to_end(self.0);
    }
}

impl Child {
    pub fn spawn(mut command: Command, fate: Fate) -> Result<Self, Failure> {
        let (inner, tether) = system::spawn(&mut command, fate).map_err(|error| {
            let program = Path::new(command.as_std().get_program());
            Failure::new(ErrorKind::ToolFailed, format!("cannot start {}: {error}", program.display()))
                .next(format!("Check that {} runs from a shell.", files::name_of(program)))
        })?;
        Ok(Self { group: inner.id().map(Group), inner, fate, tether, was_forced: false })
    }

    /// The same, and the child has `file` open too, which keeps a lock from [`crate::base::locks::for_children`].
    pub fn spawn_sharing(command: Command, fate: Fate, file: Option<&File>) -> Result<Self, Failure> {
        let _inherited = file.and_then(system::inheritable);
        Self::spawn(command, fate)
    }

    /// It will end by itself if we die, so Windows need not end it by force.
    pub fn trust_to_end(&self) {
        self.tether.loosen();
    }

    pub fn group(&self) -> Option<Group> {
        self.group
    }

    pub fn take_stdin(&mut self) -> Option<ChildStdin> {
        self.inner.stdin.take()
    }

    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.inner.stdout.take()
    }

    /// Starts collecting the output streams that have not been taken.
    pub fn collect_output(&mut self) -> Output {
        let (changed, updates) = watch::channel(());
        let output = Output { bytes: Arc::default(), updates };
        if let Some(stdout) = self.inner.stdout.take() {
            tokio::spawn(drain(stdout, output.bytes.clone(), changed.clone()));
        }
        if let Some(stderr) = self.inner.stderr.take() {
            tokio::spawn(drain(stderr, output.bytes.clone(), changed));
        }
        output
    }

    /// `None` if the system lost track of it.
    pub async fn wait(&mut self) -> Option<ExitStatus> {
        self.inner.wait().await.ok()
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.inner.try_wait(), Ok(None))
    }

    /// Whether it was forced to end, or has ended with no exit code, as by a signal.
    pub fn was_killed(&mut self) -> bool {
        self.was_forced || matches!(self.inner.try_wait(), Ok(Some(status)) if status.code().is_none())
    }

    /// Gives it `grace` to end by itself, then asks it, and then forces it.
    pub async fn stop(&mut self, grace: Duration) {
        if timeout(grace, self.wait()).await.is_ok() {
            return;
        }
        system::ask_to_end(&self.inner);
        if timeout(TERMINATION_GRACE, self.wait()).await.is_err() {
            self.kill().await;
        }
    }

    pub async fn kill(&mut self) {
        self.was_forced |= !self.has_ended();
        let _ = self.inner.kill().await;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.fate == Fate::EndsWithUs && !self.has_ended() {
            system::ask_to_end(&self.inner);
        }
    }
}

/// The latest output of a child, read as it comes so that the child never blocks on it.
#[derive(Debug)]
pub struct Output {
    bytes: Arc<Mutex<Vec<u8>>>,
    updates: watch::Receiver<()>,
}

impl Output {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&locked(&self.bytes)).into_owned()
    }

    /// Waits until the text has `wanted` in it. False if the streams closed first.
    pub async fn shows(&mut self, wanted: &str) -> bool {
        while !self.text().contains(wanted) {
            if self.updates.changed().await.is_err() {
                return self.text().contains(wanted);
            }
        }
        true
    }

    /// The text of a child that has ended. A daemon that it started may keep the streams open.
    pub async fn final_text(&mut self) -> String {
        let closed = async { while self.updates.changed().await.is_ok() {} };
        let _ = timeout(Duration::from_millis(200), closed).await;
        self.text()
    }
}

async fn drain(mut stream: impl AsyncRead + Unpin, bytes: Arc<Mutex<Vec<u8>>>, changed: watch::Sender<()>) {
    let mut chunk = [0; 4096];
    while let Ok(count @ 1..) = stream.read(&mut chunk).await {
        let mut bytes = locked(&bytes);
        bytes.extend_from_slice(&chunk[..count]);
        if bytes.len() > OUTPUT_LIMIT {
            bytes.drain(..OUTPUT_LIMIT / 2);
        }
        changed.send_replace(());
    }
}
