//! All that the page shows, in bounded memory. Each change has a number, so a browser asks for what came after its last.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use serde_json::{Value, json};

use crate::session::onlooker::{Kept, Source, device_at};
use crate::streams::{Piece, Port};
use crate::tools::activity::Activity;

const CALLS_KEPT: usize = 1000;
const CALL_BYTES: usize = 8 << 20;
/// For each console and RTT channel.
const TEXT_BYTES: usize = 8 << 20;
/// What a piece costs beside its text.
const PIECE_BYTES: usize = 64;
/// An answer ends with the change that takes it past this, so that the browser is never busy for long.
const ANSWER_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Scene {
    /// The number of the latest change.
    pub now: u64,
    /// By probe.
    pub boards: BTreeMap<String, Board>,
    /// Why the last listing failed.
    pub list_trouble: Option<String>,
    /// By process and probe.
    pub kept: BTreeMap<String, BTreeMap<String, Kept>>,
    calls: Shelf<Call>,
    /// By probe, and RTT channel unless it is the console.
    texts: BTreeMap<(String, Option<usize>), Shelf<Piece>>,
}

#[derive(Default, Serialize)]
pub struct Board {
    pub name: Option<String>,
    /// `None` until a listing or a call has shown it.
    pub is_attached: Option<bool>,
    pub is_paused: bool,
    #[serde(skip)]
    pub port: Option<Port>,
    /// The person has released it, so its console is not opened unasked.
    #[serde(skip)]
    pub is_released: bool,
}

#[derive(Serialize)]
struct Call {
    #[serde(flatten)]
    activity: Activity,
    /// Its process ended before it did.
    is_lost: bool,
}

impl Call {
    fn running_in(&self) -> Option<u32> {
        (self.activity.ended.is_none() && !self.is_lost).then_some(self.activity.pid)
    }
}

/// The newest items that fit, each with the number of its change and its size.
struct Shelf<T> {
    items: VecDeque<(u64, usize, T)>,
    bytes: usize,
    /// The number of the last item that was dropped.
    dropped: u64,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), bytes: 0, dropped: 0 }
    }
}

impl<T> Shelf<T> {
    fn push(&mut self, entry: (u64, usize, T), most_items: usize, most_bytes: usize) {
        self.bytes += entry.1;
        self.items.push_back(entry);
        while (self.items.len() > most_items || self.bytes > most_bytes)
            && let Some((number, bytes, _)) = self.items.pop_front()
        {
            (self.bytes, self.dropped) = (self.bytes - bytes, number);
        }
    }

    fn take(&mut self, is_it: impl Fn(&T) -> bool) -> Option<(usize, T)> {
        let (_, bytes, item) = self.items.remove(self.items.iter().rposition(|entry| is_it(&entry.2))?)?;
        self.bytes -= bytes;
        Some((bytes, item))
    }

    fn after(&self, number: u64) -> impl Iterator<Item = &(u64, usize, T)> {
        self.items.range(self.items.partition_point(|entry| entry.0 <= number)..)
    }

    fn between(&self, after: u64, last: u64) -> Vec<&T> {
        self.after(after).take_while(|entry| entry.0 <= last).map(|entry| &entry.2).collect()
    }
}

