file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(core NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN treadle ${sources})
target_link_libraries(core PRIVATE treadle treadle_options)
target_precompile_headers(core PRIVATE ${common_headers} src/bindings.h)
target_compile_definitions(core PRIVATE TREADLE_NO_AXIS_GUARDS)  # It takes the ops' addresses.
set_target_properties(core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
# An RPATH, unlike a RUNPATH, leaves the interpreter's own search path in force. Under conda that
# finds the newer libstdc++ which packages imported after Treadle need.
target_link_options(core PRIVATE LINKER:--disable-new-dtags)

install(TARGETS core LIBRARY DESTINATION treadle COMPONENT python)
include(${PROJECT_SOURCE_DIR}/cmake/bundle_lapack.cmake)

add_custom_target(python_package ALL DEPENDS core)
if(TREADLE_BUILD_MLX_C)
  add_dependencies(python_package mlxc_levels)
endif()
if(TREADLE_BUILD_TORCH_C)
  add_dependencies(python_package treadle_torch)
endif()
if(NOT CMAKE_CROSSCOMPILING)  # Stubs are read off the loaded extension.
  set(write_stubs ${PROJECT_SOURCE_DIR}/tools/write_stubs.py)
  set(stubs ${CMAKE_CURRENT_BINARY_DIR}/stubs)
  add_custom_command(OUTPUT ${stubs}/__init__.pyi
    COMMAND ${Python_EXECUTABLE} ${write_stubs} $<TARGET_FILE:core> ${stubs}
    DEPENDS core ${write_stubs}
    COMMENT "Writing type stubs")
  target_sources(python_package PRIVATE ${stubs}/__init__.pyi)
  install(DIRECTORY ${stubs}/ DESTINATION treadle/core COMPONENT python)
endif()
