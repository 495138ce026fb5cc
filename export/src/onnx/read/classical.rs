//! The operators of the `ai.onnx.ml` domain, which scikit-learn's converter writes.

use anyhow::{Context, Result, bail, ensure};

use super::builder::Builder;
use super::call::Call;
use super::operators::UNSUPPORTED;
use super::reduce::Reduction;
use super::tensor::{Tensor, Type};
use crate::graph::{Binary, RowFunction, Unary};

pub(super) fn translate(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let result = match call.operator() {
        "Scaler" => scaler(b, call),
        "Normalizer" => normalizer(b, call),
        "Binarizer" => binarizer(b, call),
        "ArrayFeatureExtractor" => feature_extractor(b, call),
        "LinearClassifier" => return linear_classifier(b, call),
        "LinearRegressor" => {
            call.choice("post_transform", &[("NONE", ())])?;
            linear(b, call, call.int("targets")?.unwrap_or(1).try_into().unwrap_or(0))
        }
        // The scores stay a tensor, in the order of the labels.
        "ZipMap" => {
            call.ignore("classlabels_int64s");
            call.ignore("classlabels_strings");
            call.input(0).cloned()
        }
        _ => bail!(UNSUPPORTED),
    };
    Ok(vec![result?])
}

/// These operators take any type of number, and answer in `f32`.
fn features(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    ensure!(matches!(x.rank(), 1 | 2), "its input has the shape {:?}, not rows", x.shape);
    b.cast(x, Type::F32)
}

fn scaler(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let mut x = features(b, call)?;
    for (function, name) in [(Binary::Sub, "offset"), (Binary::Mul, "scale")] {
        let values = call.floats(name)?.with_context(|| format!("it has no {name}"))?;
        let fits = values.len() == 1 || x.shape.last() == Some(&values.len());
        ensure!(fits, "{} values of {name} do not fit the shape {:?}", values.len(), x.shape);
        let values = b.floats(Type::F32, &[values.len()], values.to_vec())?;
        x = b.binary(function, &x, &values)?;
    }
    Ok(x)
}

fn normalizer(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = features(b, call)?;
    let norms =
        [("MAX", Reduction::Pairwise(Binary::Max)), ("L1", Reduction::L1), ("L2", Reduction::L2)];
    let norm = b.reduce(call.choice("norm", &norms)?, &x, &[x.axis(-1)?])?;
    // A row whose norm is zero stays as it is.
    let norm = b.value(&norm)?;
    let is_zero = b.with_number(Binary::Equal, norm, 0.0)?;
    let divisor = b.graph.binary(Binary::Add, norm, is_zero)?;
    let divisor = b.tensor(Type::F32, divisor)?;
    b.binary(Binary::Div, &x, &divisor)
}

fn binarizer(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let value = b.value(x)?;
    let above = b.number_with(Binary::Less, call.float("threshold")?.unwrap_or(0.0), value)?;
    b.tensor(x.ty, above)
}

fn feature_extractor(b: &mut Builder, call: &Call) -> Result<Tensor> {
    let (x, indices) = (call.input(0)?, call.input(1)?);
    let indices = b.reshape(indices, &[indices.elements()])?;
    let picked = b.gather(x, &indices, x.axis(-1)?)?;
    if x.rank() == 1 { b.reshape(&picked, &[1, indices.elements()]) } else { Ok(picked) }
}

/// One score for each of `targets`, whose coefficients are stored one target after another.
fn linear(b: &mut Builder, call: &Call, targets: usize) -> Result<Tensor> {
    let x = features(b, call)?;
    let depth = x.shape[x.axis(-1)?];
    let coefficients = call.floats("coefficients")?.unwrap_or_default();
    ensure!(
        !coefficients.is_empty() && depth.checked_mul(targets) == Some(coefficients.len()),
        "{} coefficients do not map {depth} features to {targets} scores",
        coefficients.len()
    );
    let bias = match call.floats("intercepts")? {
        None | Some([]) => vec![0.0; targets],
        Some(intercepts) => intercepts.to_vec(),
    };
    ensure!(bias.len() == targets, "it has {} intercepts for {targets} scores", bias.len());
    let of_feature = |feature| coefficients.iter().skip(feature).step_by(depth).copied();
    let rows = b.reshape(&x, &[x.elements() / depth, depth])?;
    b.dense(&rows, (0..depth).flat_map(of_feature).collect(), bias)
}

#[derive(Clone, Copy)]
enum Transform {
    None,
    Logistic,
    Softmax,
}

fn linear_classifier(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let labels = call.ints("classlabels_ints")?.context("its class labels must be integers")?;
    ensure!(labels.len() > 1, "it has fewer than two classes");
    // This only tells how the model was trained.
    call.ignore("multi_class");
    let scores = linear(b, call, labels.len())?;
    let value = b.value(&scores)?;

    let best = b.graph.row(RowFunction::ArgMax, 0.0, value)?;
    let best = b.graph.reshape(best, &[b.graph.elements(best)])?;
    let best = b.tensor(Type::I64, best)?;
    let labels = b.exact(Type::I64, &[labels.len()], labels.iter().copied())?;
    let label = b.gather(&labels, &best, 0)?;

    let transforms = [
        ("NONE", Transform::None),
        ("LOGISTIC", Transform::Logistic),
        ("SOFTMAX", Transform::Softmax),
    ];
    let value = match call.choice("post_transform", &transforms)? {
        Transform::None => value,
        Transform::Logistic => b.apply(Unary::Sigmoid, value)?,
        Transform::Softmax => b.graph.row(RowFunction::Softmax, 0.0, value)?,
    };
    Ok(vec![label, b.tensor(Type::F32, value)?])
}
