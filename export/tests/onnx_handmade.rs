//! Files built field by field: what the importer refuses, and what it must recognise.

#[allow(dead_code)]
#[path = "../src/onnx/proto.rs"]
mod proto;

use std::fs::{self, File};
use std::path::Path;

use prost::Message;
use proto::{Attribute, Node, Tensor, attribute_type, data_type};
use rlopt::ElementType;
use rlopt_export::graph::Binary;
use rlopt_export::import::Options;
use rlopt_export::{Graph, Precision, Session, compile, onnx};

fn node(operator: &str, inputs: &[&str], output: &str) -> Node {
    Node {
        name: format!("make_{output}"),
        op_type: operator.into(),
        input: inputs.iter().map(|&name| name.into()).collect(),
        output: vec![output.into()],
        ..Node::default()
    }
}

impl Node {
    fn int(mut self, name: &str, value: impl Into<i64>) -> Self {
        let (name, i, r#type) = (name.into(), Some(value.into()), attribute_type::INT);
        self.attribute.push(Attribute { name, i, r#type, ..Attribute::default() });
        self
    }

    fn text(mut self, name: &str, value: &str) -> Self {
        let (name, s, r#type) = (name.into(), value.into(), attribute_type::STRING);
        self.attribute.push(Attribute { name, s, r#type, ..Attribute::default() });
        self
    }

    fn ints(mut self, name: &str, values: &[i64]) -> Self {
        let (name, ints, r#type) = (name.into(), values.into(), attribute_type::INTS);
        self.attribute.push(Attribute { name, ints, r#type, ..Attribute::default() });
        self
    }

    fn domain(self, domain: &str) -> Self {
        Self { domain: domain.into(), ..self }
    }
}

fn floats(dims: &[i64], values: &[f32]) -> Tensor {
    let (dims, float_data) = (dims.to_vec(), values.to_vec());
    Tensor { name: "c".into(), data_type: data_type::FLOAT, dims, float_data, ..Tensor::default() }
}

fn ints(values: &[i64]) -> Tensor {
    let dims = [values.len() as i64];
    Tensor { data_type: data_type::INT64, int64_data: values.to_vec(), ..floats(&dims, &[]) }
}

/// A file with the float input `x` and the output `y`. A size that is no number is symbolic.
fn model(shape: &[&str], node: Vec<Node>, initializer: Vec<Tensor>) -> Vec<u8> {
    let dimension = |size: &&str| match size.parse() {
        Ok(size) => proto::Dimension { dim_value: Some(size), dim_param: String::new() },
        Err(_) => proto::Dimension { dim_value: None, dim_param: size.to_string() },
    };
    let shape = Some(proto::Shape { dim: shape.iter().map(dimension).collect() });
    let tensor_type = Some(proto::TensorType { elem_type: data_type::FLOAT, shape });
    let input =
        vec![proto::ValueInfo { name: "x".into(), r#type: Some(proto::Type { tensor_type }) }];
    let output = vec![proto::ValueInfo { name: "y".into(), r#type: None }];
    let graph = Some(proto::Graph { name: String::new(), node, initializer, input, output });
    let opset_import = vec![proto::OperatorSet { domain: String::new(), version: 20 }];
    proto::Model { graph, opset_import, ..proto::Model::default() }.encode_to_vec()
}

#[track_caller]
fn assert_refused(result: anyhow::Result<Graph>, parts: &[&str]) {
    let message = format!("{:#}", result.expect_err(parts[parts.len() - 1]));
    assert!(parts.iter().all(|part| message.contains(part)), "{message} lacks one of {parts:?}");
}

#[test]
fn a_refusal_names_the_node_its_operator_and_the_cause() {
    let unary = |operator| node(operator, &["x"], "y");
    let binary = |operator| node(operator, &["x", "c"], "y");
    let one = || floats(&[], &[1.0]);
    let cases = [
        (binary("ConvTranspose"), one(), "operator is not supported"),
        (binary("Conv"), one(), "one and two dimensions"),
        (unary("Relu").domain("com.example"), one(), "\"com.example\""),
        (unary("SVMRegressor").domain("ai.onnx.ml"), one(), "operator is not supported"),
        (unary("LinearClassifier").domain("ai.onnx.ml"), one(), "fewer than two classes"),
        (unary("Gelu").text("approximate", "sigmoid"), one(), "approximate = \"sigmoid\""),
        (unary("Softmax").int("axis", i64::MIN), one(), "has no axis"),
        (unary("Softmax").text("axis", "1"), one(), "wrong type"),
        (unary("Cast").int("to", data_type::STRING), one(), "from f32 to string"),
        (unary("BatchNormalization").int("training_mode", 1), one(), "training"),
        (node("Dropout", &["x", "", "c"], "y"), one(), "training"),
        (unary("Add").int("broadcast", 1), one(), "attribute \"broadcast\""),
        (unary("Sub"), one(), "input 1 is missing"),
        (binary("Relu"), one(), "input 1 is not supported"),
        (node("Relu", &["y"], "y"), one(), "before it is defined"),
        (node("Pow", &["x", "x"], "y"), one(), "exponent"),
        (binary("Add"), ints(&[1]), "f32 and i64"),
        (binary("Add"), floats(&[3], &[1.0]), "initializer \"c\""),
        (binary("Add"), floats(&[1 << 40, 1 << 40], &[]), "more than"),
        (binary("Add"), floats(&[-3], &[]), "negative"),
        (binary("MatMul"), floats(&[2, 1], &[1.0, 2.0]), "cannot multiply"),
        (binary("MatMul"), floats(&[3], &[1.0, f32::NAN, 2.0]), "NaN"),
        (binary("Gather").int("axis", 1), ints(&[3]), "index 3 is out of range"),
        (binary("Reshape"), ints(&[-1, -1]), "negative"),
        (binary("Reshape"), ints(&[2, -1]), "cannot reshape"),
        (binary("Expand"), ints(&[i64::MAX, 3]), "more than"),
        (binary("Expand"), ints(&[0, 3]), "cannot broadcast"),
        (binary("Unsqueeze"), ints(&[1, -3]), "twice"),
        (binary("Split").int("axis", 1), ints(&[2]), "add up"),
        (node("Slice", &["x", "c", "c", "c", "c"], "y"), ints(&[0]), "step is zero"),
        (node("Div", &["c", "c"], "y"), ints(&[0]), "divides by zero"),
        (node("Mul", &["c", "c"], "y"), ints(&[1 << 40]), "overflows"),
    ];
    for (node, constant, cause) in cases {
        let named = format!("node \"make_y\" ({})", node.op_type);
        let file = model(&["1", "3"], vec![node], vec![constant]);
        assert_refused(onnx::read(&file, None), &[&named, cause]);
    }
}

#[test]
fn a_node_without_a_name_is_told_by_its_place_and_output() {
    let nameless = Node { name: String::new(), ..node("Sin", &["h"], "y") };
    let file = model(&["3"], vec![node("Relu", &["x"], "h"), nameless], vec![]);
    assert_refused(onnx::read(&file, None), &["node 1 (Sin) with the output \"y\""]);
}

#[test]
fn what_f32_would_get_wrong_is_refused() {
    let cast = |to: i32| node("Cast", &["x"], "i").int("to", to);
    let cases = [
        (data_type::INT64, node("Equal", &["i", "c"], "y"), "16777217 has no exact form"),
        (data_type::UINT8, node("Add", &["i", "i"], "y"), "arithmetic in u8"),
        (data_type::INT64, node("Cast", &["i"], "y").int("to", data_type::UINT8), "i64 to u8"),
        (data_type::INT64, node("MatMul", &["i", "i"], "y"), "not for i64"),
        (data_type::INT64, node("Reshape", &["x", "i"], "y"), "must be constant"),
    ];
    for (to, last, cause) in cases {
        let file = model(&["1"], vec![cast(to), last], vec![ints(&[(1 << 24) + 1])]);
        assert_refused(onnx::read(&file, None), &["make_y", cause]);
    }
}

#[test]
fn an_output_for_training_is_refused_only_if_it_is_used() {
    let read = |outputs: [&str; 2]| {
        let dropout =
            Node { output: outputs.map(String::from).into(), ..node("Dropout", &["x"], "y") };
        onnx::read(&model(&["1"], vec![dropout], vec![]), None)
    };
    assert_eq!(read(["y", "mask"]).unwrap().evaluate(&[2.0]).unwrap(), [[2.0]]);
    assert_refused(read(["kept", "y"]), &["(Dropout)", "output \"y\""]);
}

#[test]
fn only_the_batch_may_be_symbolic() {
    let read = |shape| onnx::read(&model(shape, vec![node("Relu", &["x"], "y")], vec![]), None);
    for shape in [&["batch", "3"], &["", "3"], &["-1", "3"]] {
        let graph = read(shape).unwrap();
        assert_eq!(graph.shape(graph.inputs()[0].value), [1, 3]);
    }
    assert_refused(read(&["batch", "tokens"]), &["input \"x\"", "\"tokens\""]);
    assert_refused(read(&["1", ""]), &["input \"x\"", "axis 1", "--dim x:1=SIZE"]);
}

#[test]
fn a_mean_of_swapped_comparisons_is_a_look_up() -> anyhow::Result<()> {
    let table = [0.0, 1.0, 2.0, -5.0, 5.0, 50.0];
    let nodes = vec![
        node("Unsqueeze", &["x", "c"], "column"),
        node("LessOrEqual", &["table", "column"], "reached"),
        node("Cast", &["reached"], "ones").int("to", data_type::FLOAT),
        node("ReduceMean", &["ones", "c"], "y").int("keepdims", 0),
    ];
    let constants = vec![ints(&[2]), Tensor { name: "table".into(), ..floats(&[2, 3], &table) }];
    let imported = onnx::read(&model(&["batch", "2"], nodes, constants), None)?;

    let mut graph = Graph::default();
    let x = graph.input("x", ElementType::F32, &[1, 2])?;
    let counts = graph.bucketize(x, table.chunks(3).map(<[f32]>::to_vec).collect())?;
    let total = graph.constant(vec![3.0], &[])?;
    let shares = graph.binary(Binary::Div, counts, total)?;
    graph.output("y", ElementType::F32, shares)?;
    assert!(compile(&imported, Precision::F32, &[])? == compile(&graph, Precision::F32, &[])?);
    Ok(())
}

fn read_external(folder: Option<&Path>, entries: &[(&str, &str)]) -> anyhow::Result<Graph> {
    let entry =
        |&(key, value): &(&str, &str)| proto::Entry { key: key.into(), value: value.into() };
    let external_data = entries.iter().map(entry).collect();
    let weights = Tensor { external_data, data_location: proto::EXTERNAL, ..floats(&[2], &[]) };
    onnx::read(&model(&["2"], vec![node("Add", &["x", "c"], "y")], vec![weights]), folder)
}

#[test]
fn external_weights_come_from_inside_the_folder() -> anyhow::Result<()> {
    let root = tempfile::tempdir()?;
    let (folder, outside) = (root.path().join("model"), root.path().join("outside"));
    fs::create_dir_all(folder.join("sub"))?;
    for path in [&folder.join("sub/w"), &outside] {
        fs::write(path, [1.0f32, 2.0, 3.0].map(f32::to_le_bytes).concat())?;
    }
    let read = |entries: &[(&str, &str)]| read_external(Some(&folder), entries);
    let inside = ("location", "sub/w");
    assert_eq!(read(&[inside])?.evaluate(&[0.0; 2])?, [[1.0, 2.0]]);
    let shifted = read(&[inside, ("offset", "4"), ("length", "8")])?;
    assert_eq!(shifted.evaluate(&[0.0; 2])?, [[2.0, 3.0]]);

    assert_refused(read_external(None, &[inside]), &["make_y", "\"sub/w\"", "no folder"]);
    assert_refused(read(&[("location", "../outside")]), &["`..`"]);
    assert_refused(read(&[("location", outside.to_str().unwrap())]), &["absolute"]);
    assert_refused(read(&[("location", "sub")]), &["not a regular file"]);
    assert_refused(read(&[("location", "absent")]), &["\"absent\""]);
    assert_refused(read(&[inside, ("length", "12")]), &["needs 8 bytes"]);
    assert_refused(read(&[inside, ("offset", "-4")]), &["offset"]);
    assert_refused(read(&[inside, ("offset", &u64::MAX.to_string())]), &["no 8 bytes"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link"))?;
        assert_refused(read(&[("location", "link")]), &["out of the model's folder"]);
    }
    Ok(())
}

#[test]
fn a_file_that_is_no_model_is_refused_by_name() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.onnx");
    let refused = |cause| {
        assert_refused(
            rlopt_export::import::read_path(&path, &Default::default()).map(|it| it.graph),
            &["model.onnx", cause],
        )
    };
    for contents in ["", "some text\n"] {
        fs::write(&path, contents)?;
        refused("not a valid ONNX file");
    }
    File::create(&path)?.set_len(rlopt_export::import::MAX_FILE_SIZE as u64 + 1)?;
    refused("larger than");
    fs::remove_file(&path)?;
    fs::create_dir(&path)?;
    refused("must be an MLGO policy");
    fs::remove_dir(&path)?;
    std::os::unix::fs::symlink("/dev/zero", &path)?;
    refused("not a regular file");
    Ok(())
}

#[test]
fn small_files_cannot_demand_much_memory_or_time() {
    // Each pair of bytes is an empty metadata entry.
    assert_refused(onnx::read(&[0x72, 0].repeat(1 << 21), None), &["too many fields"]);

    let names: Vec<String> = ["x".into()]
        .into_iter()
        .chain((0..300).map(|i| format!("copy_{i}")))
        .chain(["y".into()])
        .collect();
    let copies = names.windows(2).map(|pair| node("Identity", &[&pair[0]], &pair[1])).collect();
    assert_refused(
        onnx::read(&model(&["1048576"], copies, vec![]), None),
        &["too large to import"],
    );
}

fn run(graph: &Graph, row: &[f32]) -> Vec<f32> {
    let file = compile(graph, Precision::F32, &[]).unwrap();
    Session::new(rlopt::Model::load(&file).unwrap()).run(row).unwrap().concat()
}

/// A file whose input has another type.
fn with_input_type(file: &[u8], elem_type: i32) -> Vec<u8> {
    let mut model = proto::Model::decode(file).unwrap();
    let input = &mut model.graph.as_mut().unwrap().input[0];
    input.r#type.as_mut().unwrap().tensor_type.as_mut().unwrap().elem_type = elem_type;
    model.encode_to_vec()
}

#[test]
fn a_refusal_lists_every_operator_that_an_output_needs() {
    let nodes = vec![
        node("Relu", &["x"], "logits"),
        node("Tan", &["x"], "unused"),
        node("Multinomial", &["logits"], "a"),
        node("Sin", &["a"], "b"),
        node("Sin", &["b"], "y"),
    ];
    let file = model(&["2"], nodes, vec![]);
    let message = onnx::read(&file, None).unwrap_err().to_string();
    let expected = "2 operators are not supported:\n  node \"make_a\" (Multinomial)\n  node \"make_b\" (Sin), and 1 more like it\n\
                    --outputs also takes what is computed before them: logits";
    assert_eq!(message, expected);
    let options = Options { outputs: vec!["logits".into()], ..Options::default() };
    assert_eq!(run(&onnx::import(&file, None, &options).unwrap().graph, &[-1.0, 2.0]), [0.0, 2.0]);
}

#[test]
fn any_open_size_can_be_fixed() {
    let file = model(&["rows", "tokens", ""], vec![node("Relu", &["x"], "y")], vec![]);
    for (first, size) in [("rows", 33), ("batch", 4), ("x:0", 5)] {
        let dimensions =
            [(first, size), ("tokens", 7), ("x:2", 2)].map(|(name, size)| (name.into(), size));
        let options = Options { dimensions: dimensions.into(), ..Options::default() };
        let graph = onnx::import(&file, None, &options).unwrap().graph;
        assert_eq!(graph.shape(graph.outputs()[0].value), [size, 7, 2]);
    }
}

#[test]
fn the_rounding_of_an_input_is_told_unless_the_file_asks_for_it() {
    let notes = |nodes, elem_type| {
        let file = with_input_type(&model(&["2"], nodes, vec![ints(&[2])]), elem_type);
        onnx::import(&file, None, &Options::default()).unwrap().notes.concat()
    };
    let moved = || node("Reshape", &["x", "c"], "h");
    let cast = |to| node("Cast", &["h"], "y").int("to", to);
    assert_eq!(notes(vec![moved(), cast(data_type::FLOAT)], data_type::INT64), "");
    assert_eq!(notes(vec![moved(), cast(data_type::FLOAT)], data_type::DOUBLE), "");
    for last in [
        node("Sub", &["h", "c"], "y"),
        node("Equal", &["h", "c"], "y"),
        node("Identity", &["h"], "y"),
        cast(data_type::DOUBLE),
    ] {
        let notes = notes(vec![moved(), last], data_type::INT64);
        assert!(
            notes.contains("integers beyond ±16777216 are rounded in the input \"x\""),
            "{notes}"
        );
    }
    let notes = notes(vec![node("Relu", &["x"], "y")], data_type::DOUBLE);
    assert!(notes.contains("doubles are rounded"), "{notes}");
}

#[test]
fn the_logarithm_of_a_probability_near_one_or_zero_keeps_its_digits() {
    let (gap, expected) = (30.0, (-30f32).exp());
    let spelled_out = vec![
        node("ReduceMax", &["x"], "largest"),
        node("Sub", &["x", "largest"], "shifted"),
        node("Exp", &["shifted"], "exponentials"),
        node("ReduceSum", &["exponentials"], "sum"),
        node("Log", &["sum"], "logarithm"),
        node("Sub", &["shifted", "logarithm"], "y"),
    ];
    for nodes in [vec![node("LogSoftmax", &["x"], "y")], spelled_out] {
        let found = run(&onnx::read(&model(&["2"], nodes, vec![]), None).unwrap(), &[0.0, gap]);
        assert!(found[0] == -gap && (found[1] / -expected - 1.0).abs() < 1e-5, "{found:?}");
    }
    let apart = model(&["3"], vec![node("Softmax", &["x"], "p"), node("Log", &["p"], "y")], vec![]);
    let found = run(&onnx::read(&apart, None).unwrap(), &[0.0, -95.0, -1e8]);
    assert_eq!(found, [0.0, -95.0, f32::NEG_INFINITY]);
    let softplus = model(&["1"], vec![node("Softplus", &["x"], "y")], vec![]);
    assert!((run(&onnx::read(&softplus, None).unwrap(), &[-gap])[0] / expected - 1.0).abs() < 1e-5);
}

#[test]
fn a_formula_that_only_resembles_gelu_stays_as_it_is() {
    // This lacks GELU's division by the root of two.
    let nodes = vec![
        node("Erf", &["x"], "curve"),
        node("Mul", &["curve", "c"], "half"),
        node("Add", &["half", "c"], "gate"),
        node("Mul", &["x", "gate"], "y"),
    ];
    let graph = onnx::read(&model(&["1"], nodes, vec![floats(&[], &[0.5])]), None).unwrap();
    assert!((run(&graph, &[1.0])[0] - 0.921_35).abs() < 1e-5);
}

#[test]
fn a_broken_tree_is_refused() {
    let read = |if_true: [i64; 2], feature: i64| {
        let mut tree = node("TreeEnsembleRegressor", &["x"], "y").domain("ai.onnx.ml");
        for (name, values) in [
            ("treeids", [0, 0]),
            ("nodeids", [0, 1]),
            ("featureids", [feature, 0]),
            ("truenodeids", if_true),
            ("falsenodeids", [1, 0]),
        ] {
            tree = tree.ints(&format!("nodes_{name}"), &values);
        }
        let (strings, floats) = (vec!["BRANCH_LEQ".into(), "LEAF".into()], vec![0.0; 2]);
        tree.attribute.push(Attribute {
            name: "nodes_modes".into(),
            strings,
            r#type: attribute_type::STRINGS,
            ..Attribute::default()
        });
        tree.attribute.push(Attribute {
            name: "nodes_values".into(),
            floats,
            r#type: attribute_type::FLOATS,
            ..Attribute::default()
        });
        onnx::read(&model(&["1", "3"], vec![tree], vec![]), None)
    };
    assert_eq!(run(&read([1, 0], 2).unwrap(), &[0.0; 3]), [0.0]);
    assert_refused(read([0, 0], 2), &["make_y", "a tree has a cycle"]);
    assert_refused(read([7, 0], 2), &["make_y", "tree 0 has no node 7"]);
    assert_refused(read([1, 0], 3), &["make_y", "feature 3, but there are 3"]);
}

#[test]
fn a_loop_is_unrolled_with_its_weights_stored_once() {
    let port = |name: &str| proto::ValueInfo { name: name.into(), r#type: None };
    let read = |trips: i64, condition: Node| {
        let body = proto::Graph {
            node: vec![node("MatMul", &["h", "c"], "next"), condition],
            input: ["i", "go", "h"].map(port).into(),
            output: ["again", "next"].map(port).into(),
            ..proto::Graph::default()
        };
        let mut repeat = node("Loop", &["trips", "yes", "x"], "y");
        let g = Some(body.into());
        repeat.attribute.push(Attribute {
            name: "body".into(),
            g,
            r#type: attribute_type::GRAPH,
            ..Attribute::default()
        });
        let doubling: Vec<f32> =
            (0..32 * 32).map(|at| if at % 33 == 0 { 2.0 } else { 0.0 }).collect();
        let constants =
            vec![floats(&[32, 32], &doubling), Tensor { name: "trips".into(), ..ints(&[trips]) }];
        onnx::read(
            &model(&["32"], vec![node("Equal", &["trips", "trips"], "yes"), repeat], constants),
            None,
        )
    };
    let always = || node("Identity", &["go"], "again");
    let graph = read(10, always()).unwrap();
    assert_eq!(run(&graph, &[1.0; 32]), [1024.0; 32]);
    assert!(compile(&graph, Precision::F32, &[]).unwrap().len() < 2 * 4 * 32 * 32);
    assert_refused(read(i64::MAX, always()), &["(Loop)", "more than 4096 iterations"]);
    assert_refused(
        read(10, node("IsNaN", &["h"], "again")),
        &["(Loop)", "does not depend on those of an input"],
    );
}
