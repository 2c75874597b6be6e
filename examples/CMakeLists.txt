find_package(ZLIB REQUIRED)

add_executable(fashion_mnist fashion_mnist.cpp)
target_link_libraries(fashion_mnist PRIVATE treadle::treadle treadle_options ZLIB::ZLIB)
target_compile_options(fashion_mnist PRIVATE -O1)  # The work is in the library.

add_executable(llama llama.cpp)
target_include_directories(llama SYSTEM PRIVATE ${json_include_dir})
target_link_libraries(llama PRIVATE treadle::treadle treadle_options)
target_compile_options(llama PRIVATE -O0)

foreach(name classifier forecaster line)
  add_executable(graph_${name} layer_graphs/${name}.cpp)
  target_link_libraries(graph_${name} PRIVATE treadle::graph treadle_options ZLIB::ZLIB)
  target_compile_options(graph_${name} PRIVATE -O1)
endforeach()
