add_executable(machine_limits EXCLUDE_FROM_ALL machine_limits.cpp)
target_link_libraries(machine_limits PRIVATE Threads::Threads)
target_compile_options(machine_limits PRIVATE -Wall -Wextra -march=native -ffp-contract=fast)

if(TREADLE_BUILD_MLX_C)
  add_executable(c_calls EXCLUDE_FROM_ALL c_calls.cpp)
  target_link_libraries(c_calls PRIVATE mlxc treadle_options)
endif()

if(TREADLE_BUILD_TORCH_C)
  add_executable(torch_calls EXCLUDE_FROM_ALL torch_calls.cpp)
  target_link_libraries(torch_calls PRIVATE treadle_torch treadle_options)
endif()
