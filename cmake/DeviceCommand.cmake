# The device build of the command: one executable with run, ab-test and status, for a target on
# which the tools do not build.
include(cmake/Jansson.cmake)

set(files api/system_status capture/outline host/sleep power/statistics)
foreach(name ab_test json loadgen output_path system_status text)
  list(APPEND files results/${name})
endforeach()
foreach(name ab_test html loadgen page)
  list(APPEND files report/${name})
endforeach()
list(TRANSFORM files REPLACE "(.+)" "src/\\1.c")
decrest_glob_sources(sources src/abtest src/loadgen)
add_library(decrest-device-tools STATIC ${sources} ${files})
target_link_libraries(decrest-device-tools PUBLIC decrest PRIVATE decrest-internals jansson)
decrest_embed_report(decrest-device-tools ${PROJECT_SOURCE_DIR}/src/report)

set(files ab_test advice_text device_options help main model_options observer parser run run_text
          status table text units ${platform_directory}/platform)
list(TRANSFORM files REPLACE "(.+)" "cli/\\1.c")
add_executable(decrest-command ${files})
set_target_properties(decrest-command PROPERTIES OUTPUT_NAME decrest)
target_compile_definitions(decrest-command PRIVATE CLI_DEVICE_BUILD)
target_link_libraries(decrest-command PRIVATE decrest-device-tools)
if(ANDROID)
  target_link_options(decrest-command PRIVATE -Wl,-z,max-page-size=16384)
endif()
