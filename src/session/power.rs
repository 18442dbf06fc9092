//! Running the owner's power-cycle command, and watching the target meanwhile.

use std::time::Duration;

use tokio::time::Instant;

use super::ledger::{Change, Event};
use super::probe::Observed;
use super::{Probe, Sealed, dbgmcu, hold};
use crate::base::{ErrorKind, Failure, Interface, last_lines};
use crate::cortexm::{CPUID, DHCSR};
use crate::engine::process::{self, Child, Fate};
use crate::engine::{Batch, Entry, Op, Reply, Route};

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

pub async fn cycle(probe: &mut Probe, interface: Interface, argv: &[String]) -> Result<PowerWatch, Failure> {
    hold::end_first(probe).await;
    probe.state_mut().console.close().await;
    probe.engine().await?;
    let (call, settings) = (probe.call(), probe.session.host.settings.clone());
    let access_port = probe.state_mut().identity.take().map_or(0, |known| known.route.access_port);
    let (program, arguments) =
        argv.split_first().ok_or_else(|| Failure::new(ErrorKind::BadSetting, "argv is empty"))?;
    let mut command = process::command(program, &probe.folder(), settings.search_path.as_ref());
    command.args(arguments);
    // This reading also clears the core's reset bit. A port that is shut can take long to say so.
    let route = Route { interface, access_port };
    call.allow(settings.tool_timeout);
    let was_shut = poll(probe, route).await?.word_at(DHCSR).is_none();
    // Ended halfway, it would leave the board off.
    let mut child = Child::spawn(command, Fate::OutlivesUs)?;
    let mut output = child.collect_output();
    probe.record(Event::Reset);
    probe.record(Event::Changed(Change::Power));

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
        let before = probe.ledger().now();
        let reply = poll(probe, route).await?;
        watch.take_in(&reply, was_shut || probe.ledger().since(before).is_broken());
        let limit = if watch.went.is_some() { RETURN_WAIT } else { GOING_WAIT };
        if let Some(waited) = since_end {
            watch.command_succeeded = child.wait().await.is_some_and(|status| status.success());
            if watch.came_back.is_some() || waited > limit || !watch.command_succeeded {
                break;
            }
        }
        call.pause(POLL_INTERVAL).await?;
    }
    if watch.came_back.is_some() && watch.reached_the_core {
        probe.record(Event::Reset);
        probe.record(Event::PowerCycled);
        dbgmcu::forget(probe);
    }
    watch.command_output = last_lines(&output.final_text().await, 8);
    Ok(watch)
}

async fn poll(probe: &mut Probe, route: Route) -> Result<Observed, Failure> {
    probe.run(Batch::new(route, Entry::HotPlug, vec![Op::word(CPUID), Op::word(DHCSR)])).await
}

impl PowerWatch {
    /// `has_restarted` says that the core shows a reset, or could not be reached before.
    fn take_in(&mut self, reply: &Reply, has_restarted: bool) {
        match reply.complaint() {
            Some(ErrorKind::NoProbe | ErrorKind::SerialNotFound) => {
                (self.went, self.came_back) = (self.went.or(Some("the probe left the USB bus")), None);
            }
            // Some probes measure no voltage at all, so the target has to be silent too.
            Some(_) if reply.connection.is_unpowered() => {
                (self.went, self.came_back, self.reached_the_core) = (Some("the target's supply dropped"), None, true);
            }
            _ if self.went.is_none() => {}
            _ => match reply.word_at(DHCSR) {
                Some(_) => {
                    self.came_back = Some("the target answered again");
                    self.reached_the_core |= has_restarted;
                }
                None => {
                    self.came_back =
                        reply.connection.voltage.and(Some("its supply returned, though the core does not answer"))
                }
            },
        }
    }
}
