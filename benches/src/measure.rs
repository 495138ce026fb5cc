//! Timings: the median by criterion, and what criterion does not measure.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use criterion::Criterion;
use rlopt_support::files;

use crate::contender::Contender;
use crate::fixed_c;

const ROUNDS: usize = 7;
/// More than any last-level cache that one core can fill.
const EVICTING_BYTES: usize = 128 << 20;

/// One contender's times, in nanoseconds.
#[derive(Clone, Debug)]
pub struct Timing {
    /// The contender's name.
    pub name: String,
    /// Of calls in a row.
    pub median: f64,
    /// Of calls timed one by one.
    pub p99: f64,
    /// The median of calls that each follow a sweep through the caches.
    pub cold: f64,
    /// Loading.
    pub load: Option<f64>,
}

/// Times contenders.
pub struct Stopwatch {
    criterion: Criterion,
    folder: PathBuf,
    evicting: Vec<u8>,
    /// What timing a call adds to it.
    overhead: f64,
    count: usize,
}

impl Stopwatch {
    /// criterion's files go under `folder`.
    pub fn new(folder: &Path) -> Self {
        let criterion = Criterion::default()
            .output_directory(folder)
            .warm_up_time(Duration::from_millis(30))
            .measurement_time(Duration::from_millis(150))
            .sample_size(20)
            .nresamples(1001);
        let overhead = percentile((0..10_000).map(|_| once(&mut || 0.0)).collect(), 0.5);
        Self {
            criterion,
            folder: folder.into(),
            evicting: vec![1; EVICTING_BYTES],
            overhead,
            count: 0,
        }
    }

    /// Times the contenders in turn, several times over, and keeps each one's lowest figures.
    /// Whatever else the machine does only ever adds time, and rarely to every round.
    pub fn time_all(
        &mut self,
        network: &str,
        mut contenders: Vec<Contender>,
    ) -> Result<Vec<Timing>> {
        let mut best: Vec<Timing> = contenders
            .iter_mut()
            .map(|contender| self.time(network, contender))
            .collect::<Result<_>>()?;
        for _ in 1..ROUNDS {
            for (best, contender) in best.iter_mut().zip(&mut contenders) {
                let Timing { median, p99, cold, .. } = self.time(network, contender)?;
                (best.median, best.p99, best.cold) =
                    (best.median.min(median), best.p99.min(p99), best.cold.min(cold));
            }
        }
        Ok(best)
    }

    /// Only the medians of [`Self::time_all`], which take much less time.
    pub fn medians(&mut self, network: &str, contenders: &mut [Contender]) -> Result<Vec<f64>> {
        let mut best = vec![f64::INFINITY; contenders.len()];
        for _ in 0..ROUNDS {
            for (best, contender) in best.iter_mut().zip(&mut *contenders) {
                *best = best.min(self.median(network, contender)?);
            }
        }
        Ok(best)
    }

    fn median(&mut self, network: &str, contender: &mut Contender) -> Result<f64> {
        let Contender { name, infer, .. } = contender;
        // criterion rewrites other characters in the names of its folders.
        let id = format!("{:03} {network} {name}", self.count)
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        self.count += 1;
        self.criterion.bench_function(&id, |bencher| bencher.iter(&mut *infer));
        let estimates: serde_json::Value =
            files::read_json(&self.folder.join(&id).join("new/estimates.json"))?;
        estimates["median"]["point_estimate"].as_f64().context("criterion gave no median")
    }

    fn time(&mut self, network: &str, contender: &mut Contender) -> Result<Timing> {
        let median = self.median(network, contender)?;
        let Contender { name, infer, load } = contender;
        let calls = (5e7 / median).clamp(1e3, 1e5) as usize;
        let p99 = percentile((0..calls).map(|_| once(infer)).collect(), 0.99) - self.overhead;
        let mut cold = |_| {
            self.evicting
                .iter_mut()
                .step_by(64)
                .for_each(|byte| *byte = black_box(*byte).wrapping_add(1));
            // The clock should not be cold too.
            once(&mut || 0.0);
            once(infer)
        };
        let cold = percentile((0..7).map(&mut cold).collect(), 0.5) - self.overhead;
        Ok(Timing {
            name: name.clone(),
            median,
            p99,
            cold,
            load: load.map(|load| load.as_nanos() as f64),
        })
    }
}

fn once(call: &mut dyn FnMut() -> f32) -> f64 {
    let start = Instant::now();
    black_box(call());
    start.elapsed().as_nanos() as f64
}

fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share) as usize]
}

/// The core's multiply-adds per nanosecond, on `f32`, `i16` and `i8`. Zero where they are not known.
pub fn peaks() -> Result<[f64; 3]> {
    let library = fixed_c::load("gcc", include_str!("../c/peak.c"))?;
    let peak = |name: &str| -> Result<f64> {
        // SAFETY: `peak.c` defines the function with this type, and it touches no memory.
        let function = *unsafe { library.get::<extern "C" fn(i64) -> i64>(name) }?;
        let rate = |_| {
            let start = Instant::now();
            function(1_000_000) as f64 / start.elapsed().as_nanos() as f64
        };
        Ok((0..20).map(rate).fold(0.0, f64::max))
    };
    Ok([peak("peak_f32")?, peak("peak_i16")?, peak("peak_i8")?])
}
