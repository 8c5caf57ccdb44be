# Builds cmocka from DECREST_CMOCKA_SOURCE. All supported platforms have the HAVE_ headers below.
add_library(cmocka STATIC ${DECREST_CMOCKA_SOURCE}/src/cmocka.c)
target_include_directories(cmocka SYSTEM PUBLIC ${DECREST_CMOCKA_SOURCE}/include)
target_compile_definitions(cmocka PRIVATE HAVE_INTTYPES_H HAVE_MALLOC_H HAVE_SIGNAL_H
                           HAVE_STRINGS_H)
target_compile_options(cmocka PRIVATE -w)
