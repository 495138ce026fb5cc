//! The choice of a policy, and the flags that carry it to clang and lld.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rlopt::{AlignedBytes, Model};
use rlopt_rollout::episode::symbol_id;
use rlopt_support::files;
use rlopt_toolchain::compiler::joined;
use rlopt_toolchain::plugin::Options;

#[derive(clap::Args, Default)]
pub struct PolicyArgs {
    /// A policy; give one for each problem [default: the shipped one for inlining]
    #[arg(long, value_name = "FILE", env = "RLOPT_MODEL")]
    pub model: Vec<OsString>,
    /// Use the shipped policy for this problem; may be repeated
    #[arg(long, value_name = "NAME", value_parser = [INLINING, PROBLEMS[1].0])]
    pub problem: Vec<String>,
    /// A pack from `trainer library pack`; the policy takes the modules that it lacks
    #[arg(long, value_name = "FILE")]
    pub tuned: Option<PathBuf>,
    /// With a profile, leave hot callers to LLVM's heuristic
    #[arg(long)]
    pub keep_hot: bool,
    /// How far the policy may grow a module by overruling LLVM
    #[arg(long, value_name = "PERCENT")]
    pub growth: Option<u32>,
    /// Also record each module's decisions under this folder
    #[arg(long, value_name = "DIR")]
    pub record: Option<PathBuf>,
}

/// Each problem, and the plugin's option that takes its model.
const PROBLEMS: [(&str, &str); 3] =
    [(INLINING, "model"), ("regalloc-evict", "evict"), ("regalloc-priority", "priority")];
const INLINING: &str = "inline-size";

impl PolicyArgs {
    /// For each problem that gets a policy, its model's absolute path, or none for the shipped one.
    fn policies(&self) -> Result<BTreeMap<&str, Option<PathBuf>>> {
        let mut policies: BTreeMap<_, _> =
            self.problem.iter().map(|name| (&name[..], None)).collect();
        // An empty variable names none.
        for path in self.model.iter().filter(|path| !path.is_empty()) {
            let path = std::path::absolute(path)?;
            let bytes = AlignedBytes::from(&files::read(&path)?[..]);
            // The compiler says what is wrong with any other model.
            let own = Model::load(&bytes).ok().and_then(|model| model.metadata_value("problem"));
            let problem = PROBLEMS
                .iter()
                .find(|known| Some(known.0) == own)
                .map_or(INLINING, |known| known.0);
            if let Some(Some(other)) = policies.insert(problem, Some(path.clone())) {
                bail!("{} and {} are both for {problem}", other.display(), path.display());
            }
        }
        if policies.is_empty() || self.has_options_of_clang() {
            policies.entry(INLINING).or_default();
        }
        Ok(policies)
    }

    /// Whether any option is given that only clang's inlining policies have.
    pub fn has_options_of_clang(&self) -> bool {
        self.keep_hot || self.growth.is_some() || self.record.is_some() || self.tuned.is_some()
    }

    /// The model for rustc, unless it is the shipped one.
    pub fn model(&self) -> Result<Option<PathBuf>> {
        let mut policies = self.policies()?;
        let model = policies.remove(INLINING).flatten();
        ensure!(policies.is_empty(), "policies for register allocation need clang");
        Ok(model)
    }

    pub fn flags(&self, plugin: &Path) -> Result<Flags> {
        let policies = self.policies()?;
        let record = self.record.as_ref().map(std::path::absolute).transpose()?;
        if let Some(folder) = &record {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let tuned = self.tuned.as_ref().map(std::path::absolute).transpose()?;
        // The shipped policies are part of the plugin.
        let models = policies.values().map(|model| model.clone().unwrap_or(plugin.into()));
        let mut inputs: Vec<PathBuf> = models.chain(tuned.clone()).collect();
        inputs.dedup();
        let digests = inputs.iter().map(|file| Ok(digest(&files::read(file)?)));
        let mut options = Options::default()
            .with("digest", Some(digests.collect::<Result<String>>()?))
            .with("tuned", tuned)
            .with("growth", self.growth.map(|percent| percent.to_string()));
        for (problem, option) in PROBLEMS {
            options = match (problem, policies.get(problem)) {
                (INLINING, None) => options.flag("keep-inliner"),
                (INLINING, Some(None)) | (_, None) => options,
                (_, Some(None)) => options.flag(option),
                (_, Some(model)) => options.with(option, model.as_ref()),
            };
        }
        let options = if self.keep_hot { options.flag("keep-hot") } else { options };
        let inputs = inputs.into_iter().map(one_word).collect();
        Ok(Flags { plugin: one_word(plugin.into()), inputs, options, record })
    }
}

/// A short name for a file's contents.
pub fn digest(bytes: &[u8]) -> String {
    format!("{:016x}", symbol_id(bytes))
}

pub struct Flags {
    plugin: PathBuf,
    /// The files that the plugin reads.
    inputs: Vec<PathBuf>,
    /// Without the recording.
    pub options: Options,
    record: Option<PathBuf>,
}

impl Flags {
    fn selector(&self) -> String {
        self.options.clone().with("record", self.record.as_ref()).selector()
    }

    /// For clang's driver, when it compiles.
    pub fn compile(&self) -> Vec<OsString> {
        let mut flags = vec![
            joined("-fpass-plugin=", &self.plugin),
            // A plain `-mllvm` is an error when the same flags assemble a file, and a warning when
            // they link. The brackets keep `-Werror` builds quiet.
            "--start-no-unused-arguments".into(),
            "-Xclang=-mllvm".into(),
            format!("-Xclang={}", self.selector()).into(),
        ];
        // A model may be replaced after these flags were printed. Ninja and Make then see it in
        // the dependency file. ccache watches the file of `--specs`, which clang ignores.
        for input in &self.inputs {
            flags.extend([joined("-Xclang=-fdepfile-entry=", input), joined("--specs=", input)]);
        }
        flags.push("--end-no-unused-arguments".into());
        flags
    }

    /// For clang's driver, when lld links. They do not choose the linker.
    pub fn link(&self) -> Vec<OsString> {
        vec![
            joined("-Wl,--load-pass-plugin=", &self.plugin),
            format!("-Wl,-mllvm={}", self.selector()).into(),
        ]
    }
}

/// Whether neither a shell nor `-Wl,` would take it apart.
fn is_one_word(path: &Path) -> bool {
    path.as_os_str()
        .as_bytes()
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"/._-+=@".contains(byte))
}

/// `$(rlopt flags)` splits at spaces and ignores quotes, while Make and CMake need them. A link in
/// the cache folder gives an awkward path a name that needs neither. Failing that, it stays.
fn one_word(path: PathBuf) -> PathBuf {
    let link = |path: &Path| {
        let folder = rlopt_support::files::cache_folder()?.join("links");
        let link = folder.join(format!("rlopt-llvm-{}", digest(path.as_os_str().as_bytes())));
        is_one_word(&link).then_some(())?;
        // It may be there already, so only the result counts.
        let _ =
            std::fs::create_dir_all(folder).and_then(|()| std::os::unix::fs::symlink(path, &link));
        (link.read_link().ok()? == path).then_some(link)
    };
    if is_one_word(&path) { path } else { link(&path).unwrap_or(path) }
}
