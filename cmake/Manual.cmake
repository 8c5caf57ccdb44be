# Writes a man page for each command into DIRECTORY, from the --help output of PROGRAM.

function(write_page name see_also)
  execute_process(COMMAND ${PROGRAM} ${ARGN} --help OUTPUT_VARIABLE page COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\\" "\\e" page "${page}")
  string(REGEX REPLACE "\n(['.])" "\n\\\\&\\1" page "${page}")
  string(REGEX REPLACE "^Usage: ([^\n]*)\n([^\n]*)\\.\n"
         ".SH NAME\n${name} - \\2\n.SH SYNOPSIS\n\\1\n.SH DESCRIPTION\n" page "${page}")
  string(REGEX REPLACE "\nExample:\n  (.*)" "\n.SH EXAMPLE\n.nf\n\\1.fi\n" page "${page}")
  string(REGEX REPLACE "\n\n([A-Z][A-Za-z ]*):\n" "\n.SS \\1\n" page "${page}")
  # An option or command is indented by 2 or 6 spaces. Its text follows 2 spaces or a newline.
  string(REGEX REPLACE "\n(  |      )([^ \n]+( [^ \n]+)*)" "\n.TP\n\\\\fB\\2\\\\fR\n" page "${page}")
  string(REGEX REPLACE "\\\\fR\n[ \n]+" "\\\\fR\n\\\\&" page "${page}")
  string(REGEX REPLACE "\n +" "\n\\\\&" page "${page}")
  string(REGEX REPLACE "\n+(\\.S[HS] )" "\n\\1" page "${page}")
  string(REGEX REPLACE "\n\n+" "\n.PP\n" page "${page}")
  string(REPLACE "-" "\\-" page "${page}")
  string(TOUPPER ${name} title)
  file(WRITE ${DIRECTORY}/${name}.1
       ".TH ${title} 1 \"\" \"decrest ${VERSION}\"\n.nh\n.ad l\n${page}.SH SEE ALSO\n${see_also}\n")
endfunction()

execute_process(COMMAND ${PROGRAM} --help OUTPUT_VARIABLE overview COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\n  [a-z][a-z-]*  " commands "${overview}")
list(TRANSFORM commands STRIP)
foreach(command ${commands})
  write_page(decrest-${command} "decrest(1)" ${command})
endforeach()
list(TRANSFORM commands REPLACE "(.+)" "decrest-\\1(1)")
list(JOIN commands ",\n" pages)
write_page(decrest "${pages}")
