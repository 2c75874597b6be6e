# The library does not export these parts, so the tests link their objects.
add_executable(runtime_tests topology_test.cpp
  "$<FILTER:$<TARGET_OBJECTS:foundation>,EXCLUDE,/jit/>")
target_include_directories(runtime_tests PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(runtime_tests PRIVATE treadle_options GTest::gtest_main)
add_test(NAME runtime COMMAND runtime_tests --gtest_brief=1)
