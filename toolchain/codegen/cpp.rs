//! Generates the C++ side of a protocol. Names are in LLVM's style: `PACK_MAGIC` is `PackMagic`.

use std::fmt::{Result, Write};

use heck::ToUpperCamelCase;

use super::{CORE, CommandLineOption, Constant, Enum, OPTION_PREFIX, Protocol, Struct};

/// Writes the header with the definitions of one folder.
///
/// They are in the namespaces `protocol` and `options`, inside the folder's own. Those of a problem
/// also have the core's names, so that its code can say `options::Record` as the core does.
pub fn write_header(out: &mut String, folder: &str, protocol: &Protocol) -> Result {
    writeln!(out, "// Generated from {folder}/protocol.toml.\n\n#pragma once\n")?;
    if folder == CORE {
        for header in ["CommandLine", "Endian", "JSON"] {
            writeln!(out, "#include \"llvm/Support/{header}.h\"")?;
        }
        writeln!(out, "\nnamespace rlopt {{")?;
        let prefix = format!("inline constexpr char OptionPrefix[] = {OPTION_PREFIX:?};");
        writeln!(out, "namespace protocol {{ {prefix} }}")?;
    } else {
        writeln!(out, "#include \"{CORE}/Protocol.gen.h\"\n\nnamespace rlopt::{folder} {{")?;
        writeln!(out, "namespace protocol {{ using namespace rlopt::protocol; }}")?;
        writeln!(out, "namespace options {{ using namespace rlopt::options; }}")?;
    }

    writeln!(out, "namespace protocol {{")?;
    protocol.constants.iter().try_for_each(|constant| write_constant(out, constant))?;
    protocol.enums.iter().try_for_each(|definition| write_enum(out, definition))?;
    protocol.layouts.iter().try_for_each(|layout| write_layout(out, layout))?;
    protocol.json_objects.iter().try_for_each(|object| write_json_object(out, object))?;
    writeln!(out, "}} // namespace protocol")?;

    writeln!(out, "namespace options {{")?;
    protocol.options.iter().try_for_each(|option| write_option(out, option, &protocol.enums))?;
    writeln!(out, "}} // namespace options\n}}")
}

fn write_constant(out: &mut String, Constant { name, r#type, value, .. }: &Constant) -> Result {
    let name = name.to_upper_camel_case();
    match r#type {
        Some(number) => writeln!(out, "inline constexpr {} {name} = {value};", cpp_type(number)),
        None => writeln!(out, "inline constexpr char {name}[] = {value:?};"),
    }
}

fn write_enum(out: &mut String, Enum { name, values, .. }: &Enum) -> Result {
    let values: Vec<_> = values.iter().map(|value| value.name.to_upper_camel_case()).collect();
    writeln!(out, "enum class {name} {{ {} }};", values.join(", "))
}

fn write_layout(out: &mut String, layout: &Struct) -> Result {
    writeln!(out, "struct {} {{", layout.name)?;
    writeln!(out, "  static constexpr const char *Keys[] = {{{}}};", layout.quoted_keys())?;
    for field in &layout.fields {
        writeln!(out, "  {} {};", stored_type(&field.r#type), field.name.to_upper_camel_case())?;
    }
    writeln!(out, "}};")
}

fn write_json_object(out: &mut String, Struct { name, fields, .. }: &Struct) -> Result {
    writeln!(out, "struct {name} {{")?;
    for field in fields {
        writeln!(out, "  {} {}{{}};", cpp_type(&field.r#type), field.name.to_upper_camel_case())?;
    }
    writeln!(out, "}};")?;

    writeln!(out, "inline llvm::json::Value toJSON(const {name} &Object) {{")?;
    writeln!(out, "  return llvm::json::Object{{")?;
    for field in fields {
        writeln!(out, "      {{{:?}, Object.{}}},", field.key(), field.name.to_upper_camel_case())?;
    }
    writeln!(out, "  }};\n}}")
}

fn write_option(out: &mut String, option: &CommandLineOption, enums: &[Enum]) -> Result {
    let mut arguments = vec![format!("llvm::cl::desc({:?})", option.help)];
    if let Some(value_name) = &option.value_name {
        arguments.push(format!("llvm::cl::value_desc({value_name:?})"));
    }
    if option.value_optional {
        arguments.push("llvm::cl::ValueOptional".into());
    }
    if option.hidden {
        arguments.push("llvm::cl::Hidden".into());
    }
    let value_type = match enums.iter().find(|definition| definition.name == option.r#type) {
        Some(definition) => {
            arguments.push(enum_values(definition));
            format!("protocol::{}", definition.name)
        }
        None => cpp_type(&option.r#type),
    };
    if let Some(default) = &option.default {
        arguments.push(format!("llvm::cl::init({default})"));
    }
    let variable = option.name.to_upper_camel_case();
    writeln!(out, "inline llvm::cl::opt<{value_type}> {variable}(")?;
    writeln!(out, "    \"{OPTION_PREFIX}{}\", {});", option.name, arguments.join(", "))
}

/// The argument of `cl::opt` that lists the names that an option of this type accepts.
fn enum_values(Enum { name, values, .. }: &Enum) -> String {
    let mut entries = Vec::new();
    for value in values {
        let variant = format!("protocol::{name}::{}", value.name.to_upper_camel_case());
        entries.push(format!("clEnumValN({variant}, {:?}, {:?})", value.name, value.help));
    }
    format!("llvm::cl::values({})", entries.join(", "))
}

/// Translates a type, which a protocol spells as Rust does.
fn cpp_type(rust_type: &str) -> String {
    if let Some(element) = rust_type.strip_prefix("Vec<").and_then(|rest| rest.strip_suffix('>')) {
        return format!("std::vector<{}>", cpp_type(element));
    }
    let translated = match rust_type {
        "bool" => "bool",
        "u32" => "uint32_t",
        "u64" => "uint64_t",
        "usize" => "size_t",
        "f32" => "float",
        "f64" => "double",
        "String" => "std::string",
        _ => panic!("a protocol cannot have the type {rust_type}"),
    };
    translated.into()
}

/// Translates the type of a layout's field. LLVM's little-endian integers need no alignment, so the
/// plugin can read a layout at any offset of a file.
fn stored_type(rust_type: &str) -> &'static str {
    match rust_type {
        "u32" => "llvm::support::ulittle32_t",
        "u64" => "llvm::support::ulittle64_t",
        "f32" => "float",
        "[u8; 8]" => "std::array<char, 8>",
        _ => panic!("a layout cannot have a field of the type {rust_type}"),
    }
}
