//! `make bench`: times every contender on every network, and fails if a target is missed.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt::Isa;
use rlopt_benches::contender::Setup;
use rlopt_benches::measure::{Stopwatch, peaks};
use rlopt_benches::networks::{self, FEATURES, ROTATION};
use rlopt_benches::onnx_runtime::OnnxRuntime;
use rlopt_benches::report::{Results, verdict};
use rlopt_benches::{allocation, chart, contender, fixed_c};
use rlopt_export::{Precision, Row, compile};
use rlopt_rollout::problem::Problem;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_support::files;
use rlopt_toolchain::compiler::LLVM_MAJOR;

fn main() -> Result<()> {
    let path = |name| env::var_os(name).map(PathBuf::from).context("run this through `make bench`");
    let (folder, onnx_runtime) = (path("RLOPT_BENCH")?, OnnxRuntime::load(&path("ONNXRUNTIME")?)?);
    let networks = networks::all(&recorded_features(&folder.join("episodes"))?)?;
    let mut stopwatch = Stopwatch::new(&folder.join("criterion"));

    let mut results = Vec::new();
    for network in &networks {
        let mut contenders = Vec::from(
            Precision::ALL.map(|precision| contender::rlopt(network, Setup::Usual(precision))),
        );
        contenders.extend(
            ["gcc", &format!("clang-{LLVM_MAJOR}")]
                .map(|compiler| fixed_c::contender(network, compiler)),
        );
        contenders.extend([contender::tract(network), onnx_runtime.contender(network)]);
        contenders.push(contender::rlopt(network, Setup::Uncalibrated));
        let slower_sets = Isa::supported().take(Isa::supported().count() - 1);
        contenders.extend(slower_sets.map(|isa| contender::rlopt(network, Setup::Forced(isa))));
        let contenders = contenders.into_iter().map(|contender| contender?.checked(network));
        let timings = stopwatch.time_all(network.name, contenders.collect::<Result<_>>()?)?;
        results.push(Results {
            network: network.name,
            multiply_adds: network.multiply_adds(),
            timings,
        });
    }

    let charted = results.len();
    for (network, precision) in allocation::all()?.iter().zip([Precision::Int8, Precision::F32]) {
        let contenders =
            [contender::rlopt(network, Setup::Usual(precision)), onnx_runtime.contender(network)];
        let contenders = contenders.into_iter().map(|contender| contender?.checked(network));
        let timings = stopwatch.time_all(network.name, contenders.collect::<Result<_>>()?)?;
        results.push(Results { network: network.name, multiply_adds: 0, timings });
    }

    let peaks = peaks()?;
    let best = Isa::supported().last().context("there is no kernel set")?;
    println!("\n{best} kernels; ONNX Runtime {}", onnx_runtime.version.to_string_lossy());
    println!("peak multiply-adds per ns: {:.0} on f32, {:.0} on i16\n", peaks[0], peaks[1]);
    results.iter().for_each(|results| println!("{}", results.table(peaks)));
    files::write(&folder.join("latency.svg"), chart::draw(&results[..charted]).as_bytes())?;

    let deep = networks
        .iter()
        .position(|network| network.name == networks::DEEP)
        .context("a network is missing")?;
    let size = compile(&networks[deep].graph, Precision::Int8, &networks[deep].inputs)?.len();
    let (table, missed) =
        verdict(&results, size, results[deep].timing("rlopt int8").load.context("no load time")?);
    println!("{table}\nThe chart is {}", folder.join("latency.svg").display());
    ensure!(missed == 0, "{missed} targets were missed");
    Ok(())
}

/// LLVM's own features, which come first, of every decision in a folder of episodes.
fn recorded_features(folder: &Path) -> Result<Vec<Row>> {
    let mut paths =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let mut rows = Vec::new();
    for path in paths {
        let episode = Inlining::DEFAULT.read_episode(&path)?;
        rows.extend(
            (0..episode.decisions.len()).map(|decision| episode.row(decision)[..FEATURES].to_vec()),
        );
    }
    ensure!(rows.len() >= ROTATION, "{} holds too few decisions", folder.display());
    Ok(rows)
}
