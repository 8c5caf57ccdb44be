# Finds the dependencies. A wheel build first downloads them, as `make` does.
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/set_up.py
                          ${PROJECT_BINARY_DIR}/native COMMAND_ERROR_IS_FATAL ANY)
  list(PREPEND CMAKE_PREFIX_PATH ${PROJECT_BINARY_DIR}/native)
endif()

# From CMAKE_PREFIX_PATH, where `make` puts them, or from the system. These two are header-only,
# so the host's copies also work for cross-compilation.
find_path(ORT_INCLUDE onnxruntime_c_api.h REQUIRED NO_CMAKE_FIND_ROOT_PATH
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)

function(decrest_import_library name header)
  find_path(${name}_INCLUDE ${header} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(${name} UNKNOWN IMPORTED)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE})
endfunction()

if(WIN32)
  set(platform_directory windows)
  set(system_link_libraries powrprof cfgmgr32 pdh)
else()
  find_package(Threads REQUIRED)
  set(platform_directory posix)
  set(system_link_libraries m Threads::Threads ${CMAKE_DL_LIBS})
endif()

if(DECREST_TOOLS)
  decrest_import_library(jansson jansson.h)
  decrest_import_library(crc32c crc32c/crc32c.h)
endif()
if(DECREST_TESTS AND DECREST_CMOCKA_SOURCE)
  include(cmake/Cmocka.cmake)
elseif(DECREST_TESTS)
  decrest_import_library(cmocka cmocka.h)
endif()
