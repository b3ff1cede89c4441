# The `graft` command.
file(GLOB command_sources CONFIGURE_DEPENDS *.cpp)
add_executable(graft_command ${command_sources})
set_target_properties(graft_command PROPERTIES OUTPUT_NAME graft)
target_link_libraries(graft_command PRIVATE graft_engine CLI11::CLI11 ${ZIP_LIBRARY})
# A wheel is built with a Python that is gone afterwards.
if(NOT SKBUILD)
  set(build_python ${Python_EXECUTABLE})
endif()
set_source_files_properties(generate.cpp PROPERTIES COMPILE_DEFINITIONS
                            GRAFT_BUILD_PYTHON="${build_python}")

file(GLOB scaffold CONFIGURE_DEPENDS scaffold/*)
graft_embed(graft_command ${scaffold} ${PROJECT_SOURCE_DIR}/include/graft/plugin.h)

# Users build these. The target only tells clang-tidy how.
file(GLOB scaffold_sources CONFIGURE_DEPENDS scaffold/*.c
     ${PROJECT_SOURCE_DIR}/examples/library_device/*.c)
add_library(graft_scaffold OBJECT EXCLUDE_FROM_ALL ${scaffold_sources})
target_include_directories(graft_scaffold PRIVATE scaffold ${PROJECT_SOURCE_DIR}/include/graft)
target_compile_options(graft_scaffold PRIVATE -Wno-unused-parameter)
