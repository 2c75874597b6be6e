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
