//! Inlining decisions by the ids of their call sites, which is how tuning keeps them.
//!
//! A list of decisions in order would be shorter, but one change would shift all that follow it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rlopt_toolchain::plugin::protocol::common::RULE_DECISION_BIT;

/// Whether to inline: at some sites, and at all other sites of some callees. What they do not cover
/// is left to LLVM's heuristic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules(BTreeMap<u64, bool>);

impl Rules {
    /// Sets the rule for a site or a callee.
    pub fn set(&mut self, id: u64, inline: bool) {
        self.0.insert(id & !RULE_DECISION_BIT, inline);
    }

    /// Leaves a site to its callee's rule.
    pub fn clear(&mut self, id: u64) {
        self.0.remove(&(id & !RULE_DECISION_BIT));
    }

    /// The rules as the plugin reads them.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encoded().flat_map(u64::to_le_bytes).collect()
    }

    /// The rules as a library keeps them: sixteen hexadecimal digits for each.
    pub fn to_text(&self) -> String {
        self.encoded().map(|rule| format!("{rule:016x}")).collect()
    }

    /// The reverse of [`Self::to_text`].
    pub fn from_text(text: &str) -> Result<Self> {
        let (numbers, rest) = text.as_bytes().as_chunks::<16>();
        ensure!(rest.is_empty(), "its rules are cut short");
        let mut rules = Self::default();
        for digits in numbers {
            let rule = u64::from_str_radix(str::from_utf8(digits)?, 16)?;
            rules.set(rule, rule & RULE_DECISION_BIT != 0);
        }
        Ok(rules)
    }

    /// Each rule as one number, in rising order.
    fn encoded(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|(&id, &inline)| if inline { id | RULE_DECISION_BIT } else { id })
    }
}
