//! Repeated reads of a running program.

use std::time::Duration;

use serde_json::{Value, json};

use crate::baseline::Baseline;
use crate::measure::{self, medians, timed};
use crate::row::{Row, time};
use crate::support::session::{Session, Verdicts};

const OWN_TIME_LIMIT: Duration = Duration::from_millis(5);
const BOARDS: usize = 8;
const RAM: &str = "0x24000000";

/// A board that runs a program, and the arguments that read one of its variables.
fn running_program() -> (Session, Value) {
    let (session, firmware) = (measure::session(1), measure::firmware("hello"));
    session.rig.preload(&std::fs::read(firmware.bin()).unwrap());
    (session, json!({"symbol": "next_tick", "elf_path": firmware.elf()}))
}

pub fn by_name() -> Vec<Row> {
    let (mut session, variable) = running_program();
    vec![
        repeated(&mut session, "A variable by name, repeated", &variable),
        repeated(&mut session, "A register by name, repeated", &json!({"register": "USART3.CR1"})),
    ]
}

/// Our own time is that of the call, less that of its launch when this program makes it directly.
fn repeated(session: &mut Session, work: &str, arguments: &Value) -> Row {
    let script = Baseline::on(&session.rig, 0);
    let (_, first) = measure::call(session, "read_memory", arguments);
    let mut most_launches = 0;
    let [product, bare, baseline] = medians(21, || {
        let earlier = session.events("launch").len();
        let (product, _) = measure::call(session, "read_memory", arguments);
        let launches = session.events("launch").split_off(earlier);
        most_launches = most_launches.max(launches.len());
        let argv: Vec<&str> = launches[0]["argv"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        let (bare, _) = timed(|| script.launch(&argv));
        [product, bare, timed(|| script.read_memory(first["address"].as_str().unwrap(), 4)).0]
    });
    let (row, own) = (Row::faster(work, baseline, product, None), product.saturating_sub(bare));
    Row {
        result: format!("{}; {most_launches} launch and {} of our own", row.result, time(own)),
        target: format!("1 launch and {} ms", OWN_TIME_LIMIT.as_millis()),
        met: most_launches == 1 && own <= OWN_TIME_LIMIT,
        ..row
    }
}

pub fn without_serial() -> Vec<Row> {
    let (mut session, mut arguments) = running_program();
    arguments["probe_serial"] = Value::Null;
    let script = Baseline::on(&session.rig, 0);
    let (_, first) = measure::call(&mut session, "read_memory", &arguments);
    let list_and_read = || {
        script.list();
        script.read_memory(first["address"].as_str().unwrap(), 4);
    };
    let [product, baseline] =
        medians(5, || [measure::call(&mut session, "read_memory", &arguments).0, timed(list_and_read).0]);
    vec![Row::faster("The variable with no `probe_serial`", baseline, product, Some(5.0))]
}

pub fn on_eight_boards() -> Vec<Row> {
    let mut session = measure::session(BOARDS);
    let scripts: Vec<_> = (0..BOARDS).map(|board| Baseline::on(&session.rig, board)).collect();
    let all_by_script = || {
        std::thread::scope(|scope| {
            for script in &scripts {
                scope.spawn(|| script.read_memory(RAM, 32));
            }
        });
    };
    let mut read = |boards: usize| {
        let begin =
            |board| session.begin("read_memory", json!({"address": RAM, "probe_serial": session.rig.serial(board)}));
        let calls: Vec<u64> = (0..boards).map(begin).collect();
        for id in calls {
            session.client.finish(id).verified();
        }
    };
    read(BOARDS);
    let [one, all, baseline] = medians(11, || [timed(|| read(1)).0, timed(|| read(BOARDS)).0, timed(all_by_script).0]);
    let ratio = all.div_duration_f64(one);
    vec![Row {
        result: format!("{ratio:.2} times the time of one board"),
        target: "1.5 times at most".to_owned(),
        met: ratio <= 1.5,
        ..Row::faster("`read_memory` on 8 boards at once", baseline, all, None)
    }]
}
