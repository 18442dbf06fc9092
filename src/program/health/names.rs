//! What the names in an ELF tell, where the code alone cannot.

use std::collections::BTreeSet;

use crate::base::pattern;
use crate::program::code::{Function, Functions};
use crate::program::stack::Place;
use crate::program::thumb::{Body, Bytes};

/// How far down calls are followed, such as to `HAL_Delay` and on to `HAL_GetTick`.
const CALL_DEPTH: usize = 3;
/// From the C and C++ libraries, Rust, FreeRTOS, Zephyr, ChibiOS and RTX.
const DEAD_ENDS: [&str; 12] = [
    "__stack_chk_fail",
    "__cxa_pure_virtual",
    "terminate",
    "__verbose_terminate_handler",
    "rust_begin_unwind",
    "vApplicationMallocFailedHook",
    "vApplicationStackOverflowHook",
    "vAssertCalled",
    "prvTaskExitError",
    "arch_system_halt",
    "chSysHalt",
    "osRtxErrorNotify",
];

/// Those, and names like that of the HAL's `Error_Handler` or newlib's `__assert_func`.
pub(super) fn is_dead_end(function: &str) -> bool {
    let alike = pattern!(
        r"(?i)^(\w*_)?(error_?handler|assert(_?(failed|fail|called|func|handler))?|panic(_\w+)?|fatal(_?error)?|abort|die)$"
    );
    let name = last_part(function);
    DEAD_ENDS.contains(&name) || is_exit(name) || alike.is_match(name)
}

/// For a function that does nothing but loop, a hint is enough.
pub(super) fn may_be_dead_end(function: &str) -> bool {
    let hints =
        pattern!(r"(?i:error|assert|panic|fatal|abort|fail|overflow|give_?up)|(^|_)(fault|trap|hang|crash)|Fault");
    is_dead_end(function) || hints.is_match(last_part(function))
}

pub(super) fn is_exit(function: &str) -> bool {
    matches!(function, "exit" | "_exit" | "_Exit")
}

/// Rust's own library, whose lines tell a reader nothing.
pub(super) fn is_library(place: &Place) -> bool {
    place.function.as_deref().is_some_and(|name| pattern!(r"^<?(core|alloc)::").is_match(name))
        || place.file.as_deref().is_some_and(|file| pattern!(r"library[/\\](core|alloc)[/\\]src").is_match(file))
}

pub fn is_clock(variable: &str) -> bool {
    let clock = pattern!(r"(?i)^\w*(tick|ticks|tick_?count|tick_?counter|millis|milliseconds|uptime|jiffies)(_?ms)?$");
    clock.is_match(last_part(variable))
}

/// Without scopes, parameters or the suffix of a compiler's copy.
fn last_part(name: &str) -> &str {
    let path = name.split(['(', '.', '<']).next().unwrap_or(name);
    path.rsplit("::").next().unwrap_or(path)
}

/// Whether a dead end that does something for ever, such as blink, can have the core at one of `samples`.
pub(super) fn may_run_under_dead_end(samples: &[u32], functions: &Functions, code: Bytes<'_>) -> bool {
    let named = functions.all().iter().filter(|function| is_dead_end(&function.name()));
    let bodies = named.map(|function| (function.span.start, Body::from(function.span.start, code)));
    let (own, bodies): (Vec<u32>, Vec<Body>) = bodies.filter(|(_, body)| body.never_returns()).unzip();
    let first = bodies.iter().flat_map(Body::callees_in_loops);
    let mut called = with_callees(first, |start| Body::from(start, code).callees().collect());
    called.extend(own);
    samples.iter().filter_map(|&pc| functions.at(pc)).any(|function| called.contains(&function.span.start))
}

/// Whether one of `samples` is in start-up code, or all are in what that calls on the way to `main`.
pub fn may_be_starting_up(samples: &[u32], functions: &Functions, code: Bytes<'_>) -> bool {
    let own = functions.all().iter().filter(|function| function.is_start_up_code());
    let comes_later = |name: String| name == "main" || is_exit(&name);
    let callees_of = |start| {
        let targets = functions.at(start).into_iter().flat_map(|it| Body::from(start, code).targets_from(it.span));
        let callees = targets.filter_map(|target| functions.at(target)).filter(|it| !comes_later(it.name()));
        callees.map(|function| function.span.start).collect()
    };
    let called = with_callees(own.flat_map(|function| callees_of(function.span.start)), callees_of);
    let mut places = samples.iter().map(|&pc| functions.at(pc));
    places.clone().flatten().any(Function::is_start_up_code)
        || places.all(|function| function.is_some_and(|it| called.contains(&it.span.start)))
}

/// The functions that are called `first`, and what they call in turn.
fn with_callees(first: impl Iterator<Item = u32>, callees_of: impl Fn(u32) -> Vec<u32>) -> BTreeSet<u32> {
    let mut called: BTreeSet<u32> = first.collect();
    for _ in 1..CALL_DEPTH {
        called.extend(Vec::from_iter(called.iter().flat_map(|&start| callees_of(start))));
    }
    called
}

/// Such a dead end gives no PC sample.
pub fn sleeps_in_a_dead_end(functions: &Functions, code: Bytes<'_>) -> bool {
    let mut named = functions.all().iter().filter(|function| may_be_dead_end(&function.name()));
    named.any(|function| Body::from(function.span.start, code).sleeps())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sample_shows_that_start_up_is_over() {
        assert!(may_be_starting_up(&[], Functions::NONE, &|_| None));
        assert!(!may_be_starting_up(&[0x0800_0200], Functions::NONE, &|_| None));
    }
}
