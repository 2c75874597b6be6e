find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp evaluation/*.cpp io/*.cpp nn/*.cpp ops/*.cpp)
add_executable(native_tests ${test_sources})
target_link_libraries(native_tests PRIVATE treadle treadle_options GTest::gtest)
target_include_directories(native_tests PRIVATE .)
target_compile_options(native_tests PRIVATE -O1)
target_precompile_headers(native_tests PRIVATE support.h)
set_source_files_properties(io/stored_files_test.cpp PROPERTIES
  COMPILE_DEFINITIONS TREADLE_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")

add_subdirectory(layer_graph)
add_subdirectory(peer)
add_subdirectory(runtime)

function(add_native_run name environment)
  if(CMAKE_CROSSCOMPILING)  # qemu 7 aborts when a child of a threaded process starts a thread.
    list(APPEND environment TREADLE_CXX=${CMAKE_CXX_COMPILER} GTEST_FILTER=-Fork.*)
  endif()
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

# For ./dev sanitize quick: the allocator and the evaluator, instrumented, and all else as it is.
set(source ${PROJECT_SOURCE_DIR}/src)
file(GLOB instrumented CONFIGURE_DEPENDS
  ${source}/base/*.cpp ${source}/runtime/*.cpp ${source}/graph/*.cpp)
set(their_tests "/(main|support|determinism_test|evaluation_test|interruption_test|memory_test)")
list(TRANSFORM instruction_sets REPLACE ".+" "$<TARGET_OBJECTS:kernels_\\0>" OUTPUT_VARIABLE kernels)
add_executable(quick_sanitized_tests EXCLUDE_FROM_ALL ${instrumented} ${kernels}
  "$<FILTER:$<TARGET_OBJECTS:foundation>,EXCLUDE,\\.dir/(\\./)?(base|runtime)/>"
  "$<FILTER:$<TARGET_OBJECTS:treadle>,EXCLUDE,\\.dir/(\\./)?graph/>"
  "$<FILTER:$<TARGET_OBJECTS:native_tests>,INCLUDE,${their_tests}\\.cpp>")
set_target_properties(quick_sanitized_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(quick_sanitized_tests PRIVATE ${PROJECT_SOURCE_DIR}/include ${source})
target_compile_definitions(quick_sanitized_tests PRIVATE TREADLE_VERSION="${PROJECT_VERSION}")
target_compile_options(quick_sanitized_tests PRIVATE ${sanitize_address} ${sanitize_engine})
target_link_options(quick_sanitized_tests PRIVATE ${sanitize_address})
target_link_libraries(quick_sanitized_tests PRIVATE
  GTest::gtest Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
