# Fails if one of OBJECTS, compiled for the instruction set ISA, offers the linker anything but its
# tables. The linker keeps one copy of a weak symbol, and might keep the one with wide instructions.

execute_process(COMMAND ${NM} --defined-only --extern-only --demangle --print-file-name ${OBJECTS}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" symbols "${listing}")

set(table " [BDR] treadle::kernels::${ISA}::[a-z0-9_]+$")
set(tables ${symbols})
list(FILTER tables INCLUDE REGEX "${table}")
list(FILTER symbols EXCLUDE REGEX "${table}")
list(FILTER symbols EXCLUDE REGEX " __odr_asan") # The address sanitizer adds one to each table.

if(symbols)
  list(JOIN symbols "\n  " leaked)
  message(FATAL_ERROR "The ${ISA} kernels define symbols other than their tables:\n  ${leaked}")
elseif(NOT tables)
  message(FATAL_ERROR "The ${ISA} kernels define no table in treadle::kernels::${ISA}.")
endif()
