# cmake -B build --toolchain cortex-m4.cmake && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(firmware C)

add_executable(firmware startup.c console.c)
set_target_properties(firmware PROPERTIES SUFFIX .elf LINK_DEPENDS "${CMAKE_SOURCE_DIR}/memory.ld")
target_compile_options(firmware PRIVATE -Oz -flto -ffunction-sections -fdata-sections)
target_link_options(firmware PRIVATE -flto -fuse-ld=lld -nostdlib "-T${CMAKE_SOURCE_DIR}/memory.ld"
  LINKER:--gc-sections,--icf=all,-Map=firmware.map)
add_custom_command(TARGET firmware POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} -O binary firmware.elf firmware.bin)

execute_process(COMMAND rlopt cmake-dir OUTPUT_VARIABLE rlopt_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(rlopt REQUIRED)
# `rlopt trial build --pack firmware.pack` writes the pack.
file(GLOB rlopt_pack CONFIGURE_DEPENDS firmware.pack)
rlopt_optimize(firmware PACK "${rlopt_pack}")
