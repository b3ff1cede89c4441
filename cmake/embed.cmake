# Lets `target` say `#include "NAME.inc"` for the text of each file, as a string literal.
function(graft_embed target)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  foreach(file IN LISTS ARGN)
    get_filename_component(name ${file} NAME)
    add_custom_command(
      OUTPUT ${folder}/${name}.inc
      COMMAND ${CMAKE_COMMAND} -DFROM=${file} -DTO=${folder}/${name}.inc
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${file})
    target_sources(${target} PRIVATE ${folder}/${name}.inc)
  endforeach()
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${FROM} text)
  file(WRITE ${TO} "R\"embedded(${text})embedded\"\n")
endif()
