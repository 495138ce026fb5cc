//! The live-range encoder on libtorch: the same function as [`rlopt_export::encoder`].

use rlopt_export::encoder::{EPSILON, FREQUENCY, IGNORED, Shape, TOKEN};
use tch::{Kind, Tensor};

/// The encoding of each row of tokens.
pub(crate) fn encode(shape: &Shape, parameters: &[Tensor], rows: &Tensor) -> Tensor {
    let tokens = rows.reshape([rows.size()[0], shape.tokens as i64, TOKEN as i64]);
    let mut encodings =
        rows.new_zeros([rows.size()[0], shape.encoding as i64], (Kind::Float, rows.device()));
    // Most ranges are short, and padding changes nothing. So those of like length run together.
    let lengths = tokens.select(2, 0).count_nonzero(1).clamp_min(1);
    for longest in [2, 4, 8, 16, 32, 64] {
        let shortest = if longest == 2 { 0 } else { longest / 2 };
        let group = lengths.gt(shortest).logical_and(&lengths.le(longest)).nonzero().squeeze_dim(1);
        if group.numel() > 0 {
            let own = tokens.index_select(0, &group).slice(1, 0, longest, 1);
            encodings = encodings.index_copy(0, &group, &run(shape, parameters, &own)[1]);
        }
    }
    encodings
}

/// The states and the encodings of `[ranges, length, 4]` tokens.
pub(crate) fn run(shape: &Shape, parameters: &[Tensor], tokens: &Tensor) -> [Tensor; 2] {
    let (ranges, length) = (tokens.size()[0], tokens.size()[1]);
    let dense =
        |x: &Tensor, layer: usize| x.matmul(&parameters[2 * layer]) + &parameters[2 * layer + 1];
    let normal = |x: &Tensor| {
        x.layer_norm::<Tensor>([shape.width as i64], None, None, EPSILON.into(), false)
    };
    let opcodes = tokens.select(2, 0);
    let frequency =
        (tokens.narrow(2, 3, 1) + f64::from(FREQUENCY[0])).log() * f64::from(FREQUENCY[1]);
    let mut x = Tensor::embedding(&parameters[0], &opcodes.to_kind(Kind::Int64), -1, false, false)
        + dense(&Tensor::cat(&[tokens.narrow(2, 1, 2), frequency], 2), 1)
        + (parameters[4].narrow(0, 0, length) + &parameters[1] + &parameters[5]);

    let real = opcodes.clamp(0.0, 1.0);
    let ignored =
        opcodes.eq(0.0).to_kind(Kind::Float).reshape([ranges, 1, 1, length]) * f64::from(IGNORED);
    let (heads, size) = (shape.heads as i64, (shape.width / shape.heads) as i64);
    for first in (3..).step_by(4).take(shape.layers) {
        let parts = dense(&normal(&x), first).reshape([ranges, length, 3, heads, size]);
        let [queries, keys, values] = [0, 1, 2].map(|part| parts.select(2, part).transpose(1, 2));
        let scores = queries.matmul(&keys.transpose(2, 3)) / (size as f64).sqrt() + &ignored;
        let attended = scores.softmax(3, Kind::Float).matmul(&values).transpose(1, 2);
        x = &x + dense(&attended.flatten(2, 3), first + 1);
        x = &x + dense(&dense(&normal(&x), first + 2).relu(), first + 3);
    }
    let states = normal(&x);
    let shares = &real / real.sum_dim_intlist(1, true, Kind::Float).clamp_min(1.0);
    let encodings =
        dense(&shares.unsqueeze(1).matmul(&states).squeeze_dim(1), 3 + 4 * shape.layers);
    [states, encodings]
}
