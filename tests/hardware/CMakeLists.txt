# The libraries are in their own directories, which Python tests put on the library search path.
add_library(interposer SHARED interposer.c)
target_include_directories(interposer SYSTEM PRIVATE ${ORT_INCLUDE})
target_link_libraries(interposer PRIVATE ${system_link_libraries})
set_target_properties(interposer PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                      ${PROJECT_BINARY_DIR}/interposer)

add_library(cdsprpc SHARED fake_cdsprpc.c)
set_target_properties(cdsprpc PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                      ${PROJECT_BINARY_DIR}/fake-cdsprpc)

add_library(hardware-fixture OBJECT hardware_fixture.c)
target_link_libraries(hardware-fixture PUBLIC test-support interposer)
target_compile_definitions(hardware-fixture PUBLIC INTERPOSER_PATH="$<TARGET_FILE:interposer>"
                           FAKE_CDSPRPC_PATH="$<TARGET_FILE:cdsprpc>")

foreach(name test_locate test_npu_unit test_unit_options test_webgpu)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE hardware-fixture test-support)
  add_dependencies(${name} cdsprpc)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
decrest_wrap_symbols(test_locate PRIVATE dc_system_get_module_path dc_system_is_x64_on_arm64)
