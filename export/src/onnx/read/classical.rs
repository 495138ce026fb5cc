//! The operators of the `ai.onnx.ml` domain, which scikit-learn's converter writes.

use anyhow::{Context, Result, ensure};

use super::call::Call;
use super::operators::{Translate, one};
use super::{encoders, trees};
use crate::graph::{Binary, RowFunction, Unary, Value};
use crate::import::{Builder, Reduction, Tensor, Type};

pub(super) fn find(operator: &str) -> Option<Translate> {
    Some(match operator {
        "Scaler" => one!(scaler),
        "Normalizer" => one!(normalizer),
        "Binarizer" => one!(binarizer),
        "ArrayFeatureExtractor" => one!(feature_extractor),
        "Imputer" => one!(encoders::imputer),
        "OneHotEncoder" => one!(encoders::one_hot_encoder),
        "LabelEncoder" => one!(encoders::label_encoder),
        "LinearClassifier" => linear_classifier,
        "LinearRegressor" => one!(|b, call| {
            call.choice("post_transform", &[("NONE", ())])?;
            linear(b, call, call.int("targets")?.unwrap_or(1).try_into().unwrap_or(0))
        }),
        "TreeEnsemble" => one!(trees::ensemble),
        "TreeEnsembleRegressor" => one!(trees::regressor),
        "TreeEnsembleClassifier" => trees::classifier,
        // The scores stay a tensor, in the order of the labels.
        "ZipMap" => one!(|_, call| {
            call.ignore("classlabels_int64s");
            call.ignore("classlabels_strings");
            call.input(0).cloned()
        }),
        _ => return None,
    })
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

/// What turns a model's scores into its output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    None,
    Logistic,
    Softmax,
}

impl Transform {
    pub fn of(call: &Call) -> Result<Self> {
        call.choice(
            "post_transform",
            &[("NONE", Self::None), ("LOGISTIC", Self::Logistic), ("SOFTMAX", Self::Softmax)],
        )
    }

    pub fn apply(self, b: &mut Builder, scores: Value) -> Result<Value> {
        match self {
            Self::None => Ok(scores),
            Self::Logistic => b.apply(Unary::Sigmoid, scores),
            Self::Softmax => b.graph.row(RowFunction::Softmax, 0.0, scores),
        }
    }
}

/// A classifier's labels: strings, or the integers in the attribute of this name.
pub(super) fn class_labels(b: &mut Builder, call: &Call, integers: &str) -> Result<Tensor> {
    let labels =
        match (call.ints(integers)?.unwrap_or_default(), call.strings("classlabels_strings")?) {
            ([], Some(strings)) => b.strings(&[strings.len()], strings)?,
            (integers, _) => b.exact(Type::I64, &[integers.len()], integers.iter().copied())?,
        };
    ensure!(labels.elements() > 1, "it has fewer than two classes");
    Ok(labels)
}

/// The label of the highest score in each row.
pub(super) fn label_of_best(b: &mut Builder, scores: Value, labels: &Tensor) -> Result<Tensor> {
    let best = b.graph.row(RowFunction::ArgMax, 0.0, scores)?;
    let best = b.graph.reshape(best, &[b.graph.elements(best)])?;
    if labels.exact().is_some_and(|labels| labels.iter().copied().eq(0..labels.len() as i64)) {
        return b.tensor(labels.ty, best);
    }
    let best = b.tensor(Type::I64, best)?;
    b.gather(labels, &best, 0)
}

fn linear_classifier(b: &mut Builder, call: &Call) -> Result<Vec<Tensor>> {
    let labels = class_labels(b, call, "classlabels_ints")?;
    // This only tells how the model was trained.
    call.ignore("multi_class");
    let scores = linear(b, call, labels.elements())?;
    let scores = b.value(&scores)?;
    let (label, scores) =
        (label_of_best(b, scores, &labels)?, Transform::of(call)?.apply(b, scores)?);
    Ok(vec![label, b.tensor(Type::F32, scores)?])
}
