//! The options that choose how a converted model computes.

use anyhow::{Result, ensure};
use rlopt_export::{Arithmetic, Precision};

#[derive(Clone, Copy, clap::Args)]
pub struct ArithmeticArgs {
    /// The precision of dense layers: w8a8, int8, f16 or f32 [default: int8; f32 for TFLite and quantized files]
    #[arg(long)]
    precision: Option<Precision>,
    /// In f16 and f32, fuse each multiplication with its addition, which is faster
    #[arg(long)]
    fma: bool,
    /// In w8a8, give layers 16-bit activations until this share of decisions is kept [default: 99.5]
    #[arg(long, value_name = "PERCENT")]
    keep: Option<f64>,
}

impl ArithmeticArgs {
    /// Refuses an option that the precision has no use for.
    pub fn checked(self, default: Precision) -> Result<Arithmetic> {
        let Self { precision, fma, keep } = self;
        let precision = precision.unwrap_or(default);
        ensure!(
            !fma || !precision.is_quantized(),
            "--fma needs --precision f16 or f32, not {precision}"
        );
        let mut arithmetic = Arithmetic { fused: fma, ..precision.into() };
        if let Some(percent) = keep {
            ensure!(precision == Precision::W8A8, "--keep needs --precision w8a8, not {precision}");
            ensure!((0.0..=100.0).contains(&percent), "--keep {percent} is not from 0 to 100");
            arithmetic.keep = percent / 100.0;
        }
        Ok(arithmetic)
    }
}
