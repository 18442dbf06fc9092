//! When each sample is due.

use std::time::Duration;

const SAMPLE_LIMIT: u32 = 100_000;
/// What the samples of one run may add up to, as each change is kept in memory.
const BYTES_A_RUN: u32 = 4_000_000;

/// Even steps from the first sample. One that is missed is left out, not made up for.
pub(super) struct Pace {
    window: Duration,
    step: Duration,
    /// The number of the next step.
    next: u32,
    is_over: bool,
}

impl Pace {
    pub fn new(window: Duration, interval: Duration, bytes_a_sample: u32) -> Self {
        let mut pace = Self { window, step: interval, next: 0, is_over: false };
        pace.allow_for(bytes_a_sample);
        pace
    }

    /// Makes the step no shorter than spreads the most samples allowed over the whole window.
    pub fn allow_for(&mut self, bytes_a_sample: u32) {
        let limit = (BYTES_A_RUN / bytes_a_sample.max(1)).clamp(2, SAMPLE_LIMIT);
        let least = self.window / (limit - 1) + Duration::from_nanos(1);
        if least > self.step {
            self.next = self.step.saturating_mul(self.next).div_duration_f64(least).ceil() as u32;
            self.step = least;
        }
    }

    /// Since the first sample. `None` once one has been taken at the end of the window.
    pub fn due(&self) -> Option<Duration> {
        (!self.is_over).then(|| self.step.saturating_mul(self.next).min(self.window))
    }

    pub fn taken(&mut self, at: Duration) {
        // A batch can end a little before the time that it was started for.
        let is_spare_used =
            self.next >= SAMPLE_LIMIT - 1 || self.step.saturating_mul(self.next) > self.window + self.step;
        self.is_over = at >= self.window || is_spare_used;
        self.next = self.next.max(at.div_duration_f64(self.step) as u32).saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of a run whose every sample takes `cost`.
    fn times(mut pace: Pace, cost: Duration) -> Vec<Duration> {
        let mut times: Vec<Duration> = Vec::new();
        while let Some(due) = pace.due() {
            let at = due.max(times.last().map_or(Duration::ZERO, |&last| last + cost));
            pace.taken(at);
            times.push(at);
        }
        times
    }

    #[test]
    fn samples_keep_to_the_limits_and_cover_the_window() {
        let (window, ms, none) = (Duration::from_secs(60), Duration::from_millis, Duration::ZERO);
        let runs =
            [(none, 4, none, 100_000), (none, 2000, none, 2000), (ms(7000), 4, none, 10), (ms(1), 4, ms(200), 301)];
        for (interval, bytes, cost, count) in runs {
            let times = times(Pace::new(window, interval, bytes), cost);
            assert_eq!((times.len(), times.last()), (count, Some(&window)));
        }
    }

    #[test]
    fn samples_that_grow_halfway_get_half_of_their_limit() {
        let window = Duration::from_secs(60);
        let mut pace = Pace::new(window, Duration::ZERO, 4);
        pace.taken(window / 2);
        pace.allow_for(2000);
        let rest = times(pace, Duration::ZERO);
        assert_eq!((rest.len(), rest[0] > window / 2, rest.last()), (1000, true, Some(&window)));
    }
}
