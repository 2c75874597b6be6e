# tests/python/nn/test_native_modules.py runs this, and compares with the Python classes.
add_executable(module_peer modules.cpp)
target_link_libraries(module_peer PRIVATE treadle treadle_options)
target_compile_options(module_peer PRIVATE -O0)
