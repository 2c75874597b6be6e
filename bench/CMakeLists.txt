add_executable(machine_limits EXCLUDE_FROM_ALL machine_limits.cpp)
target_link_libraries(machine_limits PRIVATE Threads::Threads)
target_compile_options(machine_limits PRIVATE -Wall -Wextra -march=native -ffp-contract=fast)
