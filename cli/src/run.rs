//! `rlopt run`

use std::io::{self, Write};

use anyhow::{Context, Result};
use rlopt_export::{Session, rows};
use rlopt_support::text;

use crate::args::ModelArg;

#[derive(clap::Args)]
#[command(after_help = r#"Example:
  echo '{"x": [1.5, 2], "n": 3}' | rlopt run model.rlopt"#)]
pub struct Args {
    #[command(flatten)]
    model: ModelArg,
}

pub fn run(args: Args, out: &mut impl Write) -> Result<()> {
    args.model.with(|model, _| {
        let mut session = Session::new(model);
        for row in rows::read(model, text::decode(io::stdin().lock())) {
            let outputs = session.run(&row.context("standard input")?)?;
            writeln!(out, "{}", rows::format(model, &outputs))?;
        }
        Ok(())
    })
}
