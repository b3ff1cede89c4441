# The engine is compiled once. The shared library exports its public part; the command and the
# tests link all of it.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER engine_sources EXCLUDE REGEX "/src/cli/[^/]*$")
file(GLOB_RECURSE templates CONFIGURE_DEPENDS codegen/*.c inspect/*.c inspect/*.html)

add_library(graft_engine OBJECT ${engine_sources})
graft_embed(graft_engine ${templates})
target_include_directories(graft_engine PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_include_directories(graft_engine SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(graft_engine PRIVATE GRAFT_VERSION="${PROJECT_VERSION}"
                                                GRAFT_PLUGIN_DIR="${GRAFT_PLUGIN_DIR}")
target_link_libraries(graft_engine PUBLIC fmt::fmt nlohmann_json::nlohmann_json ${XXHASH_LIBRARY}
                                          Threads::Threads ${CMAKE_DL_LIBS})
# Without it, a job has one rank. Debian's CMake package for it also demands MPI and libuv.
find_library(GLOO_LIBRARY gloo)
find_path(GLOO_INCLUDE_DIR gloo/allreduce.h)
if(GLOO_LIBRARY AND GLOO_INCLUDE_DIR)
  target_include_directories(graft_engine SYSTEM PRIVATE ${GLOO_INCLUDE_DIR})
  target_link_libraries(graft_engine PUBLIC ${GLOO_LIBRARY})
  set_source_files_properties(cluster/transport.cpp PROPERTIES COMPILE_DEFINITIONS GRAFT_HAS_GLOO)
endif()
# Its loops sum every gradient.
set_source_files_properties(cluster/exchange.cpp PROPERTIES COMPILE_OPTIONS -O3
                            SKIP_PRECOMPILE_HEADERS ON)
if(GRAFT_SANITIZE)
  # Unoptimised, a file's time goes into parsing these. Other builds leave that to ccache.
  target_precompile_headers(graft_engine PRIVATE <algorithm> <cmath> <functional> <map> <set>
                            ir/graph.h base/error.h)
  # Most of the tests' and the fuzzers' time is spent here.
  file(GLOB busy_sources base/*.cpp ir/*.cpp ops/*.cpp)
  set_source_files_properties(${busy_sources} PROPERTIES COMPILE_OPTIONS -O1
                              SKIP_PRECOMPILE_HEADERS ON)
endif()

add_library(graft SHARED)
add_library(graft::graft ALIAS graft)
target_link_libraries(graft PRIVATE graft_engine)
target_include_directories(graft PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:include>)
target_compile_features(graft PUBLIC cxx_std_20)
