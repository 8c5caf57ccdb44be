# Each test_*.c is a program. The other C files are linked into every one of them.
file(GLOB tests CONFIGURE_DEPENDS test_*.c ${platform_directory}/test_*.c)
file(GLOB support CONFIGURE_DEPENDS *.c ${platform_directory}/*.c)
list(FILTER support EXCLUDE REGEX "/test_[^/]*$")

add_library(test-support OBJECT ${support})
target_include_directories(test-support PUBLIC . ../faults)
decrest_wrap_symbols(test-support INTERFACE dc_engine_attach_runtime dc_runner_open
                     dc_runner_launch dc_runner_run)
target_link_libraries(test-support PUBLIC decrest-internals cmocka)

if(NOT DECREST_TOOLS)
  # These tests need only the runtime library.
  set(runtime_tests admission base binding output_error snapshot device edits files governor governor_barriers
                    governor_limits governor_pacing governor_margins memory model planner runtime
                    runtime_faults runtime_feedback runtime_governor runtime_memory samples sensors sensors_android
                    stages system thermal_model weights windows windows_laptop wire)
  list(APPEND runtime_tests engine_callbacks engine_enforcement engine_fork engine_inputs
       engine_models engine_replicas engine_stress)
  list(JOIN runtime_tests "|" names)
  list(FILTER tests INCLUDE REGEX "/test_(${names})\\.c$")
endif()

foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test-support)
  if(name MATCHES "faults|memory")
    target_link_libraries(${name} PRIVATE faults)
  endif()
  add_test(NAME ${name} COMMAND ${name})
endforeach()
decrest_wrap_symbols(test_engine_enforcement PRIVATE dc_governor_decide)

if(DECREST_TOOLS)
  target_link_libraries(test_sim PRIVATE random-scenario)
  target_link_libraries(test_results PRIVATE faults jansson)
  decrest_wrap_symbols(test_selection PRIVATE dc_split_builds_compile)
endif()
