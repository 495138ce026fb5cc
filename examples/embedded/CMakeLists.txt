# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/decide 1 40
cmake_minimum_required(VERSION 3.16)
project(decide C)

find_package(rlopt 0.1 REQUIRED)

add_executable(decide decide.c)
target_link_libraries(decide PRIVATE rlopt::runtime)
rlopt_embed(decide policy "${rlopt_DIR}/../../../share/rlopt/inline-size.rlopt")
