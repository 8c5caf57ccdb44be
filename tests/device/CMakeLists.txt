# Runs the device build of the command, under the target's emulator if it has one.
add_test(NAME device_command
         COMMAND ${CMAKE_COMMAND} "-DEMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR}"
                 -DPROGRAM=$<TARGET_FILE:decrest-command> -DDIRECTORY=${CMAKE_CURRENT_BINARY_DIR}/files
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/test_command.cmake)
