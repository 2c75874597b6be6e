# The flags of ./dev sanitize and ./dev fuzz. They come after a target's own, and so decide its
# optimisation.

set(sanitize_address -fsanitize=address,undefined -fno-sanitize-recover=all)
set(sanitize_thread -fsanitize=thread)
set(sanitize_engine -Og -g1 -fno-omit-frame-pointer)

# With all checks in line, an unrolled kernel takes ten times as long to compile. Each of its reads
# and writes is still checked.
set(sanitize_kernels -O1 -fno-sanitize=alignment,null,object-size,pointer-overflow)
if(TREADLE_SANITIZE STREQUAL "address" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND sanitize_kernels
    -fno-sanitize-address-use-after-scope --param=asan-instrumentation-with-call-threshold=0)
endif()

if(TREADLE_SANITIZE MATCHES "^(address|thread)$")
  target_compile_options(treadle_options INTERFACE
    ${sanitize_${TREADLE_SANITIZE}} ${sanitize_engine}
    "$<$<BOOL:$<TARGET_PROPERTY:HOLDS_KERNELS>>:${sanitize_kernels}>")
  target_link_options(treadle_options INTERFACE ${sanitize_${TREADLE_SANITIZE}})
elseif(TREADLE_SANITIZE STREQUAL "fuzz")
  # Only the first instruction set is run, and the paths through a kernel are not worth exploring.
  set(is_kernel $<BOOL:$<TARGET_PROPERTY:HOLDS_KERNELS>>)
  set(is_run $<IN_LIST:$<TARGET_PROPERTY:NAME>,kernels_baseline$<SEMICOLON>kernels_neon>)
  target_compile_options(treadle_options INTERFACE
    "$<$<NOT:${is_kernel}>:${sanitize_address};-fsanitize=fuzzer-no-link;${sanitize_engine}>"
    "$<${is_kernel}:$<IF:${is_run},-fsanitize=address$<SEMICOLON>-O1$<SEMICOLON>-g1,-O0>>")
  target_compile_definitions(treadle_options INTERFACE $<$<NOT:${is_kernel}>:_GLIBCXX_ASSERTIONS>)
  # Clang puts its runtime in the program, so the libraries are left with undefined symbols.
  target_link_options(treadle_options INTERFACE ${sanitize_address} LINKER:-z,undefs)
elseif(TREADLE_SANITIZE)
  message(FATAL_ERROR "TREADLE_SANITIZE must be address, thread or fuzz, not ${TREADLE_SANITIZE}.")
endif()
