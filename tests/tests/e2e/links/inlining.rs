//! Inlining under LTO: what waits for the link, what the link merges, and what it knows of callers.

use rlopt_export::{Precision, compile};
use rlopt_rollout::episode::{Episode, column};
use rlopt_rollout::problem::Problem;
use rlopt_rollout::problem::inlining::Inlining;
use rlopt_tests::{TESTED_MAJORS, linear};
use rlopt_toolchain::symbol::symbol_id;

use super::*;

/// Instances of templates that have the same code, each with one caller. The program counts on
/// their addresses, their own variables, their exceptions and their rules of aliasing.
const TWINS: &str = r#"
extern "C" int printf(const char *, ...);
volatile int sink;
[[gnu::noinline]] int use(int x) { if (x == 12345) throw x; return sink = x; }
struct Guard { ~Guard() { use(7); } };
template <int N> struct Item { long id; };
template <class T> int walk(T **all, int n) {
  Guard guard;
  int x = 0;
  for (int i = 0; i < n; ++i) x += use(x ^ all[i]->id) * use(x + i) + use(x / 3) - use(x % 5);
  return x;
}
template <class T> int count() { static int calls; return use(++calls) * use(1) + use(2); }
// With two types, the second store cannot change the first. With one, it can.
template <class A, class B> [[gnu::noinline]] long overwrite(A *a, B *b) { *a = 1; *b = 2; return *a; }
template <int N> [[gnu::noinline]] int visit(int n) {
  Item<N> item{N + n}, *all[] = {&item, &item};
  return walk(all, n + 1) + count<Item<N>>() + printf("%d ", N);
}
int (*volatile first)(Item<8> **, int) = walk, (*volatile second)(Item<9> **, int) = walk;
int main(int n, char **) {
  long a; long long b;
  printf("%d ", visit<0>(n) + visit<1>(n) + visit<2>(n) + visit<3>(n) + visit<4>(n) + visit<5>(n));
  printf("%ld %ld %d ", overwrite(&a, &b), overwrite(&a, &a), (void *)first != (void *)second);
  Item<9> item{12345}, *all[] = {&item};
  try { second(all, 1); } catch (int thrown) { printf("%d %d\n", thrown, sink); }
}"#;

/// The values of a feature at the calls of the function with this symbol.
fn at_calls(episodes: &[Episode], callee: &str, feature: &str) -> Vec<f32> {
    let mut values = Vec::new();
    for episode in episodes {
        let column = column(&episode.features, feature).unwrap();
        let is_call =
            |step: &usize| episode.decisions[*step].callee == symbol_id(callee.as_bytes());
        let steps = (0..episode.decisions.len()).filter(is_call);
        values.extend(steps.map(|step| episode.row(step)[column]));
    }
    values
}

/// Runs a command that records into `episodes`, and reads what it has recorded.
fn record(sandbox: &Sandbox, line: &str) -> Vec<Episode> {
    sandbox.ok(&format!("rm -rf episodes; mkdir episodes; {line}"));
    let files = sandbox.path("episodes").read_dir().unwrap();
    files.map(|file| Inlining::DEFAULT.read_episode(&file.unwrap().path()).unwrap()).collect()
}

#[test]
fn a_link_that_forgets_the_flags_gives_the_plain_program() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("a.cpp", TWINS);
    for lto in ["-flto=thin", "-flto"] {
        let build = |compile: &str, link: &str| {
            sandbox.ok(&format!(
                r#""$CLANG" -Oz {lto} {compile} -c a.cpp
                "$CLANG" -Oz {lto} {link} -fuse-ld=lld -s -Wl,--build-id=none a.o -lstdc++"#
            ));
            sandbox.read("a.out")
        };
        let flags = "$(rlopt flags --model always.rlopt --growth 100)";
        let link_flags = "$(rlopt flags --model always.rlopt --growth 100 --link)";
        let plain = build("", "");
        assert!(build(flags, "") == plain && build(flags, link_flags) != plain, "{lto}");
    }
}

