find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(GLOB tables CONFIGURE_DEPENDS table/*.txt)
# At configure time, so that the headers are there for clang-tidy and editors before any build.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  torch_generate.py torch_table.py saved_tensors.txt ${tables})
execute_process(
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/torch_generate.py ${generated}
  COMMAND_ERROR_IS_FATAL ANY)

file(GLOB model CONFIGURE_DEPENDS src/*.cpp)
file(GLOB translation CONFIGURE_DEPENDS src/*/*.cpp src/ops/*/*.cpp)
file(GLOB wrappers ${generated}/families/*.cpp ${generated}/index.cpp)
add_library(treadle_torch SHARED ${model} ${translation} ${wrappers})
# These only build graphs, and the work is in the engine.
set_source_files_properties(${translation} ${wrappers} PROPERTIES COMPILE_OPTIONS -O1)
# Every call runs through these, mostly in small functions, which are worth inlining across files.
set(across_files $<$<CXX_COMPILER_ID:GNU>:-flto=auto>)
set_source_files_properties(${model} src/api/boundary.cpp src/api/entry.cpp
  PROPERTIES COMPILE_OPTIONS "-O2;${across_files}")
target_link_options(treadle_torch PRIVATE ${across_files})
target_include_directories(treadle_torch
  PUBLIC $<BUILD_INTERFACE:${generated}/include> PRIVATE src ${generated})
target_include_directories(treadle_torch SYSTEM PRIVATE ${json_include_dir})
target_precompile_headers(treadle_torch PRIVATE ${common_headers} src/tensor.h)
target_link_libraries(treadle_torch PRIVATE treadle treadle_options)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(treadle_torch PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
set_target_properties(treadle_torch PROPERTIES
  EXPORT_NAME torch INSTALL_RPATH "$ORIGIN" LINK_DEPENDS ${exports})

set(header ${generated}/include/treadle_torch.h)
install_library(treadle_torch "The C interface that ocaml-torch binds, on Treadle")
install(FILES ${header} TYPE INCLUDE COMPONENT native)
if(TREADLE_BUILD_PYTHON)
  install(FILES ${header} DESTINATION treadle/include COMPONENT python)
  # ocaml-torch links these from $LIBTORCH/lib. Each is a linker script that names our library.
  foreach(name c10 torch torch_cpu)
    file(CONFIGURE OUTPUT stand_ins/lib${name}.so CONTENT "INPUT(-ltreadle_torch)\n")
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/stand_ins/lib${name}.so
      DESTINATION treadle/lib COMPONENT python)
  endforeach()
endif()
