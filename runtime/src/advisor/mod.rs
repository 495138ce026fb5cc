//! What a host needs to hand one of its own heuristics to a policy.

#[cfg(feature = "std")]
mod files;
mod log;
mod policy;

use log::Log;
pub use log::{LogFile, Sink};
use policy::Policy;

use crate::{Error, Model};

/// Makes one kind of decision for a host: by a model, or without one as the host's heuristic does.
///
/// Set each feature, and then ask for the decision. The same calls deploy a model, sample from it
/// and record for the trainer. Only [`Advisor::open`] allocates, and only a log causes I/O.
///
/// ```
/// let mut advisor = rlopt::Advisor::default();
/// advisor.set("calls", 120.0);
/// advisor.set("bytes", 48.0);
/// let heuristic = 1;
/// assert_eq!(advisor.choose(3, heuristic), heuristic);
/// ```
///
/// The heuristic's answer also stands wherever the model cannot be asked: if a feature that it
/// takes is not set or not finite, or if it has other actions. [`Advisor::close`] reports that.
pub struct Advisor<'a, S: Sink = LogFile> {
    policy: Option<Policy<'a>>,
    log: Option<Log<S>>,
    /// The candidates that the decision in progress has so far.
    candidates: usize,
    /// Whether some decision was left to the heuristic, because the model could not be asked.
    has_fallen_back: bool,
    /// What the policy borrows, if the advisor has read it.
    #[cfg(feature = "std")]
    _model_file: Option<crate::AlignedBytes>,
}

/// An action, and the chance with which it was taken. For a number, that is a density.
struct Answer<T> {
    action: T,
    probability: f32,
}

impl<'a> Advisor<'a> {
    /// An advisor that takes a loaded model's best actions, and records nothing.
    ///
    /// The model must have the output `logits`, at most 256 inputs of one element each, and at most
    /// 32 KiB of scratch memory.
    pub fn new(model: Model<'a>) -> Result<Self, Error> {
        Self::from_parts(Some(model), None, None)
    }
}

impl Default for Advisor<'_> {
    /// An advisor that follows the heuristic, and records nothing.
    fn default() -> Self {
        Self::following(None, None)
    }
}

impl<'a, S: Sink> Advisor<'a, S> {
    #[doc(hidden)] // For the C API. Not a stable interface.
    pub fn from_parts(
        model: Option<Model<'a>>,
        log: Option<S>,
        seed: Option<&str>,
    ) -> Result<Self, Error> {
        let seed = seed.map(str::parse).transpose().map_err(|_| Error::BadSeed)?;
        let policy = model.map(|model| Policy::new(model, seed)).transpose()?;
        Ok(Self::following(policy, log))
    }

    fn following(policy: Option<Policy<'a>>, log: Option<S>) -> Self {
        Self {
            policy,
            log: log.map(Log::new),
            candidates: 0,
            has_fallen_back: false,
            #[cfg(feature = "std")]
            _model_file: None,
        }
    }

    /// Sets a feature of the next decision, or of its latest [candidate](Self::candidate). Each
    /// decision starts with none set. It is fastest to set them in the order of `problem.toml`.
    #[inline]
    pub fn set(&mut self, feature: &str, value: f64) {
        self.set_bytes(feature.as_bytes(), value);
    }

    #[doc(hidden)] // For the C API. Not a stable interface.
    pub fn set_bytes(&mut self, feature: &[u8], value: f64) {
        if let Some(policy) = &mut self.policy {
            policy.set(feature, value, self.candidates == 0);
        }
        if let Some(log) = &mut self.log {
            log.feature(feature, value);
        }
    }

    /// Decides on one of `actions` actions, of which the heuristic would take `heuristic`.
    pub fn choose(&mut self, actions: usize, heuristic: usize) -> usize {
        let answer = self.policy.as_mut().map(|policy| policy.choose(actions));
        self.conclude(answer, heuristic, |action| action as f64)
    }

    /// Begins a candidate of the next decision. The features that were set before its first
    /// candidate hold for all of them.
    pub fn candidate(&mut self) {
        if let Some(policy) = self.policy.as_mut().filter(|_| self.candidates > 0) {
            policy.score_candidate(self.candidates - 1);
        }
        if let Some(log) = &mut self.log {
            log.candidate(self.candidates);
        }
        self.candidates += 1;
    }

    /// Decides on one of the candidates, which are counted from zero. Without any, it returns
    /// `heuristic` and records nothing.
    pub fn choose_candidate(&mut self, heuristic: usize) -> usize {
        let Some(last) = self.candidates.checked_sub(1) else {
            self.policy.iter_mut().for_each(Policy::forget_decision);
            self.log.iter_mut().for_each(Log::drop_row);
            return heuristic;
        };
        let answer = self.policy.as_mut().map(|policy| policy.choose_candidate(last));
        self.conclude(answer, heuristic, |action| action as f64)
    }

    /// Decides on a number. It is finite, but the host must round it and keep it in range.
    pub fn choose_number(&mut self, heuristic: f64) -> f64 {
        let answer = self.policy.as_mut().map(Policy::choose_number);
        self.conclude(answer, heuristic, |action| action)
    }

    /// `answer` is there if there is a policy, and holds an action if that could be asked.
    fn conclude<T: Copy>(
        &mut self,
        answer: Option<Option<Answer<T>>>,
        heuristic: T,
        as_number: fn(T) -> f64,
    ) -> T {
        self.has_fallen_back |= matches!(answer, Some(None));
        let Answer { action, probability } =
            answer.flatten().unwrap_or(Answer { action: heuristic, probability: 1.0 });
        if let Some(policy) = &mut self.policy {
            policy.forget_decision();
        }
        if let Some(log) = &mut self.log {
            log.action(as_number(action), probability, self.candidates > 0);
        }
        self.candidates = 0;
        action
    }

    /// Records what the latest decision has cost, if no feature of the next one is set yet. Several
    /// calls add up. Lower is better.
    pub fn cost(&mut self, cost: f64) {
        if let Some(log) = &mut self.log {
            log.cost(cost);
        }
    }

    /// Records the cost of the whole run, as the last line of a rollout's log.
    pub fn total(&mut self, cost: f64) {
        if let Some(log) = &mut self.log {
            log.total(cost);
        }
    }

    /// Writes the rest of the log, as dropping the advisor also does. From then on the advisor
    /// follows the heuristic.
    ///
    /// It fails if the log is incomplete, or if the model could not be asked about some decision.
    pub fn close(&mut self) -> Result<(), Error> {
        let is_complete = self.log.as_mut().is_none_or(Log::finish);
        (self.policy, self.log) = (None, None);
        match core::mem::take(&mut self.has_fallen_back) {
            _ if !is_complete => Err(Error::Log),
            true => Err(Error::WrongFeatures),
            false => Ok(()),
        }
    }
}

impl<S: Sink> core::fmt::Debug for Advisor<'_, S> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Advisor")
            .field("has_model", &self.policy.is_some())
            .field("has_log", &self.log.is_some())
            .finish_non_exhaustive()
    }
}
