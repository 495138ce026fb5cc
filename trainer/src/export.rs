//! Writes a run's best policy as ONNX and as a `.rlopt` file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rlopt::{AlignedBytes, Model};
use rlopt_cli::convert::ensure_model_is_ours;
use rlopt_export::fidelity::{Fidelity, Reference};
use rlopt_export::tract::Tract;
use rlopt_export::{Arithmetic, Graph, Precision, Row, compile, onnx};
use rlopt_learn::{Random, quantization};
use rlopt_rollout::inference::{Binding, PolicySession};
use rlopt_support::files;

use crate::run::{Policy, RunFolder};

/// On fewer decisions than this, fine-tuning would learn the samples and not the policy.
const MIN_DECISIONS_TO_FINE_TUNE: usize = 1000;

/// What has been written.
pub struct Exported {
    /// The size of the ONNX file.
    pub onnx_bytes: usize,
    /// The size of the `.rlopt` file.
    pub model_bytes: usize,
    /// How well the second agrees with the first.
    pub fidelity: Fidelity,
    /// What the policy did not beat in validation, if anything.
    pub baseline_not_beaten: Option<String>,
}

/// Whether a run has a policy to export.
pub fn has_policy(run: &Path) -> bool {
    RunFolder::new(run).best().exists()
}

/// Writes both files. The `.rlopt` file is checked against the ONNX file, which runs in tract, a
/// runtime that shares no code with ours.
pub fn export(
    run: &Path,
    onnx_path: &Path,
    model_path: &Path,
    arithmetic: Arithmetic,
) -> Result<Exported> {
    ensure!(
        has_policy(run),
        "{} holds no trained policy; `trainer train` makes one",
        run.display()
    );
    ensure_onnx_is_ours(onnx_path)?;
    ensure_model_is_ours(model_path)?;
    let policy = Policy::read(&RunFolder::new(run).best())?;
    let graph = policy.graph()?;
    let onnx = onnx::write(&graph)?;

    let calibration = model_inputs(&policy, &policy.calibration)?;
    let held_out = model_inputs(&policy, &policy.held_out)?;
    let precision = arithmetic.precision;
    let model = quantize(&policy, arithmetic)?;
    let expected = Tract::load(&onnx)
        .and_then(|tract| tract.answers(&held_out))
        .context("tract cannot run the ONNX file")?;
    files::write(onnx_path, &onnx)?;
    files::write(model_path, &model)?;

    let name = "the ONNX file in tract, on held-out features".into();
    let reference = Reference { rows: &held_out, expected, name, only_decides: true };
    Ok(Exported {
        onnx_bytes: onnx.len(),
        model_bytes: model.len(),
        fidelity: Fidelity::measure(&model, &graph, precision, &calibration, reference)?,
        baseline_not_beaten: policy
            .validation
            .and_then(|change| policy.starting_point.baseline_not_beaten(change)),
    })
}

/// The bytes of a policy's `.rlopt` file.
pub(crate) fn quantize(policy: &Policy, arithmetic: Arithmetic) -> Result<AlignedBytes> {
    let mut graph = policy.graph()?;
    if arithmetic.precision == Precision::W8A8 {
        graph = fine_tuned(policy)?.unwrap_or(graph);
    }
    compile(&graph, arithmetic, &model_inputs(policy, &policy.calibration)?)
}

/// The policy fine-tuned for w8a8, if that brings it closer to the original. This is judged on some
/// calibration rows that take no other part, so that the held-out ones still check the result.
fn fine_tuned(policy: &Policy) -> Result<Option<Graph>> {
    let shape = policy.inputs.shape_of(&policy.layers).filter(|shape| !shape.hidden.is_empty());
    let Some(shape) = shape.filter(|_| policy.calibration.len() >= MIN_DECISIONS_TO_FINE_TUNE)
    else {
        return Ok(None);
    };
    let (judging, tuning) = policy.calibration.split_at(policy.calibration.len() / 4);
    let inputs = policy.inputs.normalise(&tuning.concat());
    let layers =
        quantization::fine_tune(shape, &policy.layers, &inputs, &mut Random::seed_from_u64(0));
    let (original, tuned) = (policy.graph()?, policy.graph_with(layers)?);

    let (recorded, tuning) = (policy.inputs.recorded_features(), model_inputs(policy, tuning)?);
    let scores = |graph: &Graph, precision: Precision| -> Result<Vec<f32>> {
        let file = compile(graph, Arithmetic { keep: 0.0, ..precision.into() }, &tuning)?;
        let mut session = PolicySession::new(Model::load(&file)?, &recorded, &policy.action_name)?;
        let each: Result<Vec<_>> =
            judging.iter().map(|decision| session.outputs(decision)).collect();
        Ok(each?.concat())
    };
    let expected = scores(&original, Precision::F32)?;
    let distance = |graph| -> Result<f64> {
        let found = scores(graph, Precision::W8A8)?;
        Ok(quantization::distance(&expected, &found, expected.len() / judging.len()))
    };
    Ok((distance(&tuned)? < distance(&original)?).then_some(tuned))
}

/// Turns the recorded features of some decisions into the inputs of the policy's model.
fn model_inputs(policy: &Policy, decisions: &[Row]) -> Result<Vec<Row>> {
    let exact = compile(&policy.graph()?, Precision::F32, &[])?;
    let binding = Binding::new(Model::load(&exact)?, &policy.inputs.recorded_features())?;
    Ok(decisions.iter().flat_map(|decision| binding.inputs(decision)).collect())
}

/// Refuses to overwrite an ONNX file that another tool wrote.
pub(crate) fn ensure_onnx_is_ours(path: &Path) -> Result<()> {
    files::ensure_replaceable(path, onnx::is_ours, "rlopt did not write")
}
