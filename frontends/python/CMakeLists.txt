file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(core NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN treadle ${sources})
target_link_libraries(core PRIVATE treadle treadle_options)
set_target_properties(core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")

install(TARGETS core LIBRARY DESTINATION treadle COMPONENT python)
install(TARGETS treadle LIBRARY DESTINATION treadle/lib COMPONENT python)

# Stubs are read off the extension, which is put in a package of its own so that it loads under its
# real name without the Python sources.
set(staging ${CMAKE_CURRENT_BINARY_DIR}/staging)
set_target_properties(core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${staging}/treadle)
add_custom_target(python_package ALL DEPENDS core)
if(NOT CMAKE_CROSSCOMPILING)
  file(CONFIGURE OUTPUT ${staging}/treadle/__init__.py CONTENT "")
  set(stubs ${CMAKE_CURRENT_BINARY_DIR}/stubs)
  add_custom_command(OUTPUT ${stubs}/__init__.pyi
    COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/write_stubs.py ${staging} ${stubs}
    DEPENDS core ${PROJECT_SOURCE_DIR}/tools/write_stubs.py
    COMMENT "Writing type stubs")
  target_sources(python_package PRIVATE ${stubs}/__init__.pyi)
  install(DIRECTORY ${stubs}/ DESTINATION treadle/core COMPONENT python)
endif()
