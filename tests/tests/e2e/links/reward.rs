//! What training's reward knows of a link, against the sizes of real objects.

use rlopt_rollout::episode::Rollout;
use rlopt_rollout::objective::{Linkage, LinkedSize, Linker, Objective, Sharing};
use rlopt_rollout::problem::Problem;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_toolchain::size::ObjectSize;
use rlopt_toolchain::symbol::symbol_id;

use super::*;

/// LLVM inlines `near` and `far`, and keeps the other calls. Only `far` has a user elsewhere.
const LIBRARY: &str = "int use(int);
int near(int x) { return x + 1; }
int far(int x) { return x + 2; }
int left(int x) { return use(use(x) * use(x + 1)) + use(x + 2); }
int right(int x) { return use(use(x) * use(x + 1)) + use(x + 2); }
int dead(int x) { return left(x) * use(x + 7); }
int entry(int x) { return near(x) + far(x) + left(x) + right(x); }";
const MAIN: &str = "int far(int), entry(int);
__attribute__((noinline)) int use(int x) { return x; }
int main(int x, char **v) { return entry(far(x)); }";

#[test]
fn dead_collected_and_folded_functions_cost_less() {
    let sandbox = Sandbox::default();
    let mut linkage = Linkage::default();
    let [library, _] = [("library", LIBRARY), ("main", MAIN)].map(|(name, source)| {
        sandbox.write(&format!("{name}.c"), source);
        sandbox.ok(&format!(
            r#""$CLANG" -Oz -ffunction-sections -fpass-plugin="$(rlopt plugin)" -c {name}.c \
                -mllvm -ml-inliner-model-selector=rlopt-heuristic+rlopt-record=log"#
        ));
        let episode = Inlining::DEFAULT.read_episode(&sandbox.path("log")).unwrap();
        let size = ObjectSize::read(&sandbox.path(&format!("{name}.o"))).unwrap();
        let rollout = Rollout::new(episode, size);
        linkage.add(&rollout);
        rollout
    });
    let bytes =
        |name: &str| library.size.function(symbol_id(name.as_bytes())).unwrap().bytes as f64;
    let saved = |option: &str, folds_code| {
        sandbox.ok(&format!(r#""$CLANG" -fuse-ld=lld {option} library.o main.o"#));
        let program = ObjectSize::read(&sandbox.path("a.out")).unwrap();
        let linker = Linker { picks_copies: true, folds_code, program: Some(&program) };
        let cost = |sharing: &Sharing| LinkedSize.cost(&library, sharing);
        (cost(&Sharing::default()) - cost(&linkage.sharing(linker))).round()
    };
    assert_eq!(saved("", false), 0.0);
    assert_eq!(saved("-Wl,--gc-sections", false), bytes("dead") + bytes("near"));
    assert_eq!(saved("-Wl,--icf=all", true), (0.9 * bytes("left")).round());
}

#[test]
fn outlined_code_counts_toward_the_functions_that_call_it() {
    let sandbox = Sandbox::default();
    let repeated = "p[0] = x * 77 + p[3]; p[1] = p[5] ^ x; p[2] = p[7] - x; p[4] = p[9] | x;";
    let functions = [("one", repeated), ("two", repeated), ("other", "")].map(|(name, body)| {
        format!(
            "int {name}(volatile int *p, int x) {{ {body} return p[{}]; }}\n",
            name.as_bytes()[2]
        )
    });
    sandbox.write("repeats.c", functions.concat());
    for target in ["thumbv7em-none-eabi", "aarch64-linux-gnu"] {
        let [plain, outlined] = ["-mno-outline", ""].map(|option| {
            sandbox.ok(&format!(
                r#""$CLANG" --target={target} -Oz -ffunction-sections {option} -c repeats.c"#
            ));
            ObjectSize::read(&sandbox.path("repeats.o")).unwrap()
        });
        let bytes = |size: &ObjectSize, name: &str| {
            size.function(symbol_id(name.as_bytes())).unwrap().bytes as i64
        };
        let saved = |name| bytes(&plain, name) - bytes(&outlined, name);
        assert!(sandbox.ok("grep -c OUTLINED_FUNCTION repeats.o").trim() != "0", "{target}");
        assert_eq!(outlined.functions().count(), 3, "{target}");
        assert_eq!((saved("one"), saved("other")), (saved("two"), 0), "{target}");

        // What belongs to no function is the same, but for Arm's index entry of 8 bytes.
        let unowned = |size: &ObjectSize| {
            size.linked() as i64 - size.functions().map(|(_, it)| it.bytes as i64).sum::<i64>()
        };
        let index_entry = if target.starts_with("thumb") { 8 } else { 0 };
        assert_eq!(unowned(&outlined) - unowned(&plain), index_entry, "{target}");
    }
}
