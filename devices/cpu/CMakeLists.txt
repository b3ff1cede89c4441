add_library(graft_cpu MODULE cpu.cpp compiler.cpp machine.cpp pool.cpp)
target_include_directories(graft_cpu PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(graft_cpu PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(graft_cpu PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${GRAFT_PLUGIN_DIR})
