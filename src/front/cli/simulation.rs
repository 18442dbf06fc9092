//! A virtual board inside this process, for `--simulate` and `demo`.

#[cfg(all(unix, feature = "sim"))]
pub use available::Simulation;
#[cfg(not(all(unix, feature = "sim")))]
pub use unavailable::Simulation;

impl Simulation {
    pub fn start() -> Result<Self, String> {
        Self::of(&[])
    }
}

#[cfg(all(unix, feature = "sim"))]
mod available {
    use stlink_witness_sim::{Bench, MeterModel, Options};
    use tempfile::TempDir;

    pub struct Simulation {
        pub bench: Bench,
        pub folder: TempDir,
    }

    impl Simulation {
        /// One board of each model, or with none named an STM32F407.
        pub fn of(models: &[String]) -> Result<Self, String> {
            let folder = TempDir::with_prefix("stlink-witness-")
                .map_err(|error| format!("cannot make a temporary folder: {error}"))?;
            let mut options = Options::one_board(folder.path(), "f407");
            // It also keeps a real meter that the user has named out of the simulation.
            options.power_meter = Some(MeterModel::Lpm01a);
            if !models.is_empty() {
                options.boards = models.to_vec();
            }
            let bench = Bench::start(&options).map_err(|error| error.to_string())?;
            Ok(Self { bench, folder })
        }

        pub fn environment(&self) -> Vec<(String, String)> {
            self.bench.env()
        }

        pub fn serials(&self) -> Vec<String> {
            self.bench.boards().iter().map(|board| board.serial.clone()).collect()
        }
    }
}

#[cfg(not(all(unix, feature = "sim")))]
mod unavailable {
    pub enum Simulation {}

    impl Simulation {
        pub fn of(_models: &[String]) -> Result<Self, String> {
            Err("this build has no virtual boards: they need Unix and the `sim` feature".into())
        }

        pub fn environment(&self) -> Vec<(String, String)> {
            match *self {}
        }

        pub fn serials(&self) -> Vec<String> {
            match *self {}
        }
    }
}
