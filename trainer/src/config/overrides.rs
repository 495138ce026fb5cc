//! The settings that a user gives, in a TOML file and with `--set`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rlopt_rollout::problem::Problem;
use rlopt_rollout::registry;
use rlopt_support::files;
use toml::{Spanned, Table, Value};

use super::settings::Config;

/// A user's changes to the default settings.
#[derive(Default)]
pub struct Overrides {
    /// A TOML file of settings.
    pub file: Option<PathBuf>,
    /// Settings as `key=value`, which win over the file's.
    pub settings: Vec<String>,
}

impl Overrides {
    /// `config` with these changes. It may then hold settings of other problems, so that one file
    /// can serve several.
    pub(crate) fn apply(&self, mut config: Config, problem: &dyn Problem) -> Result<Config> {
        if let Some(file) = &self.file {
            config = apply_file(&config, file, problem)?;
        }
        for setting in &self.settings {
            config = apply_setting(&config, setting, problem)
                .with_context(|| format!("--set {setting}"))?;
        }
        Ok(config)
    }
}

fn apply_file(config: &Config, file: &Path, problem: &dyn Problem) -> Result<Config> {
    let text = files::read_text(file)?;
    let apply = || {
        // Parsing the text itself, and not the merged table, gives errors that show the line.
        let problem_settings = toml::from_str::<Config>(&text)?.problem;
        let entries: BTreeMap<Spanned<String>, Value> = toml::from_str(&text)?;
        for key in entries.keys().filter(|key| problem_settings.contains_key(key.get_ref())) {
            let line = 1 + text[..key.span().start].matches('\n').count();
            check_key(key.get_ref()).with_context(|| format!("line {line}"))?;
        }
        let changed = config.merged(text.parse()?)?;
        changed.check(problem)?;
        anyhow::Ok(changed)
    };
    apply().with_context(|| file.display().to_string())
}

fn apply_setting(config: &Config, setting: &str, problem: &dyn Problem) -> Result<Config> {
    let changed = config.merged(parse_setting(setting)?)?;
    for key in changed.problem.keys() {
        check_key(key)?;
    }
    changed.check(problem)?;
    Ok(changed)
}

/// A key that is not one of the common settings must be some problem's own.
fn check_key(key: &str) -> Result<()> {
    let mut known = Table::try_from(Config::default())?;
    known.extend(registry::default_settings());
    let names: Vec<&str> = known.keys().map(String::as_str).collect();
    ensure!(known.contains_key(key), "unknown setting `{key}`; there are {}", names.join(", "));
    Ok(())
}

/// Reads `key=value` as TOML, except that a bare word is a string.
fn parse_setting(setting: &str) -> Result<Table> {
    let (key, value) = setting.split_once('=').context("expected key=value")?;
    let quoted = || format!("{key}={}", Value::from(value.trim())).parse();
    setting.parse().or_else(|_| quoted()).ok().context("expected key=value")
}

#[cfg(test)]
mod tests {
    use rlopt_learn::ppo;
    use rlopt_toolchain::corpus::Frontend;

    use super::super::settings::Credit;
    use super::*;

    fn defaults() -> Config {
        let settings = registry::DEFAULT.problem.training(Frontend::Clang).settings;
        Config::default().merged(settings).unwrap()
    }

    fn with(file: &[u8], settings: &[&str]) -> Result<Config, String> {
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, file).unwrap();
        let settings = settings.iter().map(|setting| setting.to_string()).collect();
        let overrides = Overrides { file: Some(path.path().into()), settings };
        overrides.apply(defaults(), registry::DEFAULT.problem).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn settings_override_the_file_which_overrides_the_defaults() {
        let file = b"\xef\xbb\xbfmodules = 3\r\n\r\n[ppo]\r\nclip = 0.1\r\nepochs = 9\r\n";
        let config =
            with(file, &["ppo.epochs=2", "credit=module", "hidden=[8, 4]", "ppo.entropy=0"])
                .unwrap();
        let ppo = ppo::Config { clip: 0.1, epochs: 2, entropy: 0.0, ..Default::default() };
        assert_eq!(
            config,
            Config { modules: 3, credit: Credit::Module, hidden: vec![8, 4], ppo, ..defaults() }
        );
    }

    #[test]
    fn a_file_may_hold_the_settings_of_any_problem() {
        let config = with(b"guard = 'none'\nprobes = 0\n", &["features=llvm"]).unwrap();
        assert_eq!(config.problem["guard"].as_str(), Some("none"));
        assert_eq!(config.problem["features"].as_str(), Some("llvm"));
    }

    #[test]
    fn mistakes_are_named() {
        let error = |file, settings| with(file, settings).unwrap_err();
        assert!(error(b"\nmodule = 3", &[]).contains("line 2: unknown setting `module`"));
        assert!(error(b"\n\nmodules = 'x'", &[]).contains("line 3"));
        assert!(error(b"", &["module=3"]).starts_with("--set module=3: unknown setting `module`"));
        assert!(
            error(b"", &["ppo.clips=1"]).starts_with("--set ppo.clips=1: unknown field `clips`")
        );
        assert!(
            error(b"", &["guard=half"]).starts_with("--set guard=half: unknown variant `half`")
        );
        assert!(error(b"", &["rollouts=1"]).ends_with("rollouts is 1, but must be from 2 to 64"));
        assert!(error(b"", &["ppo.clip=nan"]).contains("must be from 0 to 1"));
        assert!(error(b"", &["modules"]).ends_with("expected key=value"));
    }
}
