//! What a browser can ask for. It cannot name a tool or a file, so its key can neither flash a board nor read the disk.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Page, source};
use crate::base::{Call, ProbeSerial};
use crate::engine::Freshness;
use crate::ops::flash::{Listed, list_backups};
use crate::ops::inspect::in_background;
use crate::session::console::{find_port, may_reset_on_opening};
use crate::session::pause;

const CALLER: &str = "the person at the page";
/// How long a request for news waits for some.
const NEWS_WAIT: Duration = Duration::from_secs(20);
/// The reply comes with the rest of the text, so this only bounds the wait for a verdict.
const SEND_SECONDS: f64 = 1.0;
const OPEN_SECONDS: f64 = 0.01;

#[derive(Deserialize)]
#[serde(tag = "for", rename_all = "snake_case")]
pub enum Ask {
    News {
        after: Option<u64>,
    },
    /// Lists the probes, and opens their consoles.
    Boards,
    Source {
        call: String,
        frame: usize,
    },
    Board {
        probe: String,
        action: Action,
    },
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Action {
    Pause,
    Resume,
    Release,
    Check,
    Diagnose,
    Listen,
    ReadRtt,
    /// Over the serial console, unless it has an RTT channel.
    Type {
        text: String,
        line_ending: String,
        channel: Option<u8>,
    },
    Backups,
}

impl Page {
    pub(super) async fn act(&self, ask: Ask) -> Result<Value, String> {
        match ask {
            Ask::News { after } => Ok(self.news(after).await),
            Ask::Boards => Ok(self.find_boards().await),
            Ask::Source { call, frame } => {
                let call = self.scene.borrow().call(&call).cloned().ok_or("That call is no longer kept.")?;
                let roots = self.toolbox.host().settings.roots.clone();
                in_background(move || source::around(&call, frame, roots.as_ref())).await.map_err(|it| it.message)
            }
            Ask::Board { probe, action } if self.scene.borrow().boards.contains_key(&probe) => {
                self.act_on(&ProbeSerial::as_listed(&probe), action).await
            }
            Ask::Board { .. } => Err("No such board is known.".into()),
        }
    }

    async fn news(&self, after: Option<u64>) -> Value {
        let (host, mut changes) = (self.toolbox.host(), self.scene.subscribe());
        // A console that is being looked at is not idle.
        host.ports.lines().iter().for_each(|line| _ = line.is_open());
        let changed = async { changes.wait_for(|scene| Some(scene.now) > after).await.is_ok() };
        let _ = tokio::time::timeout(NEWS_WAIT, changed).await;
        let mut news = self.scene.borrow().news(after.unwrap_or_default());
        news["state_folder"] = json!(host.settings.run_folder.parent().map(|folder| folder.display().to_string()));
        news["simulated"] = host.is_simulated().into();
        news
    }

    async fn find_boards(&self) -> Value {
        let (host, mut to_open) = (self.toolbox.host(), Vec::new());
        let listed = host.list(&self.new_call(), Freshness::Unchanged).await;
        self.change(|scene| {
            scene.touch();
            scene.list_trouble = listed.as_ref().err().map(ToString::to_string);
            let Ok(list) = &listed else { return };
            scene.boards.values_mut().for_each(|board| board.is_attached = list.is_whole.then_some(false));
            for probe in &list.probes {
                let board = scene.board(probe.serial.as_str());
                board.name = probe.board.clone().or(board.name.take());
                (board.is_attached, board.port) = (Some(true), find_port(&host.settings, &probe.serial, Some(list)));
                if board.port.as_ref().is_some_and(|port| !may_reset_on_opening(port)) && !board.is_released {
                    to_open.push(probe.serial.clone());
                }
            }
        });
        // One board's long call must not keep another's console closed.
        futures_util::future::join_all(to_open.iter().map(|serial| self.act_on(serial, Action::Listen))).await;
        json!({})
    }

    async fn act_on(&self, serial: &ProbeSerial, action: Action) -> Result<Value, String> {
        let (settings, mut call) = (&self.toolbox.host().settings, self.new_call());
        let saved = |outcome: std::io::Result<()>| {
            outcome
                .map(|()| json!({}))
                .map_err(|error| format!("That could not be saved in the state folder: {error}."))
        };
        let (tool, mut arguments) = match action {
            Action::Pause => {
                let listed = self.scene.borrow().boards.get(serial.as_str()).and_then(|board| board.port.clone());
                let port = listed.or_else(|| find_port(settings, serial, None));
                return saved(pause::begin(settings, serial, port.map(|port| port.path)));
            }
            Action::Resume => return saved(pause::lift(settings, serial)),
            Action::Backups => {
                let (settings, folder) = (settings.clone(), serial.file_stem());
                let all =
                    in_background(move || Ok(list_backups(&settings))).await.map_err(|failure| failure.message)?;
                return Ok(all.iter().filter(|backup| backup.probe_serial == folder).map(Listed::to_json).collect());
            }
            Action::Release => {
                self.change(|scene| scene.board(serial.as_str()).is_released = true);
                ("release_probe", json!({}))
            }
            Action::Check => ("board_state", json!({})),
            Action::Diagnose => ("diagnose", json!({})),
            Action::Listen => {
                self.change(|scene| scene.board(serial.as_str()).is_released = false);
                // A follower does not look at the core when no text comes, and is not in the timeline.
                call = call.following(true);
                ("capture_console", json!({"cursor": 0, "max_bytes": 256, "seconds": OPEN_SECONDS}))
            }
            Action::ReadRtt => {
                ("capture_rtt", json!({"keep_reading": true, "seconds": SEND_SECONDS, "expect": "(?s)."}))
            }
            Action::Type { text, line_ending, channel } => {
                let mut arguments = json!({"text": text, "line_ending": line_ending, "seconds": SEND_SECONDS});
                if let Some(channel) = channel {
                    (arguments["via"], arguments["channel"]) = ("rtt".into(), channel.into());
                }
                ("send_console", arguments)
            }
        };
        if serial.is_selectable() {
            arguments["probe_serial"] = serial.as_str().into();
        }
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        Ok(self.toolbox.call(self.toolbox.find(tool)?, arguments, Arc::new(call)).await.into_json())
    }

    fn new_call(&self) -> Call {
        self.toolbox.new_call(CALLER).for_page(true)
    }
}
