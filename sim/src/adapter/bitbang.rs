//! An adapter that is no ST-LINK: OpenOCD's `remote_bitbang`, which sends a character for each change of the pins.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::jtag::Chain;
use super::{RETRY_INTERVAL, hang, has_left};
use crate::board::Board;
use crate::link::Hub;
use crate::lock;
use crate::mishap::Mishap;

/// Serves one client at a time, until a connection arrives with `stopping` set. Others are turned away.
pub fn serve_jtag(hub: &Arc<Hub>, index: usize, listener: &TcpListener) {
    let mut user = std::sync::Weak::<TcpStream>::new();
    for stream in listener.incoming().flatten().map(Arc::new) {
        if hub.stopping.load(Ordering::Relaxed) {
            return;
        }
        if user.upgrade().is_none_or(|user| has_left(&user)) {
            user = Arc::downgrade(&stream);
            let hub = hub.clone();
            std::thread::spawn(move || serve(&stream, &hub, &hub.boards[index]));
        }
    }
}

fn serve(mut stream: &TcpStream, hub: &Hub, board: &Mutex<Board>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let Some(ids) = lock(board).model.jtag_ids() else { return Ok(()) };
    let (mut chain, mut tck) = (Chain::new(ids), false);
    lock(board).connect_port();
    let mut input = [0; 4096];
    loop {
        let len = stream.read(&mut input)?;
        while lock(board).probe_blocks() && !has_left(stream) {
            std::thread::sleep(RETRY_INTERVAL);
        }
        let mut board = lock(board);
        if len == 0 || board.unplugged || hub.stopping.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut output = Vec::new();
        for &command in &input[..len] {
            match command {
                // Three bits: TCK, TMS and TDI.
                b'0'..=b'7' => {
                    let was_high = std::mem::replace(&mut tck, command & 4 != 0);
                    if tck && !was_high {
                        chain.clock(command & 2 != 0, command & 1 != 0, &mut board);
                    }
                }
                b'R' => output.push(b'0' + u8::from(chain.tdo())),
                // Two bits: TRST and SRST.
                b'r'..=b'u' => {
                    board.drive_reset((command - b'r') & 1 != 0);
                    if command >= b't' {
                        chain.reset(&mut board);
                    }
                }
                b'B' | b'b' => {}
                _ => return Ok(()),
            }
            match (std::mem::take(&mut chain.steps) > 0).then(|| board.count_step()).flatten() {
                Some(Mishap::Kill) => return Ok(()),
                Some(Mishap::Hang) => {
                    drop(board);
                    return Err(hang(stream));
                }
                _ => {}
            }
        }
        drop(board);
        stream.write_all(&output)?;
    }
}
