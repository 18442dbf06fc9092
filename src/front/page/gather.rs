//! Keeping the scene up to date, from the record of calls, the pauses, and each process that is running.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::Page;
use super::scene::Scene;
use crate::base::ProbeSerial;
use crate::base::local_socket::{self, Connection};
use crate::session::onlooker::Sight;
use crate::session::pause;
use crate::streams::{Message, name_of_peer};
use crate::tools::activity::Tail;

const INTERVAL: Duration = Duration::from_millis(100);

impl Page {
    /// Until the daemon ends.
    pub(super) async fn gather(self: Arc<Self>) {
        let (host, mut tail, mut peers) = (self.toolbox.host(), Tail::default(), BTreeMap::new());
        while !host.closing.is_cancelled() {
            // Asked first, as a process writes the end of its call before it ends itself.
            let ended = self.scene.borrow().pids_at_work().filter(|&pid| !is_running(pid)).collect::<Vec<_>>();
            let (calls, pauses) = (tail.news(&host.settings), pause::all(&host.settings));
            self.change(|scene| {
                calls.into_iter().for_each(|(call, bytes)| scene.add_call(call, bytes));
                scene.mark_lost_calls(&ended);
                let known = scene.boards.keys().cloned().chain(pauses.into_iter().map(|pause| pause.serial));
                for serial in known.collect::<Vec<_>>() {
                    let is_paused = pause::is_on(&host.settings, &ProbeSerial::as_listed(&serial));
                    if scene.boards.get(&serial).is_none_or(|board| board.is_paused != is_paused) {
                        scene.board(&serial).is_paused = is_paused;
                    }
                }
            });
            self.meet(&mut peers).await;
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// Tells the browsers, if `work` has changed anything.
    pub(super) fn change(&self, work: impl FnOnce(&mut Scene)) {
        self.scene.send_if_modified(|scene| {
            let before = scene.now;
            work(scene);
            scene.now != before
        });
    }

    /// Each process is asked only once, as it begins with all the text that it holds. This one is among them.
    async fn meet(self: &Arc<Self>, met: &mut BTreeMap<String, AbortOnDropHandle<()>>) {
        let sockets: BTreeMap<String, PathBuf> =
            self.toolbox.host().ports.peers().into_iter().map(|path| (name_of_peer(&path), path)).collect();
        met.retain(|name, task| sockets.contains_key(name) || !task.is_finished());
        for (name, path) in sockets {
            if !met.contains_key(&name)
                && let Ok(connection) = local_socket::connect(&path).await
            {
                met.insert(name.clone(), AbortOnDropHandle::new(tokio::spawn(self.clone().follow(name, connection))));
            }
        }
    }

    async fn follow(self: Arc<Self>, name: String, connection: Connection) {
        let _ = self.take_in(&name, connection).await;
        self.change(|scene| {
            scene.kept.remove(&name);
            scene.touch();
        });
    }

    async fn take_in(&self, name: &str, mut connection: Connection) -> io::Result<()> {
        connection.send(&Message::Watch).await?;
        loop {
            let sight = connection.receive().await?;
            self.change(|scene| match sight {
                Sight::Heard(source, pieces) => scene.add_text(source, pieces),
                Sight::Kept(kept) => {
                    scene.kept.insert(name.to_owned(), kept);
                    scene.touch();
                }
            });
        }
    }
}

#[cfg(unix)]
fn is_running(pid: u32) -> bool {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.cast_signed()), None).is_ok()
}

#[cfg(not(unix))]
fn is_running(_: u32) -> bool {
    true
}
