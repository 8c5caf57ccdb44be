add_subdirectory(faults)
add_subdirectory(unit)

if(DECREST_DEVICE_COMMAND AND NOT DECREST_TOOLS)
  add_subdirectory(device)
endif()

if(DECREST_TOOLS)
  add_subdirectory(fuzz)
  add_subdirectory(hardware)

  add_library(custom-op MODULE custom_op/custom_op.c)
  target_include_directories(custom-op SYSTEM PRIVATE ${ORT_INCLUDE})
  set_target_properties(custom-op PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

  # Each programs/NAME.c is a program that a Python test drives.
  file(GLOB programs CONFIGURE_DEPENDS programs/*.c)
  foreach(source ${programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE decrest-internals)
  endforeach()
endif()
