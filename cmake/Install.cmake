# The shared libraries, and the install rules for a prefix and a wheel. See docs/install.md.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Adds `name`-shared from the objects of the static libraries in ARGN, without recompiling them.
function(decrest_add_shared_library name)
  list(TRANSFORM ARGN REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
  add_library(${name}-shared SHARED ${objects})
  add_dependencies(${name}-shared ${ARGN})
  target_include_directories(${name}-shared INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${name}-shared PRIVATE ${system_link_libraries})
  set_target_properties(${name}-shared PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${name})
  # ONNX Runtime's environment can outlive every runtime, and holds a callback into this library.
  target_link_options(${name}-shared PRIVATE "$<$<PLATFORM_ID:Linux,Android>:-Wl,-z,nodelete>")
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${name}-static)
  # A wheel cannot contain symbolic links. Until 1.0, each minor version may change the ABI.
  if(NOT SKBUILD)
    set_target_properties(${name}-shared PROPERTIES
                          SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()
endfunction()

# Installs a relative symbolic link. `link` and `target` are relative to the install prefix.
function(decrest_install_link link target)
  get_filename_component(directory ${link} DIRECTORY)
  file(RELATIVE_PATH target /${directory} /${target})
  set(root "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}")
  install(CODE "file(MAKE_DIRECTORY \"${root}/${directory}\")
                file(CREATE_LINK ${target} \"${root}/${link}\" SYMBOLIC)
                list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${CMAKE_INSTALL_PREFIX}/${link}\")")
endfunction()

# Installs the dependency `name` beside the command as `soname`, unless it is a system library, and
# links the installed static tools library to it. Sets pkg_config_<name> to its linker flags.
function(decrest_bundle_library name soname)
  set(library ${${name}_LIBRARY})
  set(flags ${library})
  get_filename_component(directory ${library} DIRECTORY)
  if(library MATCHES "\\.so$" AND NOT directory IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
    file(REAL_PATH ${library} real_path)
    install(FILES ${real_path} DESTINATION ${private_directory} RENAME ${soname})
    set(library $<INSTALL_PREFIX>/${private_directory}/${soname})
    set(flags "\${libdir}/decrest/${soname} -Wl,-rpath,\${libdir}/decrest")
  endif()
  target_link_libraries(decrest-tools INTERFACE $<INSTALL_INTERFACE:${library}>)
  set(pkg_config_${name} ${flags} PARENT_SCOPE)
endfunction()

function(decrest_install_pkg_config name description private_libraries)
  file(RELATIVE_PATH to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
  string(REGEX REPLACE "/$" "" to_prefix ${to_prefix})
  configure_file(cmake/decrest.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# The command and the tools library look for decrest-htp in the directory of their resolved path, so
# all three are installed in one directory, with symbolic links from bin and lib.
if(SKBUILD)
  set(private_directory decrest)
  set(license_directory ${private_directory}/licenses)
else()
  set(private_directory ${CMAKE_INSTALL_LIBDIR}/decrest)
  set(license_directory ${CMAKE_INSTALL_DOCDIR}/licenses)
endif()

decrest_add_shared_library(decrest decrest)
if(TARGET decrest-tools)
  # It calls the core's hidden functions, so it contains the core.
  decrest_add_shared_library(decrest-tools decrest-tools decrest)
  target_link_libraries(decrest-tools-shared PRIVATE jansson crc32c)
  set_target_properties(decrest-command decrest-htp PROPERTIES INSTALL_RPATH $ORIGIN)
  set_target_properties(decrest-tools-shared PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/decrest")
  install(TARGETS decrest-command decrest-htp decrest-tools-shared EXPORT decrest
          RUNTIME DESTINATION ${private_directory}
          LIBRARY DESTINATION ${private_directory} NAMELINK_SKIP
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  set_target_properties(decrest-command PROPERTIES EXPORT_NAME command)
  set_target_properties(decrest-htp PROPERTIES EXPORT_NAME helper)

  decrest_bundle_library(jansson libjansson.so.4)
  decrest_bundle_library(crc32c libcrc32c.so.1)
  set(tools_libraries "${pkg_config_jansson} ${pkg_config_crc32c}")
  include(cmake/Python.cmake)
endif()

# tools/set_up.py copies the dependencies' licences into notices/, next to include/.
install(DIRECTORY ${XXHASH_INCLUDE}/../notices/ DESTINATION ${license_directory} OPTIONAL
        PATTERN cmocka* EXCLUDE)
if(SKBUILD)
  install(DIRECTORY devices scenarios DESTINATION ${private_directory})
  return()
endif()

install(TARGETS decrest decrest-shared EXPORT decrest
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/decrest TYPE INCLUDE)
install(DIRECTORY devices scenarios DESTINATION ${CMAKE_INSTALL_DATADIR}/decrest)
install(FILES LICENSE TYPE DOC)
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE dl_flags)
set(system_libraries "-lm -pthread ${dl_flags}")
decrest_install_pkg_config(decrest "Runs ONNX models within a battery's limits" ${system_libraries})

if(TARGET decrest-tools)
  install(TARGETS decrest-tools EXPORT decrest)
  set(library $<TARGET_FILE_NAME:decrest-tools-shared>)
  decrest_install_link(${CMAKE_INSTALL_BINDIR}/decrest ${private_directory}/decrest)
  decrest_install_link(${CMAKE_INSTALL_LIBDIR}/${library} ${private_directory}/${library})
  decrest_install_link(${CMAKE_INSTALL_LIBDIR}/libdecrest-tools.so ${private_directory}/${library})
  decrest_install_pkg_config(decrest-tools "Finds and splits the current bursts in ONNX models"
                             "-ldecrest ${tools_libraries} ${system_libraries}")
  if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(OUTPUT man/decrest.1 DEPENDS decrest-command cmake/Manual.cmake COMMENT ""
                       COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:decrest-command>
                               -DVERSION=${PROJECT_VERSION} -DDIRECTORY=man
                               -P ${PROJECT_SOURCE_DIR}/cmake/Manual.cmake)
    add_custom_target(decrest-manual ALL DEPENDS man/decrest.1)
    install(DIRECTORY ${PROJECT_BINARY_DIR}/man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  endif()
endif()

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/decrest)
write_basic_package_version_file(decrest-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT decrest NAMESPACE decrest:: FILE decrest-targets.cmake
        DESTINATION ${package_directory})
install(FILES cmake/decrest-config.cmake ${PROJECT_BINARY_DIR}/decrest-config-version.cmake
        DESTINATION ${package_directory})
