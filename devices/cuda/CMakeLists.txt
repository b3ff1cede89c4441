# NVIDIA's libraries are found at run time, so it builds without them.
add_library(graft_cuda MODULE api.cpp collectives.cpp cublas.cpp cuda.cpp kernels.cpp stream.cpp)
target_include_directories(graft_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(graft_cuda PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(graft_cuda PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${GRAFT_PLUGIN_DIR})
