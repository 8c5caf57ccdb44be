# Compiles the text file `path` into `target`, as the NUL-terminated `const char symbol[]`.
function(decrest_embed target symbol path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  set(source ${PROJECT_BINARY_DIR}/embedded/${symbol}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT "const char ${symbol}[] = {${bytes}0};\n")
  target_sources(${target} PRIVATE ${source})
endfunction()
