# The flags of ./dev sanitize. Each set comes after a target's own, and so decides its optimisation.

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
elseif(TREADLE_SANITIZE)
  message(FATAL_ERROR "TREADLE_SANITIZE must be address or thread, not ${TREADLE_SANITIZE}.")
endif()
