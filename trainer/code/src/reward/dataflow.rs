//! Data flow: which definition of which variable reaches which use.
//!
//! One walk serves all grammars, which mostly agree on their names. A variable is known by how it
//! first gets its value, and by how many others in its function began that way before it. So names
//! do not matter, and one more variable does not renumber all the rest.

use std::collections::HashMap;

use tree_sitter::Node;

use super::multiset::{Multiset, hash};

/// At any point, at most this many reaching definitions of a variable are kept.
const MAX_REACHING: usize = 8;

// These are the kinds of node that play each role, in any of the grammars.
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
const FOR_EACH_LOOPS: [(&str, &str, &str); 6] = [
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

/// What a definition does.
#[derive(Clone, Copy, PartialEq, Hash)]
enum Effect {
    /// It makes a new variable.
    Declare,
    /// It gives a variable a new value.
    Replace,
    /// It computes a value from the old one, or changes a part of it.
    Update,
}

struct Variable {
    /// This stands for the variable in place of its name.
    id: u64,
    reaching: Vec<ReachingDefinition>,
}

#[derive(Clone, Copy)]
struct ReachingDefinition {
    /// The hash of the variable, and of how it is defined.
    label: u64,
    /// Its index among all definitions of the program.
    index: usize,
}

struct Use {
    variable: usize,
    /// The labels of the definitions that reach it.
    definitions: Vec<u64>,
    /// The hash of the kind of node that uses the variable, and of which operand it is there.
    context: u64,
    /// The hash of the variables that its value flows into.
    sink: Option<u64>,
}

/// What is known of the function that is being walked.
#[derive(Default)]
struct Function {
    /// The index of its outermost scope.
    scope: usize,
    /// For each way in which a variable can get its first value, how many have done so.
    variables_by_origin: HashMap<u64, usize>,
}

#[derive(Default)]
struct Walk<'a> {
    code: &'a str,
    /// Each open scope maps its names to indices of `variables`.
    scopes: Vec<HashMap<&'a str, usize>>,
    function: Function,
    variables: Vec<Variable>,
    uses: Vec<Use>,
    definitions: Vec<u64>,
    /// The number of branches and loops around the current node.
    branches: usize,
}

/// Returns every definition, and every pair of a definition and a use that it reaches.
pub fn edges(root: Node, code: &str) -> Multiset {
    let mut walk = Walk { code, scopes: vec![HashMap::new()], ..Walk::default() };
    walk.visit(root, 0);
    let mut edges = Multiset::default();
    for label in walk.definitions {
        edges.add(label);
    }
    for Use { definitions, context, sink, .. } in walk.uses {
        for label in definitions {
            edges.add(hash((label, context, sink)));
        }
    }
    edges
}

fn named_children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}

/// Returns each child with the name of its field, which is empty if it has none.
fn children_with_fields(node: Node<'_>) -> Vec<(Node<'_>, &str)> {
    let (mut cursor, mut children) = (node.walk(), Vec::new());
    let mut has_child = cursor.goto_first_child();
    while has_child {
        children.push((cursor.node(), cursor.field_name().unwrap_or_default()));
        has_child = cursor.goto_next_sibling();
    }
    children
}

