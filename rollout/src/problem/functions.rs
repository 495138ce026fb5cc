//! Functions: which switches of the optimizer and the code generator each one gets.

use std::path::Path;

use anyhow::Result;
use rlopt::AlignedBytes;
use rlopt_toolchain::corpus::Frontend;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::plugin::protocol::{PluginOption, functions, inlining};
use toml::{Table, toml};

use super::{ActionKind, Advisor, Exploration, Feature, FeatureKind, Problem, Training};
use crate::episode::Episode;
use crate::record::llvm_log;

const SHIPPED_POLICY: &[u8] = include_bytes!("../../../models/function-size.rlopt");

/// The problem. It has no settings. A decision is about one switch of one function.
pub struct Functions;

impl Problem for Functions {
    fn name(&self) -> &str {
        functions::PROBLEM
    }

    fn action_name(&self) -> &str {
        functions::DECISION_TENSOR
    }

    fn action_kind(&self) -> ActionKind {
        ActionKind::Choice(2)
    }

    fn features(&self, recorded: &[String]) -> Vec<Feature> {
        let feature = |name: &String| {
            // A quantile would lose a flag that is seldom set.
            let is_flag = ["about_", "is_", "has_"].iter().any(|start| name.starts_with(start));
            let kind = if is_flag { FeatureKind::Category(&[1.0]) } else { FeatureKind::Quantity };
            Feature { name: name.clone(), kind }
        };
        recorded.iter().map(feature).collect()
    }

    fn shipped_policy(&self, _: Frontend) -> Option<&'static [u8]> {
        Some(SHIPPED_POLICY)
    }

    fn options(&self, advisor: Advisor) -> Options {
        match advisor {
            Advisor::Shipped => Options::default().flag(functions::FUNCTIONS),
            _ => advisor.model_options(functions::FUNCTIONS),
        }
    }

    fn user_options(&self) -> &[PluginOption] {
        &[functions::ALWAYS, functions::NEVER]
    }

    fn recording_options(&self) -> Options {
        Options::default().flag(functions::RECORD_FUNCTIONS)
    }

    /// A link's modules are saved where its inliner starts, whoever advises that.
    fn saving_options(&self, folder: &Path, slice: Option<u32>) -> Option<Options> {
        let options = Options::default().with(inlining::SAVE_LINK_MODULES, folder);
        Some(options.with_some(inlining::SLICE, slice.map(|size| size.to_string())))
    }

    fn read_episode(&self, record: &Path) -> Result<Episode> {
        llvm_log::read(record, self.action_name())
    }

    fn training(&self, _: Frontend) -> Training {
        Training {
            algorithm: "dpi",
            // A trial tests one switch of each function, so a module needs many.
            settings: toml! { rollouts = 12 },
            starts_from_shipped: true,
            exploration: Exploration::Sampling,
            metadata: Vec::new(),
        }
    }

    fn with_settings(&self, _: &Table) -> Result<Box<dyn Problem>> {
        Ok(Box::new(Self))
    }

    fn for_model(&self, _: &AlignedBytes, _: Frontend) -> Box<dyn Problem> {
        Box::new(Self)
    }
}
