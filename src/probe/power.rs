//! Running the owner's power-cycle command, and watching the target meanwhile.

use std::time::Duration;

use tokio::time::Instant;

use super::launch::Route;
use super::{Lease, Sealed, Seen};
use crate::base::{ErrorKind, Failure, Interface, last_lines};
use crate::clt::process::{self, Child, Fate};
use crate::clt::programmer::{Mode, Step, Transcript};
use crate::cortexm::{CPUID, DHCSR, Dhcsr};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const COMMAND_LIMIT: Duration = Duration::from_secs(25);
/// After the command has ended: how long the power may take to go, and then to come back.
const GOING_WAIT: Duration = Duration::from_secs(2);
const RETURN_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub struct PowerWatch {
    pub command_succeeded: bool,
    pub command_output: String,
    /// What showed that the power was off.
    pub went: Option<&'static str>,
    /// What showed, after that, that it was on again.
    pub came_back: Option<&'static str>,
    /// It was the target's power, and not only the probe's.
    pub reached_the_core: bool,
    pub(super) _sealed: Sealed,
}

impl Lease {
    pub async fn power_cycle(&mut self, interface: Interface, argv: &[String]) -> Result<PowerWatch, Failure> {
        self.release_first().await;
        self.state().console.close().await;
        drop(self.clear_the_way().await?);
        let access_port = self.state().identity.take().map_or(0, |known| known.route.access_port);
        let (program, arguments) =
            argv.split_first().ok_or_else(|| Failure::new(ErrorKind::BadSetting, "argv is empty"))?;
        let mut command = process::command(program, &self.folder(), self.station.settings.search_path.as_ref());
        command.args(arguments);
        // This reading also clears the core's reset bit. A port that is shut can take long to say so.
        let route = Route { interface, access_port };
        self.errand.allow(self.station.settings.tool_timeout);
        let was_shut = self.poll(route).await?.word_at(DHCSR).is_none();
        // Ended halfway, it would leave the board off.
        let mut child = Child::spawn(command, Fate::OutlivesUs)?;
        let mut output = child.collect_output();
        self.journal().reset(Seen::Unknown);
        self.journal().changed("power: the power-cycle command was run");

        let mut watch = PowerWatch {
            command_succeeded: false,
            command_output: String::new(),
            went: None,
            came_back: None,
            reached_the_core: false,
            _sealed: Sealed,
        };
        let (started, mut ended) = (Instant::now(), None);
        loop {
            if started.elapsed() > COMMAND_LIMIT {
                child.stop(Duration::ZERO).await;
            }
            let since_end = child.has_ended().then(|| ended.get_or_insert_with(Instant::now).elapsed());
            watch.take_in(&self.poll(route).await?, was_shut);
            let patience = if watch.went.is_some() { RETURN_WAIT } else { GOING_WAIT };
            if let Some(waited) = since_end {
                watch.command_succeeded = child.wait().await.is_some_and(|status| status.success());
                if watch.came_back.is_some() || waited > patience || !watch.command_succeeded {
                    break;
                }
            }
            self.errand.pause(POLL_INTERVAL).await?;
        }
        if watch.came_back.is_some() && watch.reached_the_core {
            self.journal().reset(Seen::Yes);
            self.note_reset_seen();
            self.recall_power_cycle();
        }
        watch.command_output = last_lines(&output.final_text().await, 8);
        Ok(watch)
    }

    async fn poll(&mut self, route: Route) -> Result<Transcript, Failure> {
        self.run_programmer(route, Mode::HotPlug, &[Step::word(CPUID), Step::word(DHCSR)], None).await
    }
}

impl PowerWatch {
    fn take_in(&mut self, transcript: &Transcript, was_shut: bool) {
        match transcript.error_kind() {
            Some(ErrorKind::NoProbe | ErrorKind::SerialNotFound) => {
                (self.went, self.came_back) = (self.went.or(Some("the probe left the USB bus")), None);
            }
            // Some probes measure no voltage at all, so the target has to be silent too.
            Some(_) if transcript.banner.is_unpowered() => {
                (self.went, self.came_back, self.reached_the_core) = (Some("the target's supply dropped"), None, true);
            }
            _ if self.went.is_none() => {}
            _ => match transcript.word_at(DHCSR) {
                Some(word) => {
                    self.came_back = Some("the target answered again");
                    self.reached_the_core |= was_shut || Dhcsr(word).reset_since_last_read();
                }
                None => {
                    self.came_back =
                        transcript.banner.voltage.and(Some("its supply returned, though the core does not answer"))
                }
            },
        }
    }
}
