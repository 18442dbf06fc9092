//! A measurement, for the tests of `verify` to spoil.

use std::time::{Duration, Instant};

use super::link::Model;
use super::{Acquisition, Plan, Recording};
use crate::streams::Sealed;

impl Acquisition {
    /// What an LPM01A sent when it was asked for two samples.
    pub fn specimen(microamps: &[f64]) -> Self {
        let (plan, mut recording) = (Plan::new(Duration::from_secs(2), 1).unwrap(), Recording::new(1, 2));
        microamps.iter().for_each(|&sample| recording.push(sample));
        Self { model: Model::Lpm01a, plan, began: Instant::now(), recording, flaw: None, _sealed: Sealed }
    }
}
