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
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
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
