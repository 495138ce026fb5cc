//! Data flow: which definition of which variable reaches which use.
//!
//! One walk serves all grammars, which mostly agree on their names. A variable is known by how it
//! first gets its value, and by how many others in its function began that way before it. So names
//! do not matter, and one more variable does not renumber all the rest.

use std::collections::HashMap;

use tree_sitter::Node;

use super::tree::{Bag, hash};

/// The definitions that are kept of a variable at any point.
const MAX_REACHING: usize = 8;

const NAMES: [&str; 3] = ["identifier", "variable_name", "shorthand_property_identifier_pattern"];
const FUNCTIONS: [&str; 11] = [
    "function_definition",
    "function_declaration",
    "function_expression",
    "method_declaration",
    "method_definition",
    "constructor_declaration",
    "local_function_statement",
    "arrow_function",
    "anonymous_function",
    "lambda",
    "lambda_expression",
];
const BLOCKS: [&str; 3] = ["compound_statement", "block", "statement_block"];
/// Loops over a collection, with the fields of their variable and of the collection.
const EACH: [(&str, &str, &str); 6] = [
    ("for_range_loop", "declarator", "right"),
    ("enhanced_for_statement", "name", "value"),
    ("foreach_statement", "left", "right"),
    ("for_in_statement", "left", "right"),
    ("for_in_clause", "left", "right"),
    ("for_statement", "left", "right"),
];
const LOOPS: [&str; 2] = ["while_statement", "do_statement"];
const BRANCHES: [&str; 7] = [
    "if_statement",
    "switch_statement",
    "switch_expression",
    "match_statement",
    "try_statement",
    "conditional_expression",
    "ternary_expression",
];

#[derive(Clone, Copy, PartialEq, Hash)]
enum Effect {
    /// A new variable.
    Declare,
    /// A new value.
    Replace,
    /// A value that depends on the old one, or a new part of it.
    Update,
}

struct Variable {
    id: u64,
    /// Each definition's label, and its time.
    reaching: Vec<(u64, usize)>,
}

struct Use {
    variable: usize,
    definitions: Vec<u64>,
    /// Which operand of what it is, and the variables that it flows into.
    context: u64,
    sink: Option<u64>,
}

#[derive(Default)]
struct Walk<'a> {
    code: &'a str,
    scopes: Vec<HashMap<&'a str, usize>>,
    /// The innermost function's scope, and the count of its variables by how they began.
    function: (usize, HashMap<u64, usize>),
    variables: Vec<Variable>,
    uses: Vec<Use>,
    definitions: Vec<u64>,
    branches: usize,
}

/// Every definition, and every pair of one with a use that it reaches.
pub fn edges(root: Node, code: &str) -> Bag {
    let (mut walk, mut bag) =
        (Walk { code, scopes: vec![HashMap::new()], ..Walk::default() }, Bag::default());
    walk.visit(root, 0);
    walk.definitions.iter().for_each(|&label| bag.add(label));
    for Use { definitions, context, sink, .. } in walk.uses {
        definitions.iter().for_each(|label| bag.add(hash((label, context, sink))));
    }
    bag
}

fn named(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}

/// What a node defines, from what, and how.
fn definition(node: Node) -> Option<(Node, Option<Node>, Effect)> {
    let field = |name| node.child_by_field_name(name);
    let has =
        |tokens: &[&str]| node.children(&mut node.walk()).any(|it| tokens.contains(&it.kind()));
    let after_equals = || has(&["="]).then(|| named(node).pop()).flatten();
    let (target, value, effect) = match node.kind() {
        "init_declarator" => (field("declarator"), field("value"), Effect::Declare),
        "parameter_declaration" | "optional_parameter_declaration" => {
            (field("declarator"), after_equals(), Effect::Declare)
        }
        "variable_declarator"
        | "formal_parameter"
        | "catch_formal_parameter"
        | "parameter"
        | "simple_parameter" => (field("name"), after_equals(), Effect::Declare),
        "assignment" | "assignment_expression" if has(&["="]) => {
            (field("left"), field("right"), Effect::Replace)
        }
        "assignment_expression" | "augmented_assignment" | "augmented_assignment_expression" => {
            (field("left"), field("right"), Effect::Update)
        }
        "named_expression" => (field("name"), field("value"), Effect::Replace),
        "update_expression" | "postfix_unary_expression" | "prefix_unary_expression"
            if has(&["++", "--"]) =>
        {
            (node.named_child(0), None, Effect::Update)
        }
        _ => return None,
    };
    Some((target?, value, effect))
}

