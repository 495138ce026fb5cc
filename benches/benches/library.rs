//! `make bench-library`: the time to import a log and to look an entry up, by the library's size.
//!
//! The records are generated, in the form and size of AutoTVM's for a convolution. Each has a
//! workload of its own, which makes the largest library that so many records can.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rlopt_library::{Library, NewJob, Target, Trial, Workload};
use serde_json::json;

const SIZES: [u64; 2] = [100_000, 1_000_000];
const LOOKUPS: u64 = 100_000;
/// How far a ratio may pass that of n log n before it counts as more than noise.
const TOLERANCE: f64 = 1.15;

fn trial(index: u64) -> Trial {
    // Scattered, as a real log's workloads are in no order.
    let n = index.wrapping_mul(0x9e37_79b9) % (1 << 32);
    let target = Target::new(&format!("llvm -device=arm_cpu -model=board{} -mattr=+neon", n % 8));
    let tensor = |shape| json!(["TENSOR", shape, "float32"]);
    let shapes = [[1, n >> 16, 56, 56], [n & 0xffff, n >> 16, 3, 3]].map(tensor);
    let args = json!([shapes[0], shapes[1], [1, 1], [1, 1, 1, 1], [1, 1], "float32"]);
    let tiles = ["tile_co", "tile_oh", "tile_ow", "tile_ci", "tile_kh", "tile_kw"];
    let knobs = tiles.map(|name| json!([name, "sp", [n % 32, 4]]));
    let config = json!({"index": n, "code_hash": null, "entity": knobs});
    let workload = Workload::new("conv2d_nchw_spatial_pack.arm_cpu", args, json!({}));
    Trial::new(target, workload, config, vec![1.0 / (1 + n) as f64])
}

/// The seconds of the import, and of one look-up.
fn measure(records: u64) -> Result<[f64; 2]> {
    let folder = tempfile::tempdir()?;
    let log = folder.path().join("log");
    let mut file = BufWriter::new(File::create(&log)?);
    (0..records).try_for_each(|index| writeln!(file, "{}", trial(index).to_autotvm()))?;
    file.into_inner()?.sync_all()?;

    let started = Instant::now();
    let mut library = Library::create(folder.path())?;
    let added = library.write(|writer| writer.import_autotvm(&log, &NewJob::new("benchmark")))?;
    let import = started.elapsed().as_secs_f64();
    ensure!(added.improved == records, "some workloads are the same");

    let wanted: Vec<_> = (0..LOOKUPS).map(|turn| trial(turn * 7919 % records)).collect();
    let (started, library) = (Instant::now(), Library::open(folder.path())?);
    for trial in &wanted {
        library.best(&trial.target, &trial.workload)?.context("an entry is missing")?;
    }
    let lookup = started.elapsed().as_secs_f64() / LOOKUPS as f64;
    let megabytes = |name| folder.path().join(name).metadata().map(|file| file.len() / 1_000_000);
    println!(
        "{records} records, {} MB: import {import:.2} s, look-up {:.1} µs, library {} MB",
        megabytes("log")?,
        1e6 * lookup,
        megabytes("library.sqlite")?
    );
    Ok([import, lookup])
}

fn main() -> Result<()> {
    let (small, large) = (measure(SIZES[0])?, measure(SIZES[1])?);
    let [from, to] = SIZES.map(|size| size as f64);
    let logarithmic = to.ln() / from.ln();
    let limits = [("import", to / from * logarithmic), ("look-up", logarithmic)];
    let mut met = true;
    for (index, (name, limit)) in limits.into_iter().enumerate() {
        let ratio = large[index] / small[index];
        println!("{name}: {ratio:.2} times as long (n log n in all would be {limit:.2})");
        met &= ratio <= TOLERANCE * limit;
    }
    ensure!(met, "a time grows faster than n log n");
    Ok(())
}
