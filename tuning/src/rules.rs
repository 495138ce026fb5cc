//! Decisions by the ids of their sites, which is how tuning keeps them.
//!
//! A list of decisions in order would be shorter, but one change would shift all that follow it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rlopt_toolchain::plugin::protocol::common::{RULE_DECISION_BIT, SiteKey};
use rlopt_toolchain::plugin::protocol::functions::SWITCHES_RULE;
use rlopt_toolchain::symbol::{SymbolId, symbol_id};

/// A function has fewer switches than this.
const MAX_SWITCHES: u64 = 64;

/// Whether to inline: at some sites, and at all other sites of some callees. The other calls are left
/// to LLVM's heuristic. Also whether some functions get a switch. The others are left to the policy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules(BTreeMap<u64, bool>);

impl Rules {
    /// Sets the rule for a site, a callee or a function's switch.
    pub fn set(&mut self, id: u64, decision: bool) {
        self.0.insert(id & !RULE_DECISION_BIT, decision);
    }

    /// Whether they give their module switches.
    pub fn have_switches(&self) -> bool {
        self.0.contains_key(&(symbol_id(SWITCHES_RULE.as_bytes()) & !RULE_DECISION_BIT))
    }

    /// Rules that only say that their module gets switches.
    pub fn with_switches() -> Self {
        let mut rules = Self::default();
        rules.set(symbol_id(SWITCHES_RULE.as_bytes()), true);
        rules
    }

    /// These rules and some others.
    pub fn and(mut self, others: &Self) -> Self {
        self.0.extend(&others.0);
        self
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
        let number = |digits: &[u8; 16]| Ok(u64::from_str_radix(str::from_utf8(digits)?, 16)?);
        Ok(Self::of(numbers.iter().map(number).collect::<Result<Vec<_>>>()?))
    }

    /// The rules that these numbers encode.
    pub fn of(encoded: impl IntoIterator<Item = u64>) -> Self {
        let mut rules = Self::default();
        encoded.into_iter().for_each(|rule| rules.set(rule, rule & RULE_DECISION_BIT != 0));
        rules
    }

    /// Only the rules for the switches of these functions.
    pub fn switches_of(&self, functions: impl Iterator<Item = SymbolId>) -> Self {
        let mut rules = Self::default();
        for caller in functions {
            for occurrence in 0..MAX_SWITCHES {
                let id = symbol_id(bytemuck::bytes_of(&SiteKey { caller, callee: 0, occurrence }));
                rules.0.extend(self.0.get_key_value(&(id & !RULE_DECISION_BIT)));
            }
        }
        rules
    }

    /// Each rule as one number, in rising order.
    fn encoded(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|(&id, &inline)| if inline { id | RULE_DECISION_BIT } else { id })
    }
}
