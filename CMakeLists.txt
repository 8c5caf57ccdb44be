cmake_minimum_required(VERSION 3.21)

file(STRINGS include/decrest/base.h version REGEX "define DECREST_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(decrest VERSION ${version} LANGUAGES C)
if(CMAKE_C_COMPILER_ID STREQUAL MSVC)
  message(FATAL_ERROR "decrest uses GNU builtins and attributes, which cl lacks; use clang-cl")
endif()

string(COMPARE EQUAL ${CMAKE_SYSTEM_NAME} Linux is_linux)
option(DECREST_TOOLS "Build the tools library and the command, which need Linux" ${is_linux})
option(DECREST_DEVICE_COMMAND "Without the tools, build the command with run, ab-test and status" OFF)
option(DECREST_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(DECREST_INSTALL "Build the shared libraries, and install" ${UNIX})
set(DECREST_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize")
set(DECREST_CMOCKA_SOURCE "" CACHE PATH "cmocka's source, for a target that has no build of it")
set(DECREST_PYTHON_PACKAGES "" CACHE PATH "The site-packages directory that holds onnxruntime")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_RULE_MESSAGES OFF)
set(CMAKE_TARGET_MESSAGES OFF)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
if(MSVC)
  # clang-cl treats -Wall as -Weverything.
  add_compile_options(/W3)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
  add_compile_options(-Wall)
endif()
add_compile_options(-Wextra -Wpedantic -Wconversion -Wshadow -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers)
if(MINGW)
  add_compile_options(-Wno-float-conversion) # MinGW's isnan() macro triggers it
endif()
# A newer compiler's new warning must not stop a user's build.
if(DEFINED ENV{CI} OR DECREST_SANITIZE)
  add_compile_options(-Werror)
endif()
if(DECREST_SANITIZE)
  add_compile_options(-fsanitize=${DECREST_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${DECREST_SANITIZE})
endif()

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
include(cmake/Report.cmake)

# Sets `variable` to the C files in the directories in ARGN.
function(decrest_glob_sources variable)
  list(TRANSFORM ARGN APPEND "/*.c")
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# The runtime library, which applications link.
decrest_glob_sources(sources src/base src/base/${platform_directory} src/device src/onnx src/ort
                     src/sensors src/planner src/governor src/model src/engine)
add_library(decrest STATIC ${sources})
target_include_directories(decrest PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           PRIVATE src)
target_include_directories(decrest SYSTEM PRIVATE ${ORT_INCLUDE} ${XXHASH_INCLUDE})
target_link_libraries(decrest PUBLIC ${system_link_libraries})
foreach(soc sm8650 sm8750 sc8380xp sc8480xp)
  decrest_embed(decrest dc_device_${soc} ${PROJECT_SOURCE_DIR}/devices/${soc}.device)
endforeach()

# The internal headers, for the tests, the benchmarks and decrest-htp, but not for the command.
add_library(decrest-internals INTERFACE)
target_include_directories(decrest-internals INTERFACE src)
target_include_directories(decrest-internals SYSTEM INTERFACE ${ORT_INCLUDE})
target_link_libraries(decrest-internals INTERFACE decrest)

if(DECREST_TOOLS)
  # The tools library: offline analysis and model rewriting, on the development host.
  decrest_glob_sources(sources src/host src/table src/capture src/timing src/power src/abtest src/htp src/split
                       src/calibrate src/autotune src/api src/sim src/sweep src/results src/report
                       src/loadgen)
  add_library(decrest-tools STATIC ${sources})
  target_include_directories(decrest-tools PRIVATE src)
  target_include_directories(decrest-tools SYSTEM PRIVATE ${ORT_INCLUDE})
  target_link_libraries(decrest-tools PUBLIC decrest PRIVATE $<BUILD_INTERFACE:jansson>
                        $<BUILD_INTERFACE:crc32c>)
  foreach(name voltage-sweep discharge heat cold-battery three-models)
    string(MAKE_C_IDENTIFIER dc_scenario_${name} symbol)
    decrest_embed(decrest-tools ${symbol} ${PROJECT_SOURCE_DIR}/scenarios/${name}.json)
  endforeach()
  decrest_embed_report(decrest-tools ${PROJECT_SOURCE_DIR}/src/report)
  target_link_libraries(decrest-internals INTERFACE decrest-tools)
  target_include_directories(decrest-internals SYSTEM INTERFACE ${crc32c_INCLUDE})

  # The helper process, in which the NPU compiler runs.
  decrest_glob_sources(sources src/htp/helper)
  add_executable(decrest-htp ${sources})
  target_link_libraries(decrest-htp PRIVATE decrest-internals)

  decrest_glob_sources(sources cli cli/posix)
  add_library(decrest-cli OBJECT ${sources})
  target_link_libraries(decrest-cli PUBLIC decrest-tools)
  add_executable(decrest-command)
  set_target_properties(decrest-command PROPERTIES OUTPUT_NAME decrest)
  target_link_libraries(decrest-command PRIVATE decrest-cli)
  add_dependencies(decrest-command decrest-htp)
elseif(DECREST_DEVICE_COMMAND)
  include(cmake/DeviceCommand.cmake)
endif()

add_executable(embed examples/embed.c)
target_link_libraries(embed PRIVATE decrest)

# At run time decrest looks for ONNX Runtime and its plugins in "packages", next to the
# executable.
if(DECREST_PYTHON_PACKAGES)
  file(CREATE_LINK ${DECREST_PYTHON_PACKAGES} ${PROJECT_BINARY_DIR}/packages SYMBOLIC)
endif()

add_subdirectory(java)

if(DECREST_INSTALL)
  include(cmake/Install.cmake)
endif()

if(DECREST_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(DECREST_TESTS AND DECREST_TOOLS)
  add_subdirectory(bench)
endif()
