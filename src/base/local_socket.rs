//! Lines of JSON between processes of one user on one machine. No network can reach these sockets.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Lines};

pub async fn send_line(to: &mut (impl AsyncWrite + Unpin + ?Sized), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line).await?;
    to.flush().await
}

pub struct Connection {
    lines: Lines<BufReader<Box<dyn AsyncRead + Send + Unpin>>>,
    writer: Box<dyn AsyncWrite + Send + Unpin>,
}

impl Connection {
    fn over(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self { lines: BufReader::new(Box::new(reader) as Box<_>).lines(), writer: Box::new(writer) }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        send_line(&mut self.writer, message).await
    }

    /// Nothing is lost if this is dropped before it has returned.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(serde_json::from_str(&self.lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?)?)
    }
}

pub struct Listener {
    #[cfg(unix)]
    socket: tokio::net::UnixListener,
    #[cfg(windows)]
    pipe: (String, tokio::net::windows::named_pipe::NamedPipeServer),
}

#[cfg(unix)]
impl Listener {
    /// Makes the folder, and closes it to other users.
    pub fn bind(path: &Path) -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let folder = path.parent().unwrap_or(path);
        std::fs::create_dir_all(folder)?;
        std::fs::set_permissions(folder, std::fs::Permissions::from_mode(0o700))?;
        let (path, _folder) = shortened(path)?;
        Ok(Self { socket: tokio::net::UnixListener::bind(path)? })
    }

    pub async fn accept(&mut self) -> io::Result<Connection> {
        Ok(Connection::over(self.socket.accept().await?.0))
    }
}

#[cfg(unix)]
pub async fn connect(path: &Path) -> io::Result<Connection> {
    let (path, _folder) = shortened(path)?;
    Ok(Connection::over(tokio::net::UnixStream::connect(path).await?))
}

/// A socket's path may have about 100 bytes. Linux also reaches it through its folder, while that is open.
#[cfg(unix)]
fn shortened(path: &Path) -> io::Result<(PathBuf, Option<std::fs::File>)> {
    use std::os::fd::AsRawFd;
    let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| Path::new("/proc/self/fd").is_dir())
    else {
        return Ok((path.to_owned(), None));
    };
    let folder = std::fs::File::open(folder)?;
    Ok((Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name), Some(folder)))
}

/// The file at `path` has the pipe's name, which nobody can guess. Other users cannot write to a pipe.
#[cfg(windows)]
impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let number = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let name = format!(r"\\.\pipe\stlink-witness-{number:016x}");
        let pipe = tokio::net::windows::named_pipe::ServerOptions::new().first_pipe_instance(true).create(&name)?;
        super::files::write_whole(path, name.as_bytes())?;
        Ok(Self { pipe: (name, pipe) })
    }

    pub async fn accept(&mut self) -> io::Result<Connection> {
        let (name, waiting) = &mut self.pipe;
        waiting.connect().await?;
        let next = tokio::net::windows::named_pipe::ServerOptions::new().create(name)?;
        Ok(Connection::over(std::mem::replace(waiting, next)))
    }
}

#[cfg(windows)]
pub async fn connect(path: &Path) -> io::Result<Connection> {
    let name = PathBuf::from(std::fs::read_to_string(path)?);
    Ok(Connection::over(tokio::net::windows::named_pipe::ClientOptions::new().open(name)?))
}
