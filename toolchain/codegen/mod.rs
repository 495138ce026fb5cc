//! Reads a `protocol.toml` of the plugin, and generates the same definitions in C++ and in Rust.
//!
//! `docs/internals/plugin.md` describes the entries of such a file.

pub mod cpp;
pub mod rust;

use serde::Deserialize;

/// The folder of the plugin's core. Every other folder with a protocol is a problem's.
const CORE: &str = "core";
/// The start of every option's name. Both sides get it as a constant of the core.
const OPTION_PREFIX: &str = "rlopt-";

/// All that one folder of the plugin and the Rust code must agree on.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Protocol {
    #[serde(rename = "option")]
    options: Vec<CommandLineOption>,
    #[serde(rename = "constant")]
    constants: Vec<Constant>,
    #[serde(rename = "enum")]
    enums: Vec<Enum>,
    #[serde(rename = "layout")]
    layouts: Vec<Struct>,
    #[serde(rename = "json")]
    json_objects: Vec<Struct>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CommandLineOption {
    /// The name without the prefix that all options have.
    name: String,
    r#type: String,
    help: String,
    value_name: Option<String>,
    /// The initial value, as a C++ expression.
    default: Option<String>,
    file: Option<Access>,
    #[serde(default)]
    value_optional: bool,
    #[serde(default)]
    hidden: bool,
}

#[derive(Debug, Deserialize)]
enum Access {
    Read,
    Write,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Constant {
    name: String,
    /// The type of a number. A constant without a type is a text.
    r#type: Option<String>,
    /// Numbers are given as text too, because TOML's integers cannot hold every `u64`.
    value: String,
    doc: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Enum {
    name: String,
    doc: String,
    values: Vec<EnumValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EnumValue {
    name: String,
    help: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Struct {
    name: String,
    doc: String,
    fields: Vec<Field>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Field {
    name: String,
    key: Option<String>,
    r#type: String,
    doc: String,
}

impl Field {
    /// What files and models call the field.
    fn key(&self) -> &str {
        self.key.as_ref().unwrap_or(&self.name)
    }
}

impl Struct {
    /// The keys of the fields, as string literals that are separated by commas.
    fn quoted_keys(&self) -> String {
        let keys: Vec<_> = self.fields.iter().map(|field| format!("{:?}", field.key())).collect();
        keys.join(", ")
    }
}
