//! Models that translate code, and their fine-tuning with a compiler's feedback.
//!
//! [`data`] reads pairs of programs, and [`model`] is the T5 that translates them. A [`run`] goes
//! through the pairs with one of two algorithms, [`supervised`] or [`ppo`], of which the second
//! learns from the [`reward`]. [`evaluation`] scores the result.
//!
//! This crate serves the `trainer code` command. Its interface is not stable.

pub mod data;
pub mod evaluation;
mod language;
pub mod model;
mod optimizer;
pub mod ppo;
pub mod reward;
pub mod run;
pub mod supervised;
pub mod xlcost;

pub use language::Language;

/// A parser for a command line's number, which must be from `least` to `most`.
pub fn number_in(least: f64, most: f64) -> impl Fn(&str) -> anyhow::Result<f64> + Clone {
    move |text| {
        let number: f64 = text.parse()?;
        anyhow::ensure!((least..=most).contains(&number), "it must be from {least} to {most}");
        Ok(number)
    }
}
