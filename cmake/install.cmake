# Installs the library and its headers, so that find_package(treadle) gives treadle::treadle: under
# the prefix, and inside the Python package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(components native)
set(library_dirs ${CMAKE_INSTALL_LIBDIR})
set(header_dirs ${CMAKE_INSTALL_INCLUDEDIR})
if(TREADLE_BUILD_PYTHON)
  list(APPEND components python)
  list(APPEND library_dirs treadle/lib)
  list(APPEND header_dirs treadle/include)
endif()

set(version_file ${PROJECT_BINARY_DIR}/treadleConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMinorVersion)
foreach(component libdir includedir IN ZIP_LISTS components library_dirs header_dirs)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION ${includedir} COMPONENT ${component})
  install(EXPORT treadle_${component} NAMESPACE treadle:: FILE treadleConfig.cmake
    DESTINATION ${libdir}/cmake/treadle COMPONENT ${component})
  install(FILES ${version_file} DESTINATION ${libdir}/cmake/treadle COMPONENT ${component})
endforeach()

# Installs a library as a target of the CMake package, and with a pkg-config file that may be moved
# with it. Further arguments name the libraries that it needs.
function(install_library library description)
  set(pc_name ${library})
  set(version ${PROJECT_VERSION})
  set(folder "")
  list(JOIN ARGN " " requires)
  foreach(component libdir includedir IN ZIP_LISTS components library_dirs header_dirs)
    install(TARGETS ${library} EXPORT treadle_${component}
      LIBRARY DESTINATION ${libdir} COMPONENT ${component}
      INCLUDES DESTINATION ${includedir})
    cmake_path(ABSOLUTE_PATH libdir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE from)
    cmake_path(ABSOLUTE_PATH includedir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE to)
    cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE libdir_to_includedir)
    set(made ${CMAKE_CURRENT_BINARY_DIR}/pkgconfig/${component}/${library}.pc)
    configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${made} @ONLY)
    install(FILES ${made} DESTINATION ${libdir}/pkgconfig COMPONENT ${component})
  endforeach()
endfunction()
install_library(treadle "Arrays and neural networks in C++20")

# Installs one level of libmlxc, with a CMake package and a pkg-config file that may be moved with
# it: under the prefix, and inside the Python package. `folder` sets a level apart from the others.
function(install_mlx_c target level folder headers)
  set(library mlxc)
  set(description "The C interface of MLX, on Treadle")
  set(version ${level}.0)
  set(requires "")
  set(pc_name mlxc)
  if(folder)
    cmake_path(GET folder FILENAME pc_name)
  endif()
  set(components native python)
  set(library_dirs ${CMAKE_INSTALL_LIBDIR} treadle/lib)
  set(header_dirs ${CMAKE_INSTALL_INCLUDEDIR} treadle/include)
  foreach(component libdir includedir IN ZIP_LISTS components library_dirs header_dirs)
    if(component STREQUAL python AND NOT TREADLE_BUILD_PYTHON)
      continue()
    endif()
    set(from ${libdir})
    set(to ${includedir})
    cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
    cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
    cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE libdir_to_includedir)
    set(made ${CMAKE_CURRENT_BINARY_DIR}/${level}/${component})
    configure_file(${PROJECT_SOURCE_DIR}/cmake/MLXCConfig.cmake.in ${made}/MLXCConfig.cmake @ONLY)
    configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${made}/${pc_name}.pc @ONLY)
    write_basic_package_version_file(${made}/MLXCConfigVersion.cmake
      VERSION ${version} COMPATIBILITY SameMinorVersion)

    install(TARGETS ${target} LIBRARY DESTINATION ${libdir}${folder} COMPONENT ${component})
    install(DIRECTORY ${headers}/ DESTINATION ${includedir}${folder} COMPONENT ${component})
    install(FILES ${made}/MLXCConfig.cmake ${made}/MLXCConfigVersion.cmake
      DESTINATION ${libdir}/cmake/${pc_name} COMPONENT ${component})
    install(FILES ${made}/${pc_name}.pc DESTINATION ${libdir}/pkgconfig COMPONENT ${component})
  endforeach()
endfunction()
