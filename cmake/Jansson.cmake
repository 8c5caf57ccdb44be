# Builds Jansson from source, for a target that has no package of it. If DECREST_JANSSON_SOURCE
# lacks the source, this downloads DECREST_JANSSON_URL into the build directory.
set(DECREST_JANSSON_SOURCE ${PROJECT_SOURCE_DIR}/.deps/jansson CACHE PATH "Jansson's source")
set(DECREST_JANSSON_URL https://deb.debian.org/debian/pool/main/j/jansson/jansson_2.14.orig.tar.gz
    CACHE STRING "The archive of Jansson 2.14")

set(jansson_directory ${PROJECT_BINARY_DIR}/jansson)
set(jansson_source ${DECREST_JANSSON_SOURCE}/src)
if(NOT EXISTS ${jansson_source}/jansson.h)
  set(jansson_source ${jansson_directory}/jansson-2.14/src)
endif()
if(NOT EXISTS ${jansson_source}/jansson.h)
  file(DOWNLOAD ${DECREST_JANSSON_URL} ${jansson_directory}/source.tar.gz TLS_VERIFY ON
       EXPECTED_HASH SHA256=c739578bf6b764aa0752db9a2fdadcfe921c78f1228c7ec0bb47fa804c55d17b)
  file(ARCHIVE_EXTRACT INPUT ${jansson_directory}/source.tar.gz DESTINATION ${jansson_directory})
endif()

# The command never leaves the "C" locale. Every supported compiler has the other features.
set(json_inline inline)
set(json_have_long_long 1)
set(json_have_localeconv 0)
set(json_have_atomic_builtins 1)
set(json_have_sync_builtins 1)
configure_file(${jansson_source}/jansson_config.h.in ${jansson_directory}/jansson_config.h @ONLY)
file(CONFIGURE OUTPUT ${jansson_directory}/jansson_private_config.h CONTENT "#define HAVE_STDINT_H 1\n")

file(GLOB jansson_files ${jansson_source}/*.c)
add_library(jansson STATIC ${jansson_files})
target_include_directories(jansson SYSTEM PUBLIC ${jansson_source} ${jansson_directory})
target_compile_definitions(jansson PRIVATE HAVE_CONFIG_H)
target_compile_options(jansson PRIVATE -w)
