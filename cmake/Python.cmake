# The Python package: python/decrest, with _c.py generated from the headers, and the shared library.
# For the tests and mypy, it is assembled from symbolic links in the build directory.
if(NOT Python_EXECUTABLE)
  find_program(Python_EXECUTABLE python3 HINTS ${DECREST_PYTHON_PACKAGES}/../../../bin)
endif()
if(NOT SKBUILD AND NOT DECREST_PYTHON_PACKAGES)
  return()
endif()

set(directory ${PROJECT_BINARY_DIR}/python/decrest)
file(GLOB headers CONFIGURE_DEPENDS include/decrest/*.h)
file(GLOB modules CONFIGURE_DEPENDS python/decrest/*.py python/decrest/py.typed)
file(REMOVE_RECURSE ${directory}) # drops links to modules that no longer exist
file(MAKE_DIRECTORY ${directory})
add_custom_command(OUTPUT ${directory}/_c.py DEPENDS python/bind.py ${headers} COMMENT ""
                   COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/python/bind.py
                           ${CMAKE_C_COMPILER} ${PROJECT_SOURCE_DIR}/include ${directory}/_c.py)
add_custom_target(decrest-python ALL DEPENDS ${directory}/_c.py)

# The optional extension module, which makes a call faster.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'))"
                OUTPUT_VARIABLE python_include OUTPUT_STRIP_TRAILING_WHITESPACE)
if(EXISTS ${python_include}/Python.h AND NOT CMAKE_CROSSCOMPILING)
  add_library(decrest-accelerator MODULE python/accelerator.c)
  target_include_directories(decrest-accelerator SYSTEM PRIVATE ${python_include})
  target_link_libraries(decrest-accelerator PRIVATE decrest-tools-shared)
  set_target_properties(decrest-accelerator PROPERTIES PREFIX "" OUTPUT_NAME _accelerator
                        SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${directory} INSTALL_RPATH $ORIGIN)
  if(SKBUILD)
    install(TARGETS decrest-accelerator DESTINATION decrest)
  endif()
elseif(NOT CMAKE_CROSSCOMPILING)
  message(WARNING "${python_include}/Python.h is missing, so calls from Python will be slower; "
                  "install Python's development package")
endif()

if(SKBUILD)
  install(FILES ${modules} ${directory}/_c.py DESTINATION decrest)
  install(DIRECTORY include DESTINATION decrest)
  install(FILES python/decrest_command.py DESTINATION .)
else()
  foreach(path ${modules} ${PROJECT_BINARY_DIR}/libdecrest-tools.so ${PROJECT_SOURCE_DIR}/include)
    get_filename_component(name ${path} NAME)
    file(CREATE_LINK ${path} ${directory}/${name} SYMBOLIC)
  endforeach()
endif()