/// The variable and the collection of a loop over one. PHP's have no fields.
fn iteration(node: Node) -> Option<(Node, Node)> {
    let &(kind, variable, collection) = EACH.iter().find(|each| each.0 == node.kind())?;
    let by_place = || node.named_child(1).zip(node.named_child(0));
    (node.child_by_field_name(variable).zip(node.child_by_field_name(collection)))
        .or_else(|| (kind == "foreach_statement").then(by_place).flatten())
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: Node, context: u64) {
        let kind = node.kind();
        if NAMES.contains(&kind) {
            self.read(node, context);
        } else if let Some((target, value, effect)) = definition(node) {
            self.define(node, target, value, effect);
        } else if FUNCTIONS.contains(&kind) {
            let outer = std::mem::replace(&mut self.function, (self.scopes.len(), HashMap::new()));
            self.scoped(|walk| walk.children(node));
            self.function = outer;
        } else if LOOPS.contains(&kind) || EACH.iter().any(|each| each.0 == kind) {
            self.repeat(node);
        } else if BRANCHES.contains(&kind) {
            self.branches += 1;
            self.children(node);
            self.branches -= 1;
        } else if BLOCKS.contains(&kind) {
            self.scoped(|walk| walk.children(node));
        } else {
            self.children(node);
        }
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self)) {
        self.scopes.push(HashMap::new());
        inside(self);
        self.scopes.pop();
    }

    fn children(&mut self, node: Node) {
        let kind = node.kind();
        let is_list = ["parameters", "lambda_parameters", "formal_parameters"].contains(&kind);
        let (mut cursor, mut children) = (node.walk(), Vec::new());
        while if children.is_empty() {
            cursor.goto_first_child()
        } else {
            cursor.goto_next_sibling()
        } {
            children.push((cursor.node(), cursor.field_name().unwrap_or_default()));
        }
        // A comprehension's variables are defined after the place where they are used.
        children.sort_by_key(|(child, _)| child.kind() != "for_in_clause");
        children.retain(|(child, _)| child.is_named() && !child.is_extra());
        for (place, (child, field)) in children.into_iter().enumerate() {
            let declares = match field {
                "declarator" => ["declaration", "field_declaration"].contains(&kind),
                "parameter" | "parameters" => NAMES.contains(&child.kind()),
                _ => is_list,
            };
            // The name of a member, a function or a type is no variable, even if one is named alike.
            let is_other_name = child.kind() == "identifier"
                && ["field", "attribute", "name", "declarator", "type"].contains(&field);
            if declares && definition(child).is_none() {
                self.define(node, child, None, Effect::Declare);
            } else if !is_other_name {
                self.visit(child, hash((kind, field, field.is_empty().then_some(place))));
            }
        }
    }

    /// What a loop defines also reaches the uses before it, the next time round.
    fn repeat(&mut self, node: Node) {
        let (first_use, start) = (self.uses.len(), self.definitions.len());
        self.branches += 1;
        match iteration(node) {
            // A clause's variable belongs to the comprehension, and Python's to the function.
            Some((variable, collection)) => {
                let is_own = !["for_in_clause", "for_statement"].contains(&node.kind());
                self.scoped(|walk| {
                    let effect = if is_own { Effect::Declare } else { Effect::Replace };
                    walk.define(node, variable, Some(collection), effect);
                    node.child_by_field_name("body").inspect(|&body| walk.visit(body, 0));
                });
            }
            None => self.scoped(|walk| walk.children(node)),
        }
        self.branches -= 1;
        for Use { variable, definitions, .. } in &mut self.uses[first_use..] {
            for &(label, time) in &self.variables[*variable].reaching {
                if time >= start && !definitions.contains(&label) {
                    definitions.push(label);
                }
            }
        }
    }

    fn name(&self, node: Node) -> &'a str {
        self.code.get(node.byte_range()).unwrap_or_default()
    }

    fn find(&self, node: Node) -> Option<usize> {
        self.scopes.iter().rev().find_map(|scope| scope.get(self.name(node)).copied())
    }

    fn read(&mut self, node: Node, context: u64) {
        let Some(variable) = self.find(node) else { return };
        let definitions = self.variables[variable].reaching.iter().map(|it| it.0).collect();
        self.uses.push(Use { variable, definitions, context, sink: None });
    }

    fn define(&mut self, node: Node, target: Node, value: Option<Node>, effect: Effect) {
        let first_use = self.uses.len();
        value.inspect(|&value| self.visit(value, hash(node.kind())));
        let origin = hash((node.kind_id(), value.map(|value| value.kind_id())));
        let mut written = Vec::new();
        self.write(target, origin, effect, &mut written);
        for used in &mut self.uses[first_use..] {
            used.sink.get_or_insert(hash(&written));
        }
    }

    /// Finds the variables in a target. The rest of it, such as an index, is read.
    fn write(&mut self, target: Node, origin: u64, effect: Effect, written: &mut Vec<u64>) {
        let (kind, parts) = (target.kind(), named(target));
        if NAMES.contains(&kind) || kind == "field_identifier" {
            return written.push(self.assign(target, origin, effect));
        } else if kind == "function_declarator" {
            return self.scoped(|walk| walk.children(target));
        }
        let is_pattern = kind != "assignment_pattern"
            && ["pattern", "list", "pair", "tuple", "binding"].iter().any(|it| kind.contains(it));
        let whole = target.child_by_field_name("declarator").or(parts.first().copied());
        let is_part = effect != Effect::Declare && !is_pattern;
        for part in parts {
            if is_pattern || Some(part) == whole {
                self.write(part, origin, if is_part { Effect::Update } else { effect }, written);
            } else if !["field", "attribute", "name"]
                .iter()
                .any(|field| target.child_by_field_name(field) == Some(part))
            {
                self.visit(part, hash(kind));
            }
        }
    }

    fn assign(&mut self, name: Node, origin: u64, effect: Effect) -> u64 {
        if effect == Effect::Update {
            self.read(name, 0);
        }
        let known = self.find(name).filter(|_| effect != Effect::Declare);
        let index = known.unwrap_or_else(|| {
            let count = self.function.1.entry(origin).or_default();
            *count += 1;
            self.variables.push(Variable { id: hash((origin, *count)), reaching: Vec::new() });
            let scope =
                if effect == Effect::Declare { self.scopes.len() - 1 } else { self.function.0 };
            let name = self.name(name);
            self.scopes[scope].insert(name, self.variables.len() - 1);
            self.variables.len() - 1
        });
        let Variable { id, reaching } = &mut self.variables[index];
        let label = hash((*id, origin, effect));
        // Inside a branch or a loop it may not happen, so what reached before still does.
        reaching.retain(|&(earlier, _)| earlier != label && self.branches > 0);
        reaching.drain(..reaching.len().saturating_sub(MAX_REACHING - 1));
        reaching.push((label, self.definitions.len()));
        self.definitions.push(label);
        *id
    }
}
