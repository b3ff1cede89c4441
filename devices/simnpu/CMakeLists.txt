file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(graft_simnpu MODULE ${sources})
target_include_directories(graft_simnpu PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(graft_simnpu PRIVATE -fwrapv)
set_source_files_properties(matrix_unit.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(graft_simnpu PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(graft_simnpu PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${GRAFT_PLUGIN_DIR})
