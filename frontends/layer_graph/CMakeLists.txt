file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(treadle_graph SHARED ${sources})
add_library(treadle::graph ALIAS treadle_graph)
target_include_directories(treadle_graph SYSTEM PRIVATE ${json_include_dir})
target_link_libraries(treadle_graph PUBLIC treadle PRIVATE treadle_options Threads::Threads)
target_precompile_headers(treadle_graph PRIVATE ${common_headers})
target_compile_options(treadle_graph PRIVATE -O1)  # The work is in the engine.
target_link_options(treadle_graph PRIVATE LINKER:--no-undefined)
set_target_properties(treadle_graph PROPERTIES EXPORT_NAME graph INSTALL_RPATH "$ORIGIN")
install_library(treadle_graph "Layer graphs in C++20" treadle)

if(TREADLE_BUILD_PYTHON)  # The extension under frontends/python/MLCompute.
  file(GLOB bindings CONFIGURE_DEPENDS python/*.cpp)
  nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN MLCompute ${bindings})
  target_include_directories(_native PRIVATE src)
  target_link_libraries(_native PRIVATE treadle_graph treadle_options)
  target_link_options(_native PRIVATE LINKER:--disable-new-dtags)  # As for treadle.core.
  set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/../treadle/lib")
  install(TARGETS _native LIBRARY DESTINATION MLCompute COMPONENT python)
  add_dependencies(python_package _native)
endif()
