//! Precompiled headers and C++20 modules.

use super::*;

#[test]
fn a_header_is_read_in_the_place_of_cmakes_precompiled_one() {
    let sandbox = Sandbox::default();
    sandbox.write("src/main.c", "int main(void) { return number(); }");
    sandbox.write(
        "src/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nset(CMAKE_C_COMPILER_FORCED ON)\nproject(p C)
        add_executable(p main.c)\ntarget_precompile_headers(p PRIVATE all.h)",
    );
    let header = |number| {
        sandbox.write("src/all.h", format!("static int number(void) {{ return {number}; }}"))
    };
    for compiler in ["clang-19", "gcc"] {
        let extract = |number| {
            sandbox.ok(&format!("rlopt corpus extract {compiler} -o corpus"));
            assert_eq!(modules(&sandbox), json!(["main.c"]));
            assert_has(&sandbox, "main.c", &[&format!("ret i32 {number}\n")]);
        };
        header(1);
        sandbox.ok(&format!(
            "cmake -S src -B {compiler} -G Ninja -DCMAKE_C_COMPILER={compiler} -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        ));
        extract(1);
        sandbox.ok(&format!("ninja -C {compiler}"));
        header(2);
        extract(2);
    }
}

#[test]
fn the_header_of_any_precompiled_one_is_found() {
    let sandbox = Sandbox::default();
    sandbox.write("pch/all.h", "static int number(void) { return 3; }");
    sandbox.write("pch/all.h.pch", "stale");
    sandbox.write("a.c", "int f(void) { return number(); }");
    sandbox.ok("clang-19 -O2 pch/all.h -o unlisted.pch");
    database(
        &sandbox,
        &[
            // These four are Meson's, for gcc and for clang.
            ("pch/all.h", "gcc -o p.p/all.h.gch -c pch/all.h"),
            ("a.c", "gcc -Ip.p -fpch-preprocess -include all.h -Winvalid-pch -c a.c"),
            ("pch/all.h", "$CLANG -o p.p/all.h.pch -c pch/all.h"),
            ("a.c", "$CLANG -include-pch p.p/all.h.pch -c a.c"),
            ("a.c", "$CLANG -include pch/all.h -c a.c"),
            ("a.c", "$CLANG -O2 -include-pch unlisted.pch -c a.c"),
            ("a.c", "$CLANG -include-pch other.pch -c a.c"),
        ],
    );
    let log = sandbox.outputs(EXTRACT).1;
    assert!(log.contains("skipped a.c.5") && log.contains("other.pch does not exist"), "{log}");
    for module in ["a.c", "a.c.2", "a.c.3", "a.c.4"] {
        assert_has(&sandbox, module, &["ret i32 3\n"]);
    }
}

#[test]
fn cxx_modules_need_none_of_the_builds_interfaces() {
    let sandbox = Sandbox::default();
    sandbox.write("main.cpp", "import m; int main() { return six(); }");
    sandbox.write("m.cppm", "export module m;\nexport import :part;\n#if 0\nimport m;\n#endif\nexport inline int six() { return 2 * three(); }\nexport int later();");
    sandbox.write(
        "part.ixx",
        "export module m:part;\nimport base;\nexport inline int three() { return 3 * one; }",
    );
    sandbox.write("impl.cpp", "module m;\nint later() { return six() + 1; }");
    sandbox.write("base.cc", "export module base;\nexport constexpr int one = ONE;");
    sandbox.write("other.cpp", "import base;\nint f() { return one; }");
    sandbox.write("lost.cpp", "import lost;");
    sandbox.write("build/m.pcm", "stale");
    sandbox.write("build/m.modmap", "-x c++-module\n-fmodule-output=build/m.pcm\n");
    let gcc = "g++ -fmodules-ts -fmodule-mapper=x.modmap -fdeps-format=p1689r5 -x c++";
    database(
        &sandbox,
        &[
            (
                "main.cpp",
                "clang++-22 -std=gnu++20 -fmodule-file=m=build/m.pcm -c main.cpp -o build/main.o",
            ),
            (
                "impl.cpp",
                "clang++-22 -std=gnu++20 -fprebuilt-module-path=build -c impl.cpp -o build/impl.o",
            ),
            ("m.cppm", "clang++-22 -std=gnu++20 @build/m.modmap -c m.cppm -o build/m.o"),
            (
                "part.ixx",
                "clang++-22 -std=gnu++20 --precompile -x c++-module part.ixx -o build/part.pcm",
            ),
            ("build/part.pcm", "clang++-22 -std=gnu++20 -c build/part.pcm -o build/part.o"),
            ("base.cc", &format!("{gcc} -DONE=1 -c base.cc -o build/base.o")),
            ("base.cc", &format!("{gcc} -DONE=100 -c base.cc -o second/base.o")),
            ("other.cpp", &format!("{gcc} -c other.cpp -o second/other.o")),
            ("lost.cpp", "clang++-22 -std=gnu++20 -c lost.cpp"),
        ],
    );
    let before = snapshot(&sandbox, "build");
    for clang in ["clang-19", "clang-22"] {
        let (out, log) = sandbox.outputs(&format!("{EXTRACT} --clang {clang}"));
        assert_eq!(out, "corpus: 7 of 8 modules\n", "{log}");
        assert!(log.contains("the module lost, which no command of the build compiles"), "{log}");
        assert_has(&sandbox, "main.cpp", &["ret i32 6\n"]);
        assert_has(&sandbox, "impl.cpp", &["ret i32 7\n"]);
        assert_has(&sandbox, "other.cpp", &["ret i32 100\n"]);
    }
    assert_eq!(snapshot(&sandbox, "build"), before);
    let build = &sandbox.json("cat corpus/corpus_description.json")["rlopt_build"];
    assert_eq!(build["objects"]["part.ixx"], json!(sandbox.path("build/part.o")));
    assert_eq!(sandbox.json("rlopt evaluate corpus --json")["skipped"], json!([]));
}
