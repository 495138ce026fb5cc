//! `make bench-models`: times trees, recurrent and convolutional models beside their peers, and
//! fails if a target is missed. An argument selects the models whose names contain it.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use rlopt::Isa;
use rlopt_benches::contender::{self, Contender, Setup, rotation};
use rlopt_benches::measure::Stopwatch;
use rlopt_benches::networks::Network;
use rlopt_benches::onnx_runtime::OnnxRuntime;
use rlopt_export::{Precision, onnx};
use rlopt_support::files;

/// How many times as fast as ONNX Runtime trees must be. All else must only be as fast as its peer.
const TREES_TARGET: f64 = 10.0;

fn main() -> Result<()> {
    let path = |variable| {
        env::var_os(variable).map(PathBuf::from).context("run this through `make bench-models`")
    };
    let (folder, onnx_runtime) = (path("RLOPT_ZOO")?, OnnxRuntime::load(&path("ONNXRUNTIME")?)?);
    let wanted =
        env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let mut paths =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.extension().is_some_and(|it| it == "onnx") && name(path).contains(&wanted)
    });
    paths.sort();
    ensure!(!paths.is_empty(), "{} has no such model", folder.display());

    let scratch = tempfile::tempdir()?;
    let (mut stopwatch, mut missed) = (Stopwatch::new(scratch.path()), 0);
    let mut table =
        "| model | rlopt, ns | times as fast as ONNX Runtime | as TL2cgen |\n|---|--:|--:|--:|\n"
            .to_owned();
    for path in paths {
        let (file, is_trees) = (files::read(&path)?, name(&path).starts_with("trees"));
        let network = network(&path, &file)?;
        let mut contenders = vec![
            contender::rlopt(&network, Setup::Usual(Precision::F32.into()))?.checked(&network)?,
            onnx_runtime.contender(&network, &file, "as it came")?.checked(&network)?,
        ];
        if is_trees {
            contenders
                .push(compiled_trees(&network, &path.with_extension("so"))?.checked(&network)?);
        }
        let times = stopwatch.medians(network.name, &mut contenders)?;
        table += &format!("| {} | {:.0} |", network.name, times[0]);
        for (time, target) in
            times[1..].iter().zip([if is_trees { TREES_TARGET } else { 1.0 }, 1.0])
        {
            let ratio = time / times[0];
            missed += usize::from(ratio < target);
            table += &format!(" {ratio:.2}{} |", if ratio < target { " MISSED" } else { "" });
        }
        table += if is_trees { "\n" } else { " |\n" };
    }
    let best = Isa::supported().last().context("there is no kernel set")?;
    println!(
        "\n{best} kernels; ONNX Runtime {}\n\n{table}",
        onnx_runtime.version.to_string_lossy()
    );
    ensure!(missed == 0, "{missed} targets were missed");
    Ok(())
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().display().to_string()
}

fn network(path: &Path, file: &[u8]) -> Result<Network> {
    let graph = onnx::read(file, None).with_context(|| name(path))?;
    let bytes = files::read(&path.with_extension("rows"))?;
    let values: Vec<f32> =
        bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    let inputs = values.chunks(graph.row_size()).map(<[f32]>::to_vec).collect();
    Ok(Network {
        name: name(path).leak(),
        rows: 1,
        layers: Vec::new(),
        boundaries: None,
        graph,
        inputs,
    })
}

/// The same trees as C code, from TL2cgen.
fn compiled_trees(network: &Network, library: &Path) -> Result<Contender> {
    // SAFETY: `zoo.py` built the library, with this function. It is never unloaded.
    let predict = unsafe {
        let library = Box::leak(Box::new(Library::new(library)?));
        *library.get::<unsafe extern "C" fn(*const f32) -> f32>("predict_row")?
    };
    let (rows, mut next) = (network.inputs.clone(), rotation(network.inputs.len()));
    // SAFETY: each row has all the features.
    let infer = move || unsafe { predict(rows[next()].as_ptr()) };
    Ok(Contender { name: "TL2cgen".into(), infer: Box::new(infer), load: None })
}
