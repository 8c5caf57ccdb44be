# A project that uses an installed decrest, through its shared and its static libraries.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

find_package(decrest 0.1 REQUIRED)

foreach(suffix "" -static)
  add_executable(embed${suffix} ../../examples/embed.c)
  target_link_libraries(embed${suffix} PRIVATE decrest::decrest${suffix})
  add_executable(scan${suffix} scan.c)
  target_link_libraries(scan${suffix} PRIVATE decrest::decrest-tools${suffix})
endforeach()

# The static libdecrest-tools looks for the helper in the program's directory.
add_custom_command(TARGET scan-static POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:decrest::helper>
                           $<TARGET_FILE_DIR:scan-static>/decrest-htp)
