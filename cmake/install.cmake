# Installs the library and its headers, so that find_package(treadle) gives treadle::treadle.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/treadle)
set(version_file ${PROJECT_BINARY_DIR}/treadleConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMinorVersion)

install(TARGETS treadle EXPORT treadle
  LIBRARY COMPONENT native
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE COMPONENT native)
install(EXPORT treadle NAMESPACE treadle:: FILE treadleConfig.cmake
  DESTINATION ${package_dir} COMPONENT native)
install(FILES ${version_file} DESTINATION ${package_dir} COMPONENT native)

# Installs a pkg-config file that may be moved with the prefix. Further arguments name what it needs.
function(install_pkg_config library description)
  set(pc_name ${library})
  set(version ${PROJECT_VERSION})
  set(folder "")
  list(JOIN ARGN " " requires)
  file(RELATIVE_PATH libdir_to_includedir
    ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${library}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${library}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT native)
endfunction()
install_pkg_config(treadle "Arrays and neural networks in C++20")
