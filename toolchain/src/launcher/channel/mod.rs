//! Answers the inliner of a compiler that loads no plugin, through LLVM's interactive channel.

mod pipes;
mod questions;

use std::io::Write;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use rlopt::{AlignedBytes, ElementType, Model, Tensor};

pub(super) use self::questions::Dialect;
use self::questions::{Question, Questions};
use super::invocation::{CompilerKind, Invocation};
use crate::model_file;
use crate::plugin::digest;
use crate::plugin::protocol::common::LOGITS_OUTPUT;

/// A policy that answers the channel.
pub struct ChannelPolicy {
    /// The model.
    pub model: AlignedBytes,
    /// Its file, unless it is the shipped one.
    pub file: Option<PathBuf>,
    /// Whether every call that LLVM would inline is inlined without asking the model.
    pub is_guarded: bool,
}

/// How a compilation under a policy went.
pub(super) struct Outcome {
    pub status: ExitStatus,
    /// The number of decisions that the model made.
    pub decisions: u64,
}

/// Finds a compiler's dialect, by having it compile a sample in which LLVM inlines a call.
pub(super) fn find_dialect(sample: &Invocation) -> Result<Dialect> {
    let seen = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
    let noted = seen.clone();
    let status =
        pipes::connect(sample, "channel", Stdio::null(), move |questions, mut answers| {
            let mut questions = Questions::new(questions, Dialect::Intact);
            while let Some(question) = questions.next()? {
                noted[usize::from(question.llvm_inlines())].store(true, Ordering::SeqCst);
                answers.write_all(&0_i64.to_ne_bytes())?;
            }
            Ok(())
        })?;
    let [kept, inlined] = seen.each_ref().map(|flag| flag.load(Ordering::SeqCst));
    ensure!(status.success() && (kept || inlined), "it asked nothing, and ended with {status}");
    Ok(if inlined { Dialect::Intact } else { Dialect::DefaultInBlockCount })
}

/// Runs a compiler, with the policy answering its inliner.
pub(super) fn run(
    compiler: &Invocation,
    dialect: Dialect,
    policy: ChannelPolicy,
    stderr: Stdio,
) -> Result<Outcome> {
    let name = policy.file.map_or("the shipped policy".into(), |file| file.display().to_string());
    // The thread that serves the channel is never joined, so the model must outlive it.
    let bytes: &AlignedBytes = Box::leak(Box::new(policy.model));
    let mut advisor = model_file::load(bytes)
        .and_then(|model| Advisor::new(model, policy.is_guarded, compiler.kind()))
        .with_context(|| name.clone())?;
    let decisions = advisor.decisions.clone();
    let status =
        pipes::connect(compiler, &digest(bytes), stderr, move |questions, mut answers| {
            let mut questions = Questions::new(questions, dialect);
            while let Some(question) = questions.next()? {
                let inlines = advisor.inlines(&question).with_context(|| name.clone())?;
                answers.write_all(&i64::from(inlines).to_ne_bytes())?;
            }
            Ok(())
        })?;
    Ok(Outcome { status, decisions: decisions.load(Ordering::SeqCst) })
}

struct Advisor {
    model: Model<'static>,
    logits: Tensor<'static>,
    scratch: AlignedBytes,
    is_guarded: bool,
    /// In C, a function that is not compiled here may be compiled nowhere, so the link may count on
    /// LLVM's decisions about it.
    may_lack_bodies: bool,
    decisions: Arc<AtomicU64>,
}

impl Advisor {
    fn new(model: Model<'static>, is_guarded: bool, compiler: CompilerKind) -> Result<Self> {
        let logits = model
            .output(LOGITS_OUTPUT)
            .ok()
            .filter(|logits| logits.element_type() == ElementType::F32 && logits.elements() == 2)
            .with_context(|| format!("the model has no output '{LOGITS_OUTPUT}' of 2 f32"))?;
        for input in model.inputs() {
            ensure!(
                input.element_type() == ElementType::I64 && input.elements() == 1,
                "the model's input '{}' is not a single int64, as the features are",
                input.name()
            );
        }
        let scratch = AlignedBytes::zeroed(model.scratch_size());
        let may_lack_bodies = compiler == CompilerKind::C;
        Ok(Self { model, logits, scratch, is_guarded, may_lack_bodies, decisions: Arc::default() })
    }

    fn inlines(&mut self, question: &Question) -> Result<bool> {
        for input in self.model.inputs() {
            let name = input.name();
            input.view_mut(&mut self.scratch)?[0] = question.feature(name).with_context(|| {
                format!(
                    "the model needs the feature '{name}', which only the plugin gives, and this \
                     compiler loads none: train with `--set features=llvm`"
                )
            })?;
        }
        let llvm_inlines = question.llvm_inlines();
        if (self.is_guarded && llvm_inlines)
            || (self.may_lack_bodies && question.has_borrowed_body())
        {
            return Ok(llvm_inlines);
        }
        self.model.run(&mut self.scratch)?;
        let choice = rlopt::argmax(self.logits.view(&self.scratch)?);
        self.decisions.fetch_add(1, Ordering::SeqCst);
        Ok(choice.context("the policy made no decision")? == 1)
    }
}
