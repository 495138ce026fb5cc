//! What an exporter takes apart runs as one operation.

use rlopt::Model;
use rlopt::format::{Kind, Op, RowFunction, Unary, flags};
use rlopt_export::{Precision, compile};

use crate::fixtures::{self, Fixture};

fn operations(group: &str, name: &str) -> Vec<Op> {
    let Fixture { graph, .. } =
        fixtures::group(group).into_iter().find(|it| it.name == name).unwrap();
    Model::load(&compile(&graph, Precision::F32, &[]).unwrap()).unwrap().ops().to_vec()
}

fn variants(ops: &[Op], kind: Kind) -> Vec<u32> {
    ops.iter().filter(|op| op.kind == kind as u32).map(|op| op.variant).collect()
}

#[test]
fn gelu_is_one_operation() {
    for exporter in ["torch", "keras"] {
        for (form, function) in [("erf", Unary::Gelu), ("tanh", Unary::GeluTanh)] {
            let ops = operations("layers", &format!("decomposed_{exporter}_gelu_{form}"));
            assert_eq!(variants(&ops, Kind::Unary), [function as u32], "{exporter}");
            assert_eq!(variants(&ops, Kind::Binary), [0; 0], "{exporter}");
        }
    }
}

#[test]
fn layer_normalization_is_one_operation() {
    for name in ["torch_layer_norm", "torch_layer_norm_plain", "keras_layer_norm"] {
        let ops = operations("layers", &format!("decomposed_{name}"));
        assert_eq!(variants(&ops, Kind::Row), [RowFunction::Normalize as u32], "{name}");
        assert_eq!(variants(&ops, Kind::Unary), [0; 0], "{name}");
    }
    let rows = variants(&operations("tflite", "attention_float"), Kind::Row);
    assert!(
        rows.contains(&(RowFunction::Normalize as u32))
            && !rows.contains(&(RowFunction::Sum as u32))
    );
}

#[test]
fn images_keep_their_channels_last_from_layer_to_layer() {
    for name in ["torchscript_mobile", "dynamo_mobile"] {
        let ops = operations("layers", name);
        assert_eq!(
            variants(&ops, Kind::Transpose).len(),
            2,
            "{name}: the input, and what is flattened"
        );
        assert!(
            ops.iter().any(|op| op.kind == Kind::Conv as u32 && op.flags == flags::RESIDUAL),
            "{name}"
        );
    }
    assert_eq!(variants(&operations("layers", "keras_conv2d"), Kind::Transpose), [0; 0]);
}