impl Scene {
    /// Returns the number of the change.
    pub fn touch(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    pub fn board(&mut self, serial: &str) -> &mut Board {
        self.touch();
        self.boards.entry(serial.to_owned()).or_default()
    }

    /// A call's end takes the place of its beginning.
    pub fn add_call(&mut self, activity: Activity, bytes: usize) {
        // Any other result may be about a serial that was mistyped.
        let is_verified = activity.result.get("status").is_some_and(|status| status == "verified");
        if let Some(serial) = activity.probe.as_ref().filter(|_| is_verified && activity.tool != "release_probe") {
            self.board(serial).is_attached = Some(true);
        }
        self.calls.take(|call| call.activity.id == activity.id);
        self.shelve(Call { activity, is_lost: false }, bytes);
    }

    /// The processes that have a call running.
    pub fn pids_at_work(&self) -> impl Iterator<Item = u32> {
        self.calls.items.iter().filter_map(|entry| entry.2.running_in())
    }

    pub fn mark_lost_calls(&mut self, ended: &[u32]) {
        while let Some((bytes, call)) =
            self.calls.take(|call| call.running_in().is_some_and(|pid| ended.contains(&pid)))
        {
            self.shelve(Call { is_lost: true, ..call }, bytes);
        }
    }

    fn shelve(&mut self, call: Call, bytes: usize) {
        let number = self.touch();
        self.calls.push((number, bytes, call), CALLS_KEPT, CALL_BYTES);
    }

    pub fn call(&self, id: &str) -> Option<&Activity> {
        self.calls.items.iter().map(|entry| &entry.2.activity).find(|activity| activity.id == id)
    }

    /// Text from a port that is no board's console is dropped.
    pub fn add_text(&mut self, source: Source, pieces: Vec<Piece>) {
        let key = match source {
            Source::Rtt { probe, channel } => (probe, Some(channel)),
            Source::Port { probe: Some(probe), .. } => (probe, None),
            Source::Port { device, probe: None } => {
                let has_it = |board: &Board| board.port.as_ref().is_some_and(|port| device_at(&port.path) == device);
                let Some((probe, _)) = self.boards.iter().find(|(_, board)| has_it(board)) else { return };
                (probe.clone(), None)
            }
        };
        self.board(&key.0);
        for piece in pieces {
            let (Piece::Text(text) | Piece::Mark(text)) = &piece;
            let entry = (self.touch(), PIECE_BYTES + text.len(), piece);
            self.texts.entry(key.clone()).or_default().push(entry, usize::MAX, TEXT_BYTES);
        }
    }

    /// What has changed since the change `after`, or the first part of that.
    pub fn news(&self, after: u64) -> Value {
        let calls = self.calls.after(after).map(|entry| (entry.0, entry.1));
        let pieces = self.texts.values().flat_map(|shelf| shelf.after(after)).map(|entry| (entry.0, entry.1));
        let mut total = 0;
        let fills = |&(_, bytes): &(u64, usize)| {
            total += bytes;
            total > ANSWER_BYTES
        };
        let last = BTreeMap::from_iter(calls.chain(pieces)).into_iter().find(fills).map_or(self.now, |(at, _)| at);

        let text = |((probe, channel), shelf): (&(String, Option<usize>), &Shelf<Piece>)| {
            let pieces = Some(shelf.between(after, last)).filter(|pieces| !pieces.is_empty())?;
            Some(json!({"probe": probe, "channel": channel, "follows_gap": shelf.dropped > after, "pieces": pieces}))
        };
        json!({
            "last": last,
            "boards": self.boards.iter().map(|(serial, board)| self.describe(serial, board)).collect::<Value>(),
            "list_trouble": self.list_trouble,
            "calls": self.calls.between(after, last),
            "texts": self.texts.iter().filter_map(text).collect::<Value>(),
        })
    }

    fn describe(&self, serial: &str, board: &Board) -> Value {
        let kept = || self.kept.values().filter_map(|by_probe| by_probe.get(serial));
        let mut fields = json!(board);
        fields["serial"] = serial.into();
        fields["port"] = json!(board.port.as_ref().map(|port| &port.path));
        fields["held_by"] = json!(kept().find_map(|kept| kept.held_by.as_ref()));
        fields["console"] = json!(kept().find_map(|kept| kept.console.as_ref()));
        fields["is_at_stop"] = kept().any(|kept| kept.is_at_stop).into();
        fields["reads_rtt"] = kept().any(|kept| kept.reads_rtt).into();
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_browser_that_fell_behind_is_told_so_once_and_gets_the_rest_in_parts() {
        let (mut scene, count) = (Scene::default(), 2 * TEXT_BYTES / ANSWER_BYTES);
        for _ in 0..count {
            let source = Source::Rtt { probe: "R".into(), channel: 0 };
            scene.add_text(source, vec![Piece::Text("x".repeat(ANSWER_BYTES + 1 - PIECE_BYTES))]);
        }
        let (mut after, mut gaps) = (0, Vec::new());
        while after < scene.now {
            let news = scene.news(after);
            assert_eq!(news["texts"][0]["pieces"].as_array().unwrap().len(), 1);
            gaps.push(news["texts"][0]["follows_gap"] == true);
            after = news["last"].as_u64().unwrap();
        }
        assert_eq!((gaps.len(), gaps[0], gaps[1..].contains(&true)), (count / 2 - 1, true, false));
    }
}
