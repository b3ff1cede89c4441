cmake_minimum_required(VERSION 3.22)
project(graft VERSION 0.1.0 LANGUAGES C CXX)

option(GRAFT_TESTS "Build the C++ tests" OFF)
option(GRAFT_PYTHON "Build the Python extension module" OFF)
option(GRAFT_WERROR "Treat warnings as errors" OFF)
set(GRAFT_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread, as in -fsanitize")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=" $<$<BOOL:${GRAFT_WERROR}>:-Werror>)
if(GRAFT_SANITIZE)
  add_compile_options(-fsanitize=${GRAFT_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${GRAFT_SANITIZE})
  # In instrumented code GCC gives this warning falsely. The ordinary build keeps it.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()

# The build tree has the shape of an installation, so plugins are found the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(GRAFT_PLUGIN_DIR lib/graft)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

include(cmake/libraries.cmake)
include(cmake/embed.cmake)

add_subdirectory(src)
add_subdirectory(src/cli)

# Each folder devices/NAME makes the target graft_NAME, unless something it needs is missing.
file(GLOB devices CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/devices devices/*/CMakeLists.txt)
list(TRANSFORM devices REPLACE "/.*" "")
foreach(device IN LISTS devices)
  add_subdirectory(devices/${device})
  if(TARGET graft_${device})
    list(APPEND GRAFT_PLUGINS graft_${device})
  endif()
endforeach()

# Everything but the tests.
add_custom_target(product DEPENDS graft graft_command ${GRAFT_PLUGINS})

if(GRAFT_PYTHON)
  add_subdirectory(python)
  add_dependencies(product graft_python)
endif()

if(GRAFT_TESTS)
  enable_testing()
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/cpp)
  add_subdirectory(examples/cpp)
  add_executable(bench_selection bench/selection.cpp)
  target_link_libraries(bench_selection PRIVATE graft_engine)
endif()

include(cmake/install.cmake)
