set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${GRAFT_PLUGIN_DIR})
include_directories(${PROJECT_SOURCE_DIR}/include)

add_library(graft_cpu MODULE cpu.cpp compiler.cpp generated.cpp library.cpp machine.cpp pool.cpp
                             shared.cpp)
target_link_libraries(graft_cpu PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# Debian's CMake package for oneDNN also demands OpenCL's headers.
find_library(DNNL_LIBRARY dnnl)
find_path(DNNL_INCLUDE_DIR dnnl.hpp)
find_package(OpenMP COMPONENTS CXX)
if(DNNL_LIBRARY AND DNNL_INCLUDE_DIR AND OpenMP_CXX_FOUND)
  add_library(cpu_onednn MODULE onednn/onednn.cpp onednn/plan.cpp)
  set_target_properties(cpu_onednn PROPERTIES PREFIX "")
  target_include_directories(cpu_onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(cpu_onednn PRIVATE ${DNNL_LIBRARY} OpenMP::OpenMP_CXX)
  add_dependencies(graft_cpu cpu_onednn)
  install(TARGETS cpu_onednn DESTINATION ${GRAFT_PLUGIN_DIR})
endif()
