file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(core NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN treadle ${sources})
target_link_libraries(core PRIVATE treadle treadle_options)
set_target_properties(core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")

install(TARGETS core LIBRARY DESTINATION treadle COMPONENT python)
install(TARGETS treadle LIBRARY DESTINATION treadle/lib COMPONENT python)