/// If a node is a definition, returns its target, its value and its effect.
fn definition(node: Node) -> Option<(Node, Option<Node>, Effect)> {
    let field = |name| node.child_by_field_name(name);
    let has = |tokens: &[&str]| {
        node.children(&mut node.walk()).any(|child| tokens.contains(&child.kind()))
    };
    let after_equals = || has(&["="]).then(|| named_children(node).pop()).flatten();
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

/// If a node is a loop over a collection, returns its variable and the collection.
fn iteration(node: Node) -> Option<(Node, Node)> {
    let &(kind, variable, collection) = FOR_EACH_LOOPS.iter().find(|each| each.0 == node.kind())?;
    match node.child_by_field_name(variable).zip(node.child_by_field_name(collection)) {
        // PHP's grammar gives these children no field names.
        None if kind == "foreach_statement" => node.named_child(1).zip(node.named_child(0)),
        found => found,
    }
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: Node, context: u64) {
        let kind = node.kind();
        if NAMES.contains(&kind) {
            self.read(node, context);
        } else if let Some((target, value, effect)) = definition(node) {
            self.define(node, target, value, effect);
        } else if FUNCTIONS.contains(&kind) {
            let inner = Function { scope: self.scopes.len(), ..Function::default() };
            let outer = std::mem::replace(&mut self.function, inner);
            self.scoped(|walk| walk.visit_children(node));
            self.function = outer;
        } else if LOOPS.contains(&kind) || FOR_EACH_LOOPS.iter().any(|each| each.0 == kind) {
            self.visit_loop(node);
        } else if BRANCHES.contains(&kind) {
            self.branches += 1;
            self.visit_children(node);
            self.branches -= 1;
        } else if BLOCKS.contains(&kind) {
            self.scoped(|walk| walk.visit_children(node));
        } else {
            self.visit_children(node);
        }
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self)) {
        self.scopes.push(HashMap::new());
        inside(self);
        self.scopes.pop();
    }

    fn visit_children(&mut self, node: Node) {
        let kind = node.kind();
        let is_list = ["parameters", "lambda_parameters", "formal_parameters"].contains(&kind);
        let mut children = children_with_fields(node);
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
    fn visit_loop(&mut self, node: Node) {
        let (first_use, first_definition) = (self.uses.len(), self.definitions.len());
        self.branches += 1;
        match iteration(node) {
            // A clause's variable belongs to the comprehension, and Python's to the function.
            Some((variable, collection)) => {
                let declares = !["for_in_clause", "for_statement"].contains(&node.kind());
                self.scoped(|walk| {
                    let effect = if declares { Effect::Declare } else { Effect::Replace };
                    walk.define(node, variable, Some(collection), effect);
                    if let Some(body) = node.child_by_field_name("body") {
                        walk.visit(body, 0);
                    }
                });
            }
            None => self.scoped(|walk| walk.visit_children(node)),
        }
        self.branches -= 1;
        for Use { variable, definitions, .. } in &mut self.uses[first_use..] {
            for &ReachingDefinition { label, index } in &self.variables[*variable].reaching {
                if index >= first_definition && !definitions.contains(&label) {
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
        let definitions =
            self.variables[variable].reaching.iter().map(|definition| definition.label).collect();
        self.uses.push(Use { variable, definitions, context, sink: None });
    }

    fn define(&mut self, node: Node, target: Node, value: Option<Node>, effect: Effect) {
        let first_use = self.uses.len();
        if let Some(value) = value {
            self.visit(value, hash(node.kind()));
        }
        let origin = hash((node.kind_id(), value.map(|value| value.kind_id())));
        let mut written = Vec::new();
        self.write(target, origin, effect, &mut written);
        for used in &mut self.uses[first_use..] {
            used.sink.get_or_insert(hash(&written));
        }
    }

    /// Finds the variables in a target. The rest of it, such as an index, is read.
    fn write(&mut self, target: Node, origin: u64, effect: Effect, written: &mut Vec<u64>) {
        let (kind, parts) = (target.kind(), named_children(target));
        if NAMES.contains(&kind) || kind == "field_identifier" {
            written.push(self.assign(target, origin, effect));
            return;
        }
        if kind == "function_declarator" {
            self.scoped(|walk| walk.visit_children(target));
            return;
        }
        let is_pattern = kind != "assignment_pattern"
            && ["pattern", "list", "pair", "tuple", "binding"]
                .iter()
                .any(|word| kind.contains(word));
        let whole = target.child_by_field_name("declarator").or(parts.first().copied());
        let is_part = effect != Effect::Declare && !is_pattern;
        let member_names =
            ["field", "attribute", "name"].map(|field| target.child_by_field_name(field));
        for part in parts {
            if is_pattern || Some(part) == whole {
                self.write(part, origin, if is_part { Effect::Update } else { effect }, written);
            } else if !member_names.contains(&Some(part)) {
                self.visit(part, hash(kind));
            }
        }
    }

    /// Records a definition of the variable of this name, and returns the variable's id. `origin`
    /// is the hash of the kinds of the definition and of its value.
    fn assign(&mut self, name: Node, origin: u64, effect: Effect) -> u64 {
        if effect == Effect::Update {
            self.read(name, 0);
        }
        let variable = match self.find(name) {
            Some(known) if effect != Effect::Declare => known,
            _ => self.add_variable(name, origin, effect),
        };
        let Variable { id, reaching } = &mut self.variables[variable];
        let label = hash((*id, origin, effect));
        // A definition inside a branch or a loop may not happen, so the earlier ones still reach.
        reaching.retain(|earlier| earlier.label != label && self.branches > 0);
        reaching.drain(..reaching.len().saturating_sub(MAX_REACHING - 1));
        reaching.push(ReachingDefinition { label, index: self.definitions.len() });
        self.definitions.push(label);
        *id
    }

    /// A variable that is assigned without a declaration belongs to its whole function.
    fn add_variable(&mut self, name: Node, origin: u64, effect: Effect) -> usize {
        let count = self.function.variables_by_origin.entry(origin).or_default();
        *count += 1;
        let variable = self.variables.len();
        self.variables.push(Variable { id: hash((origin, *count)), reaching: Vec::new() });
        let scope =
            if effect == Effect::Declare { self.scopes.len() - 1 } else { self.function.scope };
        let name = self.name(name);
        self.scopes[scope].insert(name, variable);
        variable
    }
}
