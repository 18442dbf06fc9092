//! Whose process is at the other end of a loopback connection, from Linux's table of sockets.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// The table changes while it is read, and can then skip a row.
const READINGS: usize = 3;

/// The user whose socket has the address `local`, and is connected to `remote` or else listens.
/// `None` if there is none on this machine, or the system does not tell.
pub fn owner_of(local: SocketAddr, remote: Option<SocketAddr>) -> Option<u32> {
    let wanted = (canonical(local), remote.map(canonical));
    let tables = std::iter::repeat_n(["/proc/net/tcp", "/proc/net/tcp6"], READINGS).flatten().flat_map(File::open);
    let mut rows = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
    rows.find_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket that its process has closed has no inode, and is listed as root's.
        [_, local, remote, _, _, _, _, user, _, inode, ..] if inode != "0" => {
            let found = (address(local)?, Some(address(remote)?).filter(|remote| remote.port() != 0));
            user.parse().ok().filter(|_| found == wanted)
        }
        _ => None,
    })
}

fn canonical(address: SocketAddr) -> SocketAddr {
    (address.ip().to_canonical(), address.port()).into()
}

/// The address is in words of the machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |at: usize| Some(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip: IpAddr = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => Ipv4Addr::from(bytes).into(),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).into(),
    };
    Some(canonical((ip, u16::from_str_radix(port, 16).ok()?).into()))
}
