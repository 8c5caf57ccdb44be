# Shared by bench_governor and test_sim.
add_library(random-scenario STATIC random_scenario.c)
target_include_directories(random-scenario INTERFACE .)
target_link_libraries(random-scenario PRIVATE decrest-internals)

# Shared by the runtime's benchmarks.
set(support_sources baseline.c caller_pool.c closed_loop.c json_program.c output_check.c)
add_library(bench-support STATIC ${support_sources})
target_link_libraries(bench-support PUBLIC decrest-internals jansson)

# Each other NAME.c is the program bench_NAME.
file(GLOB benchmarks RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM benchmarks random_scenario.c ${support_sources})

foreach(source ${benchmarks})
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE bench-support)
endforeach()
target_link_libraries(bench_governor PRIVATE random-scenario)
