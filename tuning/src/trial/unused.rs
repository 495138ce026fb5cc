//! Measures the settings for size that a build does not use.

use anyhow::Result;
use rlopt_rollout::workers::Workers;
use rlopt_support::machine;
use rlopt_support::progress::note;
use rlopt_toolchain::link::Link;
use rlopt_toolchain::plugin::Options;
use rlopt_toolchain::savings::Saving;
use serde::Serialize;

use super::project::{BuildSystem, Project};
use super::release::{Objects, Release};

/// A setting that the build lacks, and what it would bring.
#[derive(Serialize)]
pub(super) struct Unused {
    pub name: Saving,
    /// The image without rlopt, with this setting and those before it that gain.
    pub image: u64,
    /// The bytes that this one saves. It is negative if the image grows.
    pub gain: i64,
    /// What to change.
    pub how: String,
}

/// All settings that the build lacks.
#[derive(Default, Serialize)]
pub(super) struct Advice {
    pub unused: Vec<Unused>,
    /// The image with all of them that gain, and with the shipped policies.
    pub policy_with_unused: Option<u64>,
}

pub(super) fn title(saving: Saving) -> &'static str {
    match saving {
        Saving::Oz => "-Oz",
        Saving::GarbageCollection => "garbage collection",
        Saving::Folding => "code folding",
        Saving::Lto => "full LTO",
    }
}

/// Adds one setting after another to a release, whose stock `objects` give this `image`, and keeps
/// those that gain. One with which the program does not build is reported and left out.
pub(super) fn measure<'a>(
    project: &Project,
    target: Option<&str>,
    (mut release, mut objects, mut image): (Release<'a>, Objects, u64),
    policy: &Options,
    workers: &'a Workers,
) -> Result<Advice> {
    let (program, mut advice) = (workers.folder().join("variant"), Advice::default());
    for saving in Saving::ALL {
        if !saving.is_unused(&release.corpus, &release.link, &release.facts) {
            continue;
        }
        note(format!("Trying {}", title(saving)));
        let build = || -> Result<_> {
            let variant = if saving == Saving::Oz && release.link.takes_objects() {
                Release::extract(&project.database, target, Some("-Oz"), workers)?.0
            } else {
                release.with(saving)?
            };
            let compiles_anew = !saving.compile_flags().is_empty();
            let own = compiles_anew.then(|| variant.compile(None)).transpose()?;
            let size = variant.link(own.as_ref().unwrap_or(&objects), None, &program)?;
            Ok((variant, own, size))
        };
        let Some((variant, own_objects, size)) = if_it_builds(build(), title(saving))? else {
            continue;
        };
        let (gain, how) = (image as i64 - size as i64, how(saving, &release, project.system));
        advice.unused.push(Unused { name: saving, image: size, gain, how });
        if gain > 0 {
            (release, objects, image) = (variant, own_objects.unwrap_or(objects), size);
        }
    }
    let has_gained = advice.unused.iter().any(|it| it.gain > 0);
    if has_gained && release.link.ensure_takes_policy(&release.corpus).is_ok() {
        note("Trying the shipped policies on top");
        advice.policy_with_unused = if_it_builds(release.build(Some(policy), &program), "them")?;
    }
    Ok(advice)
}

/// A variant that does not build is no reason to lose the trial, unless the machine is at fault.
fn if_it_builds<T>(result: Result<T>, setting: &str) -> Result<Option<T>> {
    match result {
        Err(error) if !machine::is_at_fault(&error) => {
            note(format!("note: the program does not build with {setting}: {error:#}"));
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// What a user changes to give `release` a saving.
fn how(saving: Saving, release: &Release, system: BuildSystem) -> String {
    let (compile, link) =
        (saving.compile_flags().join(" "), saving.link_flags(&release.link).join(" "));
    let level = &release.facts.level;
    let mut how = match (saving, system) {
        (Saving::Oz, BuildSystem::Cargo) => "opt-level = \"z\" in the profile".into(),
        (Saving::Lto, BuildSystem::Cargo) => {
            "lto = true and codegen-units = 1 in the profile".into()
        }
        (_, BuildSystem::Cargo) => format!("{link} in RUSTFLAGS"),
        (Saving::Oz, BuildSystem::CMake) => "add_compile_options(-Oz)".into(),
        (Saving::Oz, BuildSystem::Meson) => "-Oz in c_args and cpp_args".into(),
        (Saving::Oz, BuildSystem::Make) => "-Oz as the last -O flag".into(),
        _ if compile.is_empty() => format!("link with {link}"),
        _ if link.is_empty() => format!("compile with {compile}"),
        _ => format!("compile with {compile}, link with {link}"),
    };
    if saving == Saving::Oz && release.facts.has_overridden_oz {
        let who = match (system, &**level) {
            (BuildSystem::CMake, "-Os") => "MinSizeRel adds",
            (BuildSystem::CMake, _) => "the build type adds",
            _ => "the build has",
        };
        how += &format!(", because {who} {level} after your -Oz");
    }
    if saving == Saving::GarbageCollection
        && matches!(&release.link, Link::Own(it) if it.has_script())
    {
        how += "; the linker script must KEEP what no code refers to";
    }
    if saving == Saving::Lto && release.corpus.is_wasm() && release.link.takes_objects() {
        how += "; rlopt cannot run in that link";
    }
    how
}
