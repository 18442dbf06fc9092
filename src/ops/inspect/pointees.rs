//! Naming what the pointers in a value point to.

use serde_json::{Map, Value as Json};

use super::halt::keep;
use super::{Inspector, in_background};
use crate::base::{ErrorKind, Failure};
use crate::program::stack::{Memory, Namer};
use crate::program::variables::Value;
use crate::session::Readable;

impl<T: Readable> Inspector<T> {
    /// Text in RAM costs one more batch, and is left out if that cannot be believed.
    pub async fn pointees(&mut self, path: &str, value: Value) -> Result<Map<String, Json>, Failure> {
        let Some(program) = self.program.clone().filter(|_| value.has_pointer()) else { return Ok(Map::new()) };
        let (chip, path) = (self.map.clone(), path.to_owned());
        let name = move |mut memory: Memory| {
            let named = Namer::new(&program.unwinder()?, &chip, &memory).of_pointers(&path, &value);
            Ok((named, memory.take_wanted()))
        };
        let first = name.clone();
        let (named, wanted) = in_background(move || first(Memory::default())).await?;
        if wanted.is_empty() {
            return Ok(named);
        }
        match self.read(&wanted).await {
            Ok(readout) if self.believes(&readout, &wanted).is_verified() => {
                let mut memory = Memory::default();
                keep(&mut memory, &readout, &wanted);
                Ok(in_background(move || name(memory)).await?.0)
            }
            Err(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
            _ => Ok(named),
        }
    }
}
