//! Running the owner's power-cycle command or switching a meter's supply, and watching the target meanwhile.

use std::time::Duration;

use tokio::time::Instant;

use super::ledger::{Change, Event};
use super::probe::Observed;
use super::supply::{OFF_TIME, Supply, SupplyConsent};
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
    let (call, settings) = (probe.call(), probe.session.host.settings.clone());
    let (program, arguments) =
        argv.split_first().ok_or_else(|| Failure::new(ErrorKind::BadSetting, "argv is empty"))?;
    let mut command = process::command(program, &probe.folder(), settings.search_path.as_ref());
    command.args(arguments);
    let mut watcher = Watcher::begin(probe, interface).await?;
    // Ended halfway, it would leave the board off.
    let mut child = Child::spawn(command, Fate::OutlivesUs)?;
    let mut output = child.collect_output();
    probe.record(Event::Reset);
    probe.record(Event::Changed(Change::Power));

    let (started, mut ended) = (Instant::now(), None);
    loop {
        if started.elapsed() > COMMAND_LIMIT {
            child.stop(Duration::ZERO).await;
        }
        let since_end = child.has_ended().then(|| ended.get_or_insert_with(Instant::now).elapsed());
        let watch = watcher.look(probe).await?;
        let limit = if watch.went.is_some() { RETURN_WAIT } else { GOING_WAIT };
        if let Some(waited) = since_end {
            watch.command_succeeded = child.wait().await.is_some_and(|status| status.success());
            if watch.came_back.is_some() || waited > limit || !watch.command_succeeded {
                break;
            }
        }
        call.pause(POLL_INTERVAL).await?;
    }
    Ok(PowerWatch { command_output: last_lines(&output.final_text().await, 8), ..watcher.end(probe) })
}

pub async fn cycle_by_meter(
    probe: &mut Probe,
    interface: Interface,
    supply: &mut Supply,
    consent: SupplyConsent,
) -> Result<PowerWatch, Failure> {
    supply.check_voltage(consent)?;
    let mut watcher = Watcher::begin(probe, interface).await?;
    let going = async {
        supply.switch(Some(probe), consent, false).await?;
        tokio::time::sleep(OFF_TIME).await;
        watcher.wait(probe, GOING_WAIT, |watch| watch.went.is_some()).await
    };
    // However that ends, the board is not left off.
    let going = going.await;
    supply.switch(Some(probe), consent, true).await.and(going)?;
    watcher.wait(probe, RETURN_WAIT, |watch| watch.went.is_none() || watch.came_back.is_some()).await?;
    Ok(PowerWatch { command_succeeded: true, ..watcher.end(probe) })
}

struct Watcher {
    route: Route,
    was_shut: bool,
    watch: PowerWatch,
}

impl Watcher {
    async fn begin(probe: &mut Probe, interface: Interface) -> Result<Self, Failure> {
        hold::end_first(probe).await;
        probe.state_mut().console.close().await;
        probe.engine().await?;
        let access_port = probe.state_mut().identity.take().map_or(0, |known| known.route.access_port);
        // This reading also clears the core's reset bit. A port that is shut can take long to say so.
        let route = Route { interface, access_port };
        probe.call().allow(probe.session.host.settings.tool_timeout);
        let was_shut = poll(probe, route).await?.word_at(DHCSR).is_none();
        let watch = PowerWatch {
            command_succeeded: false,
            command_output: String::new(),
            went: None,
            came_back: None,
            reached_the_core: false,
            _sealed: Sealed,
        };
        Ok(Self { route, was_shut, watch })
    }

    async fn look(&mut self, probe: &mut Probe) -> Result<&mut PowerWatch, Failure> {
        let before = probe.ledger().now();
        let reply = poll(probe, self.route).await?;
        self.watch.take_in(&reply, self.was_shut || probe.ledger().since(before).is_broken());
        Ok(&mut self.watch)
    }

    async fn wait(
        &mut self,
        probe: &mut Probe,
        limit: Duration,
        is_seen: fn(&PowerWatch) -> bool,
    ) -> Result<(), Failure> {
        let started = Instant::now();
        while !is_seen(self.look(probe).await?) && started.elapsed() < limit {
            probe.call().pause(POLL_INTERVAL).await?;
        }
        Ok(())
    }

    fn end(self, probe: &mut Probe) -> PowerWatch {
        if self.watch.came_back.is_some() && self.watch.reached_the_core {
            probe.record(Event::Reset);
            probe.record(Event::PowerCycled);
            dbgmcu::forget(probe);
        }
        self.watch
    }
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
