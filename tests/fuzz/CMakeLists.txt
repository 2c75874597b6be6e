add_library(fuzz_targets OBJECT archives.cpp array_files.cpp programs.cpp targets.cpp)
target_link_libraries(fuzz_targets PUBLIC treadle_graph treadle_torch treadle_options)
target_compile_options(fuzz_targets PRIVATE -O0)

add_executable(fuzz_replay replay.cpp)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)

# It links only in the preset `fuzz`. Elsewhere it is there for clang-tidy.
add_executable(fuzzer EXCLUDE_FROM_ALL entry.cpp)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
