cmake_minimum_required(VERSION 3.16)
project(graft_mychip LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

aux_source_directory(. sources)
add_library(graft_mychip MODULE ${sources})
set_target_properties(graft_mychip PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_compile_options(graft_mychip PRIVATE -Wall -Wextra -Wno-unused-parameter)
# VENDOR: your runtime library. A plugin links to nothing of graft's.
target_link_libraries(graft_mychip PRIVATE ${CMAKE_DL_LIBS} m)
install(TARGETS graft_mychip DESTINATION graft_mychip)
