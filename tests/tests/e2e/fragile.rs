//! Code that builds, or works, only if it is inlined as LLVM would inline it.

use rlopt_export::{Precision, compile};
use rlopt_tests::{Sandbox, TESTED_MAJORS, linear};

/// Any policy must be harmless, so these two have no guard: one refuses all, and one inlines all.
const RECKLESS: [&str; 2] = ["refusing.rlopt", "eager.rlopt"];

/// Code that has nothing to do with the hazard, and about which the policy must still be asked.
const BYSTANDER: &str = "
volatile int noise;
int loud(int x) { noise = x; noise = x * 3; noise = x * 5; noise = x * 7; return noise; }
int bystander(int x) { return loud(x) + loud(x + 1); }
";

/// A helper that LLVM keeps out of line. Inlined into another, it makes that too large for LLVM.
const BULKY: &str = "
volatile int cells[16];
static void bulky(int x) { for (int i = 0; i < x; i++) cells[i & 7] = cells[x & 7] * i + cells[3] / x + cells[2] * cells[1]; }
void (*const keeps_bulky)(int) = bulky;
";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::default();
    for (name, offset) in RECKLESS.into_iter().zip([-1.0, 1.0]) {
        let mut graph = linear("callee_users", 0.0, offset);
        graph.metadata.insert("guard".into(), "none".into());
        sandbox.write(name, &*compile(&graph, Precision::F32, &[]).unwrap());
    }
    sandbox
}

