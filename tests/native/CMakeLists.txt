find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(native_tests ${test_sources})
target_link_libraries(native_tests PRIVATE treadle treadle_options GTest::gtest)
target_compile_options(native_tests PRIVATE -O1)
target_precompile_headers(native_tests PRIVATE support.h)

add_subdirectory(graph)
add_subdirectory(peer)

function(add_native_run name environment)
  add_test(NAME ${name} COMMAND native_tests --gtest_brief=1 ${ARGN})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "${environment};TREADLE_CUDA=0" SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

get_property(instruction_sets GLOBAL PROPERTY TREADLE_INSTRUCTION_SETS)
foreach(isa IN LISTS instruction_sets)
  add_native_run(engine_${isa} "TREADLE_ISA=${isa};TREADLE_EXACT=0")
  add_native_run(exact_${isa} "TREADLE_ISA=${isa};TREADLE_EXACT=1" --gtest_filter=QuantizedMatmul.*)
  add_test(NAME symbols_${isa} COMMAND ${CMAKE_COMMAND}
    -DNM=${CMAKE_NM} -DISA=${isa} "-DOBJECTS=$<TARGET_OBJECTS:kernels_${isa}>"
    -P ${CMAKE_CURRENT_SOURCE_DIR}/check_kernel_symbols.cmake)
endforeach()
