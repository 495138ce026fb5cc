//! Generates the Rust side of a protocol.

use std::fmt::{Result, Write};

use heck::{ToShoutySnakeCase, ToUpperCamelCase};

use super::{CORE, CommandLineOption, Constant, Enum, OPTION_PREFIX, Protocol, Struct};

/// Writes a module with the definitions of one folder, for `src/plugin/protocol.rs` to include.
pub fn write_module(out: &mut String, folder: &str, protocol: &Protocol) -> Result {
    // A module named `core` would hide the crate of that name.
    let module = if folder == CORE { "common" } else { folder };
    writeln!(out, "/// The definitions in `ffi/llvm/{folder}/protocol.toml`.")?;
    writeln!(out, "pub mod {module} {{")?;
    if folder == CORE {
        writeln!(out, "/// The start of the name of every option on a command line.")?;
        writeln!(out, "pub const OPTION_PREFIX: &str = {OPTION_PREFIX:?};")?;
    }
    protocol.options.iter().try_for_each(|option| write_option(out, option))?;
    protocol.constants.iter().try_for_each(|constant| write_constant(out, constant))?;
    protocol.enums.iter().try_for_each(|definition| write_enum(out, definition))?;
    protocol.layouts.iter().try_for_each(|layout| write_layout(out, layout))?;
    protocol.json_objects.iter().try_for_each(|object| write_json_object(out, object))?;
    writeln!(out, "}}")
}

fn write_option(out: &mut String, option: &CommandLineOption) -> Result {
    let CommandLineOption { name, help, .. } = option;
    let file = match &option.file {
        Some(access) => format!("Some(super::Access::{access:?})"),
        None => "None".into(),
    };
    writeln!(out, "/// {help}.")?;
    writeln!(out, "pub const {}: super::PluginOption =", name.to_shouty_snake_case())?;
    writeln!(out, "    super::PluginOption {{ name: {name:?}, file: {file} }};")
}

fn write_constant(out: &mut String, Constant { name, r#type, value, doc }: &Constant) -> Result {
    writeln!(out, "#[doc = {doc:?}]")?;
    match r#type {
        Some(number) => writeln!(out, "pub const {name}: {number} = {value};"),
        None => writeln!(out, "pub const {name}: &str = {value:?};"),
    }
}

fn write_enum(out: &mut String, Enum { name, doc, values }: &Enum) -> Result {
    writeln!(out, "#[doc = {doc:?}]")?;
    writeln!(out, "#[derive(Clone, Copy, Debug, PartialEq, Eq)]")?;
    writeln!(out, "#[derive(serde::Serialize, serde::Deserialize)]")?;
    writeln!(out, "pub enum {name} {{")?;
    for value in values {
        writeln!(out, "    /// {}.", value.help)?;
        writeln!(out, "    #[serde(rename = {:?})]", value.name)?;
        writeln!(out, "    {},", value.name.to_upper_camel_case())?;
    }
    writeln!(out, "}}")?;

    writeln!(out, "impl {name} {{")?;
    writeln!(out, "    /// Its name in options and in files.")?;
    writeln!(out, "    pub const fn name(self) -> &'static str {{")?;
    writeln!(out, "        match self {{")?;
    for value in values {
        let variant = value.name.to_upper_camel_case();
        writeln!(out, "            Self::{variant} => {:?},", value.name)?;
    }
    writeln!(out, "        }}\n    }}\n}}")
}

/// Deriving `Pod` fails if the struct has padding, so it has the same bytes as the one in C++.
fn write_layout(out: &mut String, layout: &Struct) -> Result {
    let Struct { name, doc, fields } = layout;
    writeln!(out, "#[doc = {doc:?}]")?;
    writeln!(out, "#[derive(Clone, Copy, Debug, Default, PartialEq)]")?;
    writeln!(out, "#[derive(bytemuck::Pod, bytemuck::Zeroable)]")?;
    writeln!(out, "#[repr(C)]")?;
    writeln!(out, "pub struct {name} {{")?;
    for field in fields {
        writeln!(out, "    #[doc = {:?}]", field.doc)?;
        writeln!(out, "    pub {}: {},", field.name, field.r#type)?;
    }
    writeln!(out, "}}")?;

    writeln!(out, "impl {name} {{")?;
    writeln!(out, "    /// The keys of the fields, in order.")?;
    writeln!(out, "    pub const KEYS: [&str; {}] = [{}];", fields.len(), layout.quoted_keys())?;
    writeln!(out, "}}")
}

fn write_json_object(out: &mut String, Struct { name, doc, fields }: &Struct) -> Result {
    writeln!(out, "#[doc = {doc:?}]")?;
    writeln!(out, "#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]")?;
    writeln!(out, "pub struct {name} {{")?;
    for field in fields {
        writeln!(out, "    #[doc = {:?}]", field.doc)?;
        writeln!(out, "    #[serde(rename = {:?})]", field.key())?;
        writeln!(out, "    pub {}: {},", field.name, field.r#type)?;
    }
    writeln!(out, "}}")
}
