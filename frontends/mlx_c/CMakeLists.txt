find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(GLOB tables CONFIGURE_DEPENDS table/*.txt)
# At configure time, so that the headers are there for clang-tidy and editors before any build.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS generate.py ${tables})
execute_process(
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${generated}
  COMMAND_ERROR_IS_FATAL ANY)

add_library(mlxc_options INTERFACE)
target_include_directories(mlxc_options INTERFACE src)
target_link_libraries(mlxc_options INTERFACE treadle treadle_options)
target_compile_options(mlxc_options INTERFACE -O1)  # The work is in the engine.

# What both levels share.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(mlxc_shared OBJECT ${sources} ${generated}/shared.cpp)
target_include_directories(mlxc_shared PRIVATE ${generated}/0.7/include)
target_link_libraries(mlxc_shared PRIVATE mlxc_options)

# Each level is a libmlxc.so, in `folder` under the folders of libraries and of headers.
function(add_level target level folder rpath)
  add_library(${target} SHARED ${generated}/${level}/level.cpp)
  target_include_directories(${target} PUBLIC ${generated}/${level}/include)
  target_link_libraries(${target} PRIVATE mlxc_shared mlxc_options)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME mlxc LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${level}
    INSTALL_RPATH ${rpath} LINK_DEPENDS ${exports})
  install_mlx_c(${target} ${level} "${folder}" ${generated}/${level}/include)
endfunction()

add_level(mlxc 0.7 "" "$ORIGIN")
add_level(mlxc_0_6 0.6 /mlxc-0.6 "$ORIGIN/..")
