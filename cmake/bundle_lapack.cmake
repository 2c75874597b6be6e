# Installs the OpenBLAS of the scipy-openblas32 package, with its licence, beside the library, where
# src/kernels/lapack.cpp looks first. Without the package, the system's LAPACK serves.

execute_process(
  COMMAND ${Python_EXECUTABLE} -c [[
from importlib.metadata import files
print(";".join(str(file.locate()) for file in files("scipy-openblas32")))]]
  OUTPUT_VARIABLE openblas_files OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(openblas_libraries ${openblas_files})
list(FILTER openblas_libraries INCLUDE REGEX "/lib/[^/]+\\.so[.0-9]*$")
set(openblas_licence ${openblas_files})
list(FILTER openblas_licence INCLUDE REGEX "/LICENSE\\.txt$")

if(NOT openblas_libraries OR NOT openblas_licence)
  message(WARNING "scipy-openblas32 is not installed, so linalg will need the system's LAPACK.")
  return()
endif()

install(PROGRAMS ${openblas_libraries} DESTINATION treadle/lib COMPONENT python)
install(FILES ${openblas_licence} DESTINATION treadle/lib RENAME LICENSE.openblas.txt
  COMPONENT python)

# For programs that use the library where it is built.
foreach(library IN LISTS openblas_libraries)
  cmake_path(GET library FILENAME name)
  file(CREATE_LINK ${library} ${PROJECT_BINARY_DIR}/src/${name} SYMBOLIC)
endforeach()
