file(GLOB sources CONFIGURE_DEPENDS stand_in/*.cpp)
add_library(cuda_stand_in MODULE ${sources} api_check.cpp)
target_link_libraries(cuda_stand_in PRIVATE foundation)
target_compile_definitions(cuda_stand_in PRIVATE
  STAND_IN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/stand_in")
target_link_options(cuda_stand_in PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/stand_in/exports.map LINKER:--no-undefined)

# With a toolkit, api_check.cpp reads its headers, and its NVRTC compiles each kernel too.
set(toolkits $ENV{CUDA_HOME} /usr/local/cuda)
find_path(cuda_include_dir cublasLt.h PATHS ${toolkits} PATH_SUFFIXES include)
find_library(nvrtc_library NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12 PATHS ${toolkits}
  PATH_SUFFIXES lib64)
if(cuda_include_dir)
  target_include_directories(cuda_stand_in SYSTEM PRIVATE ${cuda_include_dir})
endif()
if(nvrtc_library)
  target_compile_definitions(cuda_stand_in PRIVATE REAL_NVRTC="${nvrtc_library}")
endif()

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
foreach(name libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13)
  file(CREATE_LINK ../libcuda_stand_in.so ${CMAKE_CURRENT_BINARY_DIR}/lib/${name} SYMBOLIC)
endforeach()
