# tests/python/test_native_modules.py runs this, and compares with the Python classes.
add_executable(module_peer modules.cpp)

# The C++ blocks of the manual make one program: the first stands above main, and the rest in it.
set(manual ${PROJECT_SOURCE_DIR}/docs/cpp.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} rest)
set(program "")
set(opening "int main() {\n")
while(rest MATCHES "```cpp\n([^`]*)```(.*)")
  string(APPEND program "${CMAKE_MATCH_1}${opening}")
  set(rest "${CMAKE_MATCH_2}")
  set(opening "")
endwhile()
file(CONFIGURE OUTPUT manual.cpp CONTENT "@program@}\n" @ONLY)
add_executable(manual ${CMAKE_CURRENT_BINARY_DIR}/manual.cpp)
add_test(NAME manual COMMAND manual)

foreach(target module_peer manual)
  target_link_libraries(${target} PRIVATE treadle treadle_options)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
