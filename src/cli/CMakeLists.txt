# The `graft` command.
find_package(CLI11 REQUIRED)
# Debian's CMake package for libzip also demands its command-line tools.
find_library(ZIP_LIBRARY zip REQUIRED)

file(GLOB command_sources CONFIGURE_DEPENDS *.cpp)
add_executable(graft_command ${command_sources})
set_target_properties(graft_command PROPERTIES OUTPUT_NAME graft)
target_link_libraries(graft_command PRIVATE graft_engine CLI11::CLI11 ${ZIP_LIBRARY})
