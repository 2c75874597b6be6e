find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
include(install.cmake)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(GLOB tables CONFIGURE_DEPENDS table/*.txt)
# At configure time, so that the headers are there for clang-tidy and editors before any build.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS generate.py levels.json ${tables})
execute_process(
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${generated}
  COMMAND_ERROR_IS_FATAL ANY)

set(default_level 0.7)
file(READ levels.json levels_json)
string(JSON count LENGTH "${levels_json}")
math(EXPR last "${count} - 1")
foreach(index RANGE ${last})
  foreach(key name version source)
    string(JSON value GET "${levels_json}" ${index} ${key})
    list(APPEND level_${key}s "${value}")
  endforeach()
endforeach()

add_library(mlxc_options INTERFACE)
target_link_libraries(mlxc_options INTERFACE treadle_options)
target_compile_options(mlxc_options INTERFACE -O1)  # The work is in the engine.

# A library that lies in the build tree as it will when installed, and exports what `map` lists.
function(add_mlxc_library target folder map)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE mlxc_options)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${map})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib${folder}
    INSTALL_RPATH "$ORIGIN" LINK_DEPENDS ${exports})
endfunction()

# The wrappers of all rows of the table, compiled once.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_mlxc_library(treadle_mlxc "" src/exports.map ${sources} ${generated}/wrappers.cpp)
target_include_directories(treadle_mlxc PRIVATE src ${generated}/${default_level}/include)
target_link_libraries(treadle_mlxc PRIVATE treadle)
install(TARGETS treadle_mlxc LIBRARY COMPONENT native)
if(TREADLE_BUILD_PYTHON)
  install(TARGETS treadle_mlxc LIBRARY DESTINATION treadle/lib COMPONENT python)
  install(FILES levels.json DESTINATION treadle/lib RENAME mlxc-levels.json COMPONENT python)
endif()

add_library(mlxc_loader OBJECT loader/loader.cpp)
target_include_directories(mlxc_loader PUBLIC loader PRIVATE ${generated}/${default_level}/include)
target_link_libraries(mlxc_loader PRIVATE mlxc_options ${CMAKE_DL_LIBS})

# Each level is a small libmlxc.so, in `folder` under the folders of libraries and of headers.
add_custom_target(mlxc_levels)
foreach(level version source IN ZIP_LISTS level_names level_versions level_sources)
  if(level STREQUAL default_level)
    set(target mlxc)
    set(folder "")
    set(wrappers libtreadle_mlxc.so)
  else()
    set(target mlxc-${level})
    set(folder /${target})
    set(wrappers ../libtreadle_mlxc.so)
  endif()
  add_mlxc_library(${target} "${folder}" loader/exports.map ${generated}/${level}/level.cpp)
  target_include_directories(${target} PUBLIC ${generated}/${level}/include)
  target_compile_definitions(${target} PRIVATE TREADLE_WRAPPERS="${wrappers}")
  target_compile_options(${target} PRIVATE -foptimize-sibling-calls)
  target_link_libraries(${target} PRIVATE mlxc_loader)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME mlxc)
  add_dependencies(${target} treadle_mlxc)
  add_dependencies(mlxc_levels ${target})
  install_level(${target} ${level} ${version} "${source}" "${folder}" ${generated}/${level}/include)
endforeach()
