//! Child processes that end when we do, and are asked before they are forced.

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

/// How long a child has to obey SIGTERM. SIGKILL can leave a probe wedged until it is replugged.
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
        system::terminate_group(self.0);
    }
}

impl Child {
    pub fn spawn(mut command: Command, fate: Fate) -> Result<Self, Failure> {
        system::prepare(&mut command, fate);
        let inner = command.spawn().map_err(|error| {
            let program = Path::new(command.as_std().get_program());
            Failure::new(ErrorKind::ToolFailed, format!("cannot start {}: {error}", program.display()))
                .next(format!("Check that {} runs from a shell.", files::name_of(program)))
        })?;
        Ok(Self { group: inner.id().map(Group), inner, fate })
    }

    /// The same, and the child has `file` open too, which on Unix keeps a lock on it.
    pub fn spawn_sharing(command: Command, fate: Fate, file: Option<&File>) -> Result<Self, Failure> {
        let _inherited = file.and_then(system::inheritable);
        Self::spawn(command, fate)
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

    /// Whether it has ended with no exit code, as by a signal.
    pub fn was_killed(&mut self) -> bool {
        matches!(self.inner.try_wait(), Ok(Some(status)) if status.code().is_none())
    }

    /// Gives it `grace` to end by itself, then SIGTERM, then SIGKILL.
    pub async fn stop(&mut self, grace: Duration) {
        if timeout(grace, self.wait()).await.is_ok() {
            return;
        }
        system::terminate(&mut self.inner);
        if timeout(TERMINATION_GRACE, self.wait()).await.is_err() {
            self.kill().await;
        }
    }

    pub async fn kill(&mut self) {
        let _ = self.inner.kill().await;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.fate == Fate::EndsWithUs && !self.has_ended() {
            system::terminate(&mut self.inner);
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

#[cfg(unix)]
mod system {
    use nix::sys::signal::{Signal, kill, killpg};
    use nix::unistd::Pid;

    use super::{Command, Fate, File};

    pub fn prepare(command: &mut Command, fate: Fate) {
        // In its own group, a Ctrl-C meant for us does not reach it.
        command.process_group(0);
        if fate == Fate::EndsWithUs {
            end_with_parent(command);
        }
    }

    /// Children are spawned on one thread, so no other gets this copy.
    pub fn inheritable(file: &File) -> Option<std::os::fd::OwnedFd> {
        nix::unistd::dup(file).ok()
    }

    /// The signal follows the spawning thread, so children are spawned on the runtime's only one.
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "the crates that wrap this send SIGKILL")]
    fn end_with_parent(command: &mut Command) {
        // SAFETY: the hook makes one system call and does not allocate.
        unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?)) };
    }

    #[cfg(not(target_os = "linux"))]
    fn end_with_parent(_: &mut Command) {}

    pub fn terminate(child: &mut tokio::process::Child) {
        if let Some(id) = child.id() {
            let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
        }
    }

    pub fn terminate_group(id: u32) {
        let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGTERM);
    }
}

#[cfg(not(unix))]
mod system {
    use super::{Command, Fate, File};

    pub fn prepare(_: &mut Command, _: Fate) {}

    pub fn inheritable(_: &File) -> Option<File> {
        None
    }

    pub fn terminate(child: &mut tokio::process::Child) {
        let _ = child.start_kill();
    }

    pub fn terminate_group(_: u32) {}
}