#[test]
fn full_lto_merges_twins_and_the_program_behaves_the_same() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("a.cpp", TWINS);
    for major in TESTED_MAJORS {
        let build = |launcher: &str, flags: &str| {
            let line = format!("{launcher} clang++-{major} -Oz -flto -fuse-ld=lld {flags} a.cpp");
            (sandbox.ok(&format!("{line}; ./a.out")), sandbox.image("a.out"))
        };
        let (plain, merged) = (build("", ""), build("rlopt wrap --model never.rlopt", ""));
        assert!(plain.0.ends_with(" 1 2 1 12345 7\n"), "{plain:?}");
        assert!(merged.0 == plain.0 && merged.1 + 500 < plain.1, "{major}: {plain:?} {merged:?}");
        assert_eq!(build("rlopt wrap --model never.rlopt", "-g"), merged, "{major}");
        assert_eq!(build("rlopt wrap --model always.rlopt", "").0, plain.0, "{major}");
    }
}

#[test]
fn thinlto_merges_the_twins_in_a_module_and_the_program_behaves_the_same() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("a.cpp", TWINS);
    let build = |launcher: &str| {
        let line = format!(r#"{launcher} "$CLANG" -Oz -flto=thin -fuse-ld=lld a.cpp -lstdc++"#);
        (
            sandbox.ok(&format!("{line} -Wl,--gc-sections,--icf=all; ./a.out")),
            sandbox.image("a.out"),
        )
    };
    let (plain, merged) = (build(""), build("rlopt wrap --model never.rlopt"));
    assert!(merged.0 == plain.0 && merged.1 + 500 < plain.1, "{plain:?} {merged:?}");
    assert_eq!(build("rlopt wrap --model always.rlopt").0, plain.0);
}

