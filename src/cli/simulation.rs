//! A virtual board inside this process, for `--simulate` and `demo`.

#[cfg(all(unix, feature = "sim"))]
pub use available::Simulation;
#[cfg(not(all(unix, feature = "sim")))]
pub use unavailable::Simulation;

#[cfg(all(unix, feature = "sim"))]
mod available {
    use stlink_witness_sim::{Bench, Options};
    use tempfile::TempDir;

    pub struct Simulation {
        pub bench: Bench,
        pub folder: TempDir,
    }

    impl Simulation {
        pub fn start() -> Result<Self, String> {
            let folder = TempDir::with_prefix("stlink-witness-")
                .map_err(|error| format!("cannot make a temporary folder: {error}"))?;
            let bench = Bench::start(&Options::one_board(folder.path(), "f407")).map_err(|error| error.to_string())?;
            Ok(Self { bench, folder })
        }

        pub fn environment(&self) -> Vec<(String, String)> {
            self.bench.env()
        }
    }
}

#[cfg(not(all(unix, feature = "sim")))]
mod unavailable {
    pub enum Simulation {}

    impl Simulation {
        pub fn start() -> Result<Self, String> {
            Err("this build has no virtual boards: they need Unix and the `sim` feature".into())
        }

        pub fn environment(&self) -> Vec<(String, String)> {
            match *self {}
        }
    }
}
