find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

if(TREADLE_BUILD_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
endif()
if(Python_EXECUTABLE)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import nlohmann_json; print(nlohmann_json.__path__[0])"
    OUTPUT_VARIABLE json_package OUTPUT_STRIP_TRAILING_WHITESPACE
    ERROR_VARIABLE json_complaint)
endif()

# Not cached: pip's isolated builds install the package in a new place each time.
find_path(json_include_dir nlohmann/json.hpp HINTS ${json_package}/include NO_CACHE)
if(NOT json_include_dir)
  message(FATAL_ERROR "nlohmann/json is missing. On Debian and Ubuntu, install nlohmann-json3-dev; "
    "or give Python the package nlohmann-json.\n${json_complaint}")
endif()