#[test]
fn a_policy_sees_twins_and_nothing_that_a_new_name_changes() {
    let sandbox = Sandbox::default();
    let compile = |source: &str| {
        sandbox.write("a.cpp", source);
        record(&sandbox, r#"rlopt wrap --record episodes "$CLANG" -Oz -c a.cpp"#)
    };
    let episodes = compile(TWINS);
    let walk = |feature| at_calls(&episodes, "_Z4walkI4ItemILi0EEEiPPT_i", feature);
    assert_eq!([walk("callee_twins"), walk("caller_twins")], [[8.0], [1.0]]);
    assert_eq!([walk("callee_name_parts"), walk("callee_template_lists")], [[2.0], [2.0]]);
    assert_eq!(at_calls(&episodes, "_Z5countI4ItemILi0EEEiv", "callee_twins"), [1.0]);

    let renamed = compile(&TWINS.replace("walk", "IPS_long_name2").replace("Item", "I"));
    let names: Vec<_> =
        Inlining::DEFAULT.features(&episodes[0].features).into_iter().map(|it| it.name).collect();
    let inputs = |episode: &Episode| {
        let columns = episode.columns(&names).unwrap();
        Vec::from_iter((0..episode.decisions.len()).map(|step| columns.select(episode.row(step))))
    };
    assert_eq!(inputs(&renamed[0]), inputs(&episodes[0]));
    let shipped = sandbox.ok(r#"rlopt inspect "$CHECKOUT/models/inline-size.rlopt" --json"#);
    assert!(shipped.contains("callee_twins") && !shipped.contains("callee_name_length"));
}

#[test]
fn twins_get_the_same_decisions_and_still_fold() {
    let sandbox = Sandbox::default();
    // This policy would inline only the first call of each callee.
    let policy = compile(&linear("callee_times_inlined", -2.0, 1.0), Precision::F32, &[]).unwrap();
    sandbox.write("first.rlopt", &*policy);
    sandbox.write(
        "a.c",
        "int use(int); int shared(int x) { return use(x) + use(x + 1); }
        int one(int x) { return shared(x) * 3; } int two(int x) { return shared(x) * 3; }
        int other(int x) { return shared(x) * 5; }",
    );
    let line = r#"rlopt wrap --model first.rlopt --record episodes "$CLANG" -Oz -c a.c"#;
    let episodes = record(&sandbox, line);
    assert_eq!(at_calls(&episodes, "shared", "caller_twins"), [2.0, 2.0, 1.0]);
    assert_eq!(at_calls(&episodes, "shared", "callee_times_inlined"), [0.0, 1.0, 2.0]);
    assert_eq!(sandbox.ok("readelf -rW a.o | grep -c ' shared'"), "1\n");
}

#[test]
fn a_large_function_moves_into_its_only_caller_unless_it_has_stack_slots() {
    let sandbox = Sandbox::with_policies();
    let is_kept = |first: &str, calls: usize| {
        let body = "x = use(x, 0);".repeat(calls);
        sandbox.write(
            "a.c",
            format!(
                "int use(int, int *); static int once(int x) {{ {first} {body} return x; }}
                int caller(int x) {{ return once(x) + 1; }}"
            ),
        );
        sandbox.ok(r#"rlopt wrap --model never.rlopt "$CLANG" -Oz -c a.c; nm a.o"#).contains("once")
    };
    assert!(!is_kept("", 300) && is_kept("", 200) && is_kept("int y; use(0, &y);", 300));
}

#[test]
fn the_allowance_of_a_large_module_admits_no_large_copy() {
    let sandbox = Sandbox::with_policies();
    let function = |name: &str, calls| {
        format!("int {name}(int x) {{ {} return x; }}", "x = use(x);".repeat(calls))
    };
    let caller = "int caller(int x) { return small(x) + large(x); }";
    let parts = [function("small", 8), function("large", 20), function("filler", 6000)];
    sandbox.write("a.c", format!("int use(int); {} {caller}", parts.concat()));
    let line = r#"rlopt wrap --model always.rlopt "$CLANG" -Oz -c a.c; readelf -rW a.o"#;
    let relocations = sandbox.ok(line);
    assert!(relocations.contains(" large") && !relocations.contains(" small"));

    // No policy is asked about the large one, so none learns to want it.
    let episodes = record(&sandbox, r#"rlopt wrap --record episodes "$CLANG" -Oz -c a.c"#);
    let forced: Vec<_> = episodes[0].decisions.iter().map(|it| (it.callee, it.forced)).collect();
    assert_eq!(forced, [(symbol_id(b"small"), false), (symbol_id(b"large"), true)]);
}

#[test]
fn full_lto_leaves_a_huge_caller_to_llvm() {
    let sandbox = Sandbox::with_policies();
    sandbox.write("once.c", "int rand(void); int once(void) { return rand() * rand() + rand(); }");
    let is_kept = |calls: usize| {
        let body = "rand();".repeat(calls);
        sandbox.write(
            "a.c",
            format!("int rand(void), once(void); int main(void) {{ {body} return once(); }}"),
        );
        let line = r#"rlopt wrap --model never.rlopt "$CLANG" -Oz -flto -fuse-ld=lld a.c once.c"#;
        sandbox.ok(&format!("{line}; nm a.out")).contains(" once")
    };
    assert!(is_kept(1900) && !is_kept(2100));
}

#[test]
fn thinlto_counts_the_live_users_in_other_modules() {
    let sandbox = Sandbox::default();
    let body = "{ return use(use(x) * use(x + 1)) + use(x + 2) * use(x + 3); }";
    sandbox
        .write("library.c", format!("int use(int); int one(int x) {body} int two(int x) {body}"));
    sandbox.write(
        "other.c",
        "int one(int), two(int); volatile int sink;
        __attribute__((noinline)) int use(int x) { return sink = x; }
        __attribute__((noinline)) int live(int x) { return two(x) + 1; }
        int dead(int x) { return one(x) + 2; }",
    );
    sandbox.write(
        "main.c",
        "int one(int), two(int), live(int); int main(int x, char **v) { return one(x) + two(x) + live(x); }",
    );
    sandbox.ok(r#""$CLANG" -Oz -fPIE -flto=thin -c library.c other.c main.c
        mkdir 'a folder'; ar rcs 'a folder/libparts.a' library.o other.o
        echo "-L 'a folder' -lparts" > inputs"#);
    let users = |inputs: &str| {
        let line =
            format!(r#"rlopt wrap --record episodes "$CLANG" -flto=thin -fuse-ld=lld {inputs}"#);
        let episodes = record(&sandbox, &line);
        ["one", "two"].map(|callee| at_calls(&episodes, callee, "callee_outside_users"))
    };
    let objects = "main.o library.o other.o";
    assert_eq!(users(objects), [vec![0.0], vec![1.0, 1.0]]);
    assert_eq!(users("main.o -Wl,@inputs"), users(objects));
    // An exported function may have any users. A cache would not notice that the count has changed.
    for option in ["--export-dynamic", "--thinlto-cache-dir=cache"] {
        assert_eq!(users(&format!("{objects} -Wl,{option}"))[1], [64.0, 64.0], "{option}");
    }
}
