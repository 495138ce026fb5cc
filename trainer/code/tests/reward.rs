//! Rewards in every language, with the parser and with whatever compilers are installed.

use rlopt_code::Language;
use rlopt_code::reward::{Reward, RewardFunction};

/// The same function of `xs` and `limit`, with `total` and `item`. `size` is also a member's name.
const PROGRAMS: [(Language, &str); 7] = [
    (
        Language::C,
        "struct s { int size; int v[4]; };\nint f(struct s *xs, int limit) { int total = 0; for (int item = 0; item < xs->size; item++) { if (item < limit) total += xs->v[item]; } return total; }",
    ),
    (
        Language::Cpp,
        "#include <vector>\nint f(std::vector<int> &xs, int limit) { int total = xs.size(); for (int item : xs) { if (item < limit) total += item; } return total; }",
    ),
    (
        Language::Java,
        "public class A { int f(java.util.List<Integer> xs, int limit) { int total = xs.size(); for (int item : xs) { if (item < limit) total += item; } return total; } }",
    ),
    (
        Language::Python,
        "def f(xs, limit=1):\n    total = xs.size\n    for item in xs:\n        if (item < limit):\n            total += item\n    return total\n",
    ),
    (
        Language::Javascript,
        "function f(xs, limit) { let total = xs.size; for (const item of xs) { if (item < limit) total += item; } return total; }",
    ),
    (
        Language::Csharp,
        "class A { public int size; public int[] v; int f(A xs, int limit) { int total = xs.size; foreach (int item in xs.v) { if (item < limit) total += item; } return total; } }",
    ),
    (
        Language::Php,
        "<?php function f($xs, $limit) { $total = $xs->size; foreach ($xs as $item) { if ($item < $limit) $total += $item; } return $total; }",
    ),
];

fn reward(function: &RewardFunction, candidate: &str, reference: &str) -> Reward {
    function.rewards(&[(candidate, reference)]).unwrap().remove(0)
}

#[test]
fn names_do_not_matter_but_flow_and_syntax_do() {
    let constructors = [RewardFunction::with_parser, RewardFunction::with_compiler];
    for ((language, gold), constructor) in
        PROGRAMS.into_iter().flat_map(|program| constructors.map(|new| (program, new)))
    {
        let function = constructor(language);
        let renamed = gold.replace("total", "size").replace("item", "z").replace("limit", "item");
        for same in [gold, &renamed] {
            let found = reward(&function, same, gold);
            assert_eq!(found.reward, 3.0, "{language:?}: {found:?}");
        }
        for (right, wrong) in [
            ("total; }", "limit; }"),
            ("return total", "return limit"),
            ("item < limit", "limit < item"),
            ("item < $limit", "total < $limit"),
        ] {
            let found = reward(&function, &gold.replace(right, wrong), gold);
            assert_eq!(
                found.dataflow < 1.0,
                gold.contains(right),
                "{language:?}: {wrong}: {found:?}"
            );
            assert!(found.syntax == 1.0 && found.dataflow > 0.5, "{language:?}: {found:?}");
        }
        let changed = reward(&function, &gold.replace(" < ", " > "), gold);
        assert!(changed.syntax < 1.0 && changed.compile == 1.0, "{language:?}: {changed:?}");
        let broken = reward(&function, &gold.replace("if (", "if (("), gold);
        assert!(broken.reward < 1.0 && broken.errors > 0, "{language:?}: {broken:?}");
        assert_eq!(reward(&function, " \n", gold).reward, -1.0);
    }
}

#[test]
fn the_compiler_sees_what_the_parser_cannot_and_runs_nothing() {
    let undeclared = "int f() { return missing; }";
    let [parsed, compiled] = [RewardFunction::with_parser, RewardFunction::with_compiler]
        .map(|new| reward(&new(Language::C), undeclared, undeclared));
    assert_eq!((parsed.checker, parsed.compile, compiled.compile), ("parser", 1.0, -1.0));
    assert!(compiled.complaint.unwrap().contains("missing"));

    let folder = tempfile::tempdir().unwrap();
    let code = format!("open({:?}, 'w')", folder.path().join("ran"));
    let found = reward(&RewardFunction::with_compiler(Language::Python), &code, &code);
    assert_eq!((found.checker, found.reward), ("python3", 3.0));
    assert!(!folder.path().join("ran").exists());
}

#[test]
fn programs_past_the_limits_are_refused() {
    let function = RewardFunction::with_parser(Language::C);
    let nested = |depth| format!("int a = {}1{};", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(reward(&function, &nested(490), &nested(490)).reward, 3.0);
    for code in [nested(100_000), "int a;".repeat(100_000)] {
        assert!(reward(&function, &code, "int a;").complaint.unwrap().contains("limits"));
    }
}
