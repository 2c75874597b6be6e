# The C++ side of layer graphs. tests/layer_graph checks their mathematics.
add_executable(graph_tests graph_test.cpp)
target_link_libraries(graph_tests PRIVATE treadle::graph treadle_options GTest::gtest_main)
target_compile_options(graph_tests PRIVATE -O0)
add_test(NAME layer_graphs COMMAND graph_tests --gtest_brief=1)
