# The tests' stand-in for the CUDA driver shares these.
file(GLOB foundation_sources CONFIGURE_DEPENDS base/*.cpp runtime/*.cpp jit/*.cpp jit/lanes/*.cpp)
add_library(foundation OBJECT ${foundation_sources})
target_include_directories(foundation PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(foundation PUBLIC treadle_options Threads::Threads ${CMAKE_DL_LIBS})
target_precompile_headers(foundation PRIVATE ${common_headers})

file(GLOB sources CONFIGURE_DEPENDS
  kernels/*.cpp graph/*.cpp ops/*.cpp ops/*/*.cpp plan/*.cpp plan/rewrites/*.cpp backends/*/*.cpp
  transforms/*.cpp nn/*.cpp nn/layers/*.cpp optim/*.cpp io/*.cpp distributed/*.cpp)
if(NOT TREADLE_BUILD_CUDA)
  list(FILTER sources EXCLUDE REGEX "/backends/cuda/[^/]+$")
endif()
add_library(treadle SHARED ${sources} $<TARGET_OBJECTS:foundation>)
add_library(treadle::treadle ALIAS treadle)
target_compile_features(treadle PUBLIC cxx_std_20)
target_include_directories(treadle PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(treadle SYSTEM PRIVATE ${json_include_dir})
target_link_libraries(treadle PRIVATE treadle_options Threads::Threads ${CMAKE_DL_LIBS} ZLIB::ZLIB)
target_precompile_headers(treadle PRIVATE ${common_headers} base/error.h graph/primitive.h)
target_link_options(treadle PRIVATE LINKER:-Bsymbolic-functions)
set_source_files_properties(base/version.cpp PROPERTIES
  COMPILE_DEFINITIONS TREADLE_VERSION="${PROJECT_VERSION}")

include(${PROJECT_SOURCE_DIR}/cmake/embed_sources.cmake)
embed_preludes(${CMAKE_CURRENT_BINARY_DIR}/generated/preludes.inc)
embed_cuda_kernels(${CMAKE_CURRENT_BINARY_DIR}/generated/cuda_kernels.inc)
set_source_files_properties(jit/translation.cpp backends/cuda/compiler.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(TREADLE_NATIVE AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -march=native -dM -E -x c++ /dev/null
    OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
  if(macros MATCHES "__AVX512VL__")
    set(only_sets avx512 avx512_vnni avx512_bf16)
  elseif(macros MATCHES "__AVXVNNI__")
    set(only_sets avx2 avx_vnni)
  elseif(macros MATCHES "__AVX2__")
    set(only_sets avx2)
  else()
    set(only_sets baseline)
  endif()
endif()
list(JOIN only_sets " " only_names)
set_source_files_properties(kernels/dispatch.cpp PROPERTIES
  COMPILE_DEFINITIONS TREADLE_ONLY_SETS="${only_names}")

# Compiles SOURCES of kernels/isa into the namespace treadle::kernels::<name>.
function(add_instruction_set name)
  if(only_sets AND NOT name IN_LIST only_sets)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FLAGS;SOURCES")
  add_library(kernels_${name} OBJECT ${arg_SOURCES})
  target_include_directories(kernels_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include .)
  target_compile_definitions(kernels_${name} PRIVATE TREADLE_ISA=${name})
  target_compile_options(kernels_${name} PRIVATE
    -O3 -fwrapv -fno-exceptions -fno-trapping-math -Wno-psabi ${arg_FLAGS})
  set_target_properties(kernels_${name} PROPERTIES HOLDS_KERNELS ON)
  target_link_libraries(kernels_${name} PRIVATE treadle_options)
  target_link_libraries(treadle PRIVATE kernels_${name})
  set_property(GLOBAL APPEND PROPERTY TREADLE_INSTRUCTION_SETS ${name})
endfunction()

file(GLOB all_kernels CONFIGURE_DEPENDS kernels/isa/*.cpp)
list(FILTER all_kernels EXCLUDE REGEX "bfloat16_matmul.cpp$")
set(integer_kernels kernels/isa/integer_gemv.cpp kernels/isa/integer_gemm.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
  add_instruction_set(baseline SOURCES ${all_kernels})
  add_instruction_set(avx2 SOURCES ${all_kernels} FLAGS ${avx2})
  add_instruction_set(avx_vnni SOURCES ${integer_kernels} FLAGS ${avx2} -mavxvnni)
  add_instruction_set(avx512 SOURCES ${all_kernels} FLAGS ${avx512})
  add_instruction_set(avx512_vnni SOURCES ${integer_kernels} FLAGS ${avx512} -mavx512vnni)
  add_instruction_set(avx512_bf16 SOURCES kernels/isa/bfloat16_matmul.cpp
    FLAGS ${avx512} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC 12 takes arrays that a loop of varying length has filled for uninitialised.
  add_instruction_set(neon SOURCES ${all_kernels}
    FLAGS $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_instruction_set(neon_dot SOURCES ${integer_kernels} FLAGS -march=armv8.2-a+dotprod)
  add_instruction_set(neon_i8mm SOURCES ${integer_kernels} FLAGS -march=armv8.2-a+dotprod+i8mm)
else()
  message(FATAL_ERROR "Treadle runs on x86-64 and arm64, not on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()
