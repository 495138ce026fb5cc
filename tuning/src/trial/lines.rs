//! The lines that switch rlopt on in each build system.

use std::path::Path;

use anyhow::{Context, Result};
use rlopt_toolchain::compiler::Toolchain;
use rlopt_toolchain::link::Link;
use rlopt_toolchain::savings::USE_LLD;
use serde::Serialize;

use super::project::{BuildSystem, Project};
use super::release::Release;

/// What a user does to get the size that a trial has promised.
#[derive(Default, Serialize)]
pub(super) struct Recipe {
    /// Where the lines go.
    pub instruction: String,
    pub lines: Vec<String>,
}

/// The recipe for a release that `toolchain` has built, with the pack at this absolute path, if any.
pub(super) fn recipe(
    project: &Project,
    release: &Release,
    toolchain: &Toolchain,
    pack: Option<&Path>,
) -> Result<Recipe> {
    // Build files name a pack among the sources by its path there, so that both can be committed.
    let within_sources = || pack?.strip_prefix(project.source_folder.as_ref()?).ok();
    let (pack, within_sources) =
        (pack.map(text).transpose()?, within_sources().and_then(Path::to_str));
    let has_lto = release.facts.lto.values().any(Option::is_some);
    let lacks_lld = has_lto && matches!(&release.link, Link::Own(link) if !link.has_lld());

    let (instruction, lines) = match project.system {
        BuildSystem::CMake => {
            let pack = within_sources
                .map(|it| format!("${{CMAKE_SOURCE_DIR}}/{}", for_cmake(it)))
                .or(pack.map(for_cmake));
            ("Add this to the end of CMakeLists.txt", cmake(release, pack, lacks_lld))
        }
        BuildSystem::Meson => {
            let lines = meson(text(&toolchain.clang)?, within_sources.or(pack), has_lto);
            ("Add this to the top meson.build, after project()", lines)
        }
        BuildSystem::Cargo => {
            let arguments = project.cargo_arguments.iter().map(|it| text(it.as_ref()));
            let mut words = [vec!["cargo", "rlopt"], tuned(pack), vec!["build"]].concat();
            words.extend(arguments.collect::<Result<Vec<_>>>()?);
            ("Build with", vec![shlex::try_join(words)?])
        }
        BuildSystem::Make => {
            let instruction = match &release.link {
                Link::Own(link) if has_lto && link.runs_linker() => {
                    "Link through the compiler instead of the linker itself, and build with"
                }
                _ if lacks_lld => "Add -fuse-ld=lld to the link, and build with",
                _ => "Build with",
            };
            (instruction, vec![make(project, toolchain, pack)?])
        }
    };
    Ok(Recipe { instruction: instruction.into(), lines })
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("{} is not UTF-8 text", path.display()))
}

fn tuned(pack: Option<&str>) -> Vec<&str> {
    pack.map_or(Vec::new(), |pack| vec!["--tuned", pack])
}

fn for_cmake(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$")
}

fn cmake(release: &Release, pack: Option<String>, lacks_lld: bool) -> Vec<String> {
    // A target may give its file another name, but its objects are in `CMakeFiles/TARGET.dir`.
    let command = release.corpus.build.link.as_ref().map(|link| &*link.command);
    let target =
        command.and_then(|it| Some(it.split_once("CMakeFiles/")?.1.split_once(".dir/")?.0));
    let first_object = || {
        let object = release.corpus.modules[0].object().to_str()?;
        Some(object.rsplit_once("CMakeFiles/")?.1.split_once(".dir/")?.0)
    };
    let target = target.or(release.link.name()).or_else(first_object).unwrap_or("TARGET");
    let pack = pack.map_or(String::new(), |pack| format!(" PACK \"{pack}\""));
    let mut lines = vec![
        "execute_process(COMMAND rlopt cmake-dir OUTPUT_VARIABLE rlopt_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)".into(),
        "find_package(rlopt REQUIRED)".into(),
        format!("rlopt_optimize({target}{pack})"),
    ];
    lines.extend(lacks_lld.then(|| format!("target_link_options({target} PRIVATE {USE_LLD})")));
    lines
}

fn meson(clang: &str, pack: Option<&str>, has_lto: bool) -> Vec<String> {
    let quoted = |text: &str| format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"));
    let pack = pack.map_or(String::new(), |pack| format!(", '--tuned', files({})", quoted(pack)));
    let flags = |option| format!("run_command(rlopt{option}, check: true).stdout().split()");
    let languages = "language: ['c', 'cpp']";
    // Meson takes the plugin for a library, and puts an option for the linker in front of it.
    let quiet = "'--start-no-unused-arguments'";
    let mut lines = vec![
        format!("rlopt = ['rlopt', 'flags', '--clang', {}{pack}]", quoted(clang)),
        format!("add_global_arguments({quiet}, {}, {languages})", flags("")),
    ];
    if has_lto {
        lines.push(format!("add_global_link_arguments({}, {languages})", flags(", '--link'")));
    }
    lines
}

fn make(project: &Project, toolchain: &Toolchain, pack: Option<&str>) -> Result<String> {
    let mut line = "make -B".to_owned();
    for (variable, own) in ["CC", "CXX"].into_iter().zip(project.database.compilers()) {
        let Some(own) = own else { continue };
        let mut words = [vec!["rlopt", "wrap"], tuned(pack)].concat();
        let is_measured = toolchain.has_version_of(&own);
        words.push(text(if is_measured { &own } else { &toolchain.clang })?);
        words.extend((variable == "CXX" && !is_measured).then_some("--driver-mode=g++"));
        // Make reads the value first, and then a shell does.
        let value = shlex::try_join(words)?.replace('$', "$$");
        line += &format!(" {variable}={}", shlex::try_quote(&value)?);
    }
    Ok(line)
}
