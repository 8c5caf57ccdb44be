# Makes the linker redirect each symbol in ARGN to __wrap_SYMBOL.
function(decrest_wrap_symbols target scope)
  list(TRANSFORM ARGN PREPEND LINKER:--wrap=)
  target_link_options(${target} ${scope} ${ARGN})
endfunction()

add_library(faults OBJECT faults.c)
target_include_directories(faults PUBLIC .)
decrest_wrap_symbols(faults INTERFACE malloc calloc realloc dc_system_create dc_system_write
                     dc_system_copy dc_system_flush dc_system_rename dc_system_create_directory
                     dc_system_create_unique_directory)

if(DECREST_TOOLS)
  add_executable(decrest-faulty command.c)
  target_link_libraries(decrest-faulty PRIVATE decrest-cli faults)
  add_dependencies(decrest-faulty decrest-htp)
endif()