/// Checks that a freestanding program builds with each policy. Without any inlining, or with all of
/// it, it must fail: otherwise the program would prove nothing.
#[track_caller]
fn assert_builds(file: &str, source: &str, flags: &str) {
    let sandbox = sandbox();
    sandbox.write(file, format!("{source}\n{BYSTANDER}"));
    let arguments = format!("{flags} -Werror -nostdlib -static -fuse-ld=lld -Wl,-e,0 {file}");
    sandbox.ok(&format!(r#""$CLANG" {arguments}"#));
    let harmful = ["-fno-inline", "-mllvm -inline-threshold=100000"];
    let fails = |options| {
        !sandbox
            .command(&format!(r#""$CLANG" {options} {arguments}"#))
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(harmful.into_iter().any(fails), "inlining does not matter to {source}");

    for model in RECKLESS {
        let remarks = "-Rpass=inline -Rpass-missed=inline";
        let line = format!(r#"rlopt wrap --model {model} "$CLANG" {remarks} {arguments}"#);
        let remarks = sandbox.outputs(&line).1;
        assert!(
            remarks.contains("by rlopt's policy") && remarks.contains("counts on"),
            "{remarks}"
        );
    }
}

/// `put` is reached through two helpers, and its operand comes from a third.
fn behind_helpers(put: &str) -> String {
    format!(
        "{BULKY} {put}
        static inline int next(int reg) {{ return reg + 1; }}
        static inline void middle(int reg) {{ put(next(reg)); }}
        static inline void outer(int reg, int x) {{ middle(reg); bulky(x); }}
        void first(int x) {{ outer(1, x); }}
        void second(int x) {{ outer(7, x); }}
        int third(int x) {{ return next(x); }}"
    )
}

#[test]
fn checks_and_operands_are_constant_however_deep_the_helpers() {
    for put in [
        r#"void bad(void) __attribute__((error("not constant")));
        static inline void put(int reg) { if (!__builtin_constant_p(reg)) bad(); cells[reg] = 1; }"#,
        r#"static inline void put(int reg) { __asm__ volatile("int %0" : : "i"(reg)); }"#,
        "void undefined(void);
        static inline void put(int reg) { if (reg == 5) undefined(); cells[reg] = 1; }",
        "extern int undefined;
        static inline void put(int reg) { switch (reg) { case 2: case 8: cells[reg] = 1; break; default: undefined = 1; } }",
        "void undefined(void);
        static inline int is_on(int reg) { switch (reg) { case 2: case 8: return 0; case 4: return cells[0]; } return 1; }
        int query(int reg) { return is_on(reg); }
        static inline void put(int reg) { if (is_on(reg)) undefined(); cells[reg] = 1; }",
        "volatile unsigned __int128 wide;
        static inline void put(int reg) { wide = wide / reg; }",
    ] {
        assert_builds("a.c", &behind_helpers(put), "-O2");
    }
    let put = r#"void undefined(const char *);
        inline void put(int reg) { if (reg == 5) undefined("reserved"); cells[reg] = 1; }"#;
    assert_builds("a.cpp", &behind_helpers(put), "-O2");
    let put = r#"extern "C" void undefined(int);
        inline void put(int reg) { if (reg == 5) undefined(reg); cells[reg] = 1; }"#;
    assert_builds("a.cpp", &behind_helpers(put), "-O2");
}

#[test]
fn a_call_of_the_c_library_behind_a_constant_is_no_check() {
    let sandbox = sandbox();
    sandbox.write(
        "a.cpp",
        "#include <errno.h>\n#include <stdlib.h>
        inline long parse(const char *text, int base, locale_t locale) {
            if (base <= 0) return 0;
            errno = 0;
            return strtoll_l(text, nullptr, base, locale);
        }
        long both(const char *text, locale_t locale) { return parse(text, 10, locale) + parse(text, 16, locale); }",
    );
    let line = r#"rlopt wrap --model eager.rlopt "$CLANG" -Oz -Rpass=inline -c a.cpp"#;
    let remarks = sandbox.outputs(line).1;
    assert_eq!(remarks.matches("by rlopt's policy").count(), 2, "{remarks}");
}

#[test]
fn a_check_is_followed_through_a_function_pointer() {
    let source = r#"volatile int cells[8];
        void bad(void) __attribute__((error("too large")));
        static void put(int reg) { if (reg == 5) bad(); cells[reg] = 1; }
        static void clear(int reg) { cells[reg] = 0; }
        static const struct table { void (*run)(int); } puts = {put}, clears = {clear};
        static inline void apply(const struct table *table, int reg) { table->run(reg); }
        void first(void) { apply(&puts, 1); apply(&puts, 7); apply(&clears, 3); }"#;
    assert_builds("a.c", source, "-O2 -ffreestanding -ffunction-sections -Wl,--gc-sections");
}

#[test]
fn a_body_that_exists_nowhere_else_is_inlined() {
    let put = "inline void put(int reg) { cells[reg] = reg; }";
    assert_builds("a.c", &behind_helpers(put), "-O2");
    let template =
        "volatile int cell; template <class T> struct Box { void put(T x) { cell = x; } };
        extern template struct Box<int>;
        void first(Box<int> &box) { box.put(1); box.put(2); }";
    assert_builds("a.cpp", template, "-Oz");
}

#[test]
fn a_label_in_assembly_is_not_copied() {
    let source = format!(
        r#"{BULKY} void patch(int x) {{ __asm__ volatile("nop\n patch_site: nop"); {} }}
        void first(int x) {{ patch(x); patch(x + 1); }}"#,
        "cells[1] = cells[2] * x;".repeat(40)
    );
    assert_builds("a.c", &source, "-O2");
}

#[test]
fn frames_stay_below_their_limit() {
    let source =
        "__attribute__((noinline)) void fill(volatile char *a, volatile char *b) { *a = *b; }
        volatile int cell;
        void inner(volatile char *b) { volatile char c[400]; fill(c, b); BULK }
        static void middle(volatile char *a) { volatile char b[400]; fill(b, a); inner(b); }
        void outer(void) { volatile char a[400]; fill(a, a); middle(a); }";
    let source = source.replace("BULK", &"cell = cell * 3;".repeat(40));
    assert_builds("a.c", &source, "-O2 -Wframe-larger-than=1024");
}

#[test]
fn code_stays_in_the_sections_in_which_llvm_leaves_it() {
    let sandbox = sandbox();
    let source = format!(
        r#"{BULKY} static inline void wait(int x) {{ while (cells[x]) {{}} }}
        __attribute__((section(".ram"))) void erase(int x) {{ wait(x); wait(x + 1); {} }}
        void update(int x) {{ erase(x); bulky(x); }}"#,
        "cells[1] = cells[2] * x;".repeat(40)
    );
    sandbox.write("a.c", source);
    for major in TESTED_MAJORS {
        let sections = |launcher: &str| {
            sandbox.ok(&format!("{launcher} clang-{major} -O2 -c a.c; objdump -dr -j .ram a.o; objdump -r -j .text a.o | grep -c erase"))
        };
        let plain = sections("");
        assert!(!plain.contains("call"), "{plain}");
        for model in RECKLESS {
            assert_eq!(sections(&format!("rlopt wrap --model {model}")), plain);
        }
    }
}

#[test]
fn tuned_decisions_do_not_overrule_what_the_build_needs() {
    let sandbox = sandbox();
    sandbox
        .write("a.c", behind_helpers("inline void put(int reg) { cells[reg] = reg; }") + BYSTANDER);
    // Each rule keeps all calls of one callee.
    let callees = ["put", "middle", "outer", "loud"];
    let mut rules = callees.map(|name| rlopt_toolchain::symbol::symbol_id(name.as_bytes()) & !1);
    rules.sort();
    sandbox.write("rules", rules.map(u64::to_le_bytes).concat());
    let code = sandbox.ok(r#""$CLANG" -fpass-plugin="$(rlopt plugin)" -mllvm -rlopt-rules=rules -O2 -S -emit-llvm a.c -o -"#);
    assert!(code.contains("call i32 @loud") && !code.contains("@put"), "{code}");
}

#[test]
fn a_function_that_thinlto_imports_is_no_check() {
    let sandbox = sandbox();
    sandbox.write(
        "table.c",
        "volatile int cell;
        __attribute__((noinline)) void grow(int size) { cell = size; }
        void create(int size) { if (size > 0) grow(size); cell = 1; }",
    );
    sandbox.write("main.c", "void create(int); int main(void) { create(0); create(2); }");
    let remarks = sandbox.ok(
        r#"rlopt wrap --model eager.rlopt "$CLANG" -Oz -flto=thin -fuse-ld=lld -Rpass=inline table.c main.c 2>&1"#,
    );
    assert!(remarks.contains("'create' inlined into 'main' by rlopt's policy"), "{remarks}");
}

#[test]
fn code_for_gpus_and_bpf_is_left_to_llvm() {
    let sandbox = sandbox();
    sandbox.write("a.c", BYSTANDER);
    for target in ["nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa -mcpu=gfx900 -nogpulib", "bpf"] {
        let code = |launcher: &str| {
            sandbox.ok(&format!(r#"{launcher} "$CLANG" --target={target} -O2 -S a.c -o -"#))
        };
        assert_eq!(
            code("rlopt wrap --model refusing.rlopt --problem regalloc-evict"),
            code(""),
            "{target}"
        );
    }
}
