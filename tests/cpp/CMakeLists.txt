find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
set(sanitizer ASAN)
if(GRAFT_SANITIZE STREQUAL thread)
  set(sanitizer TSAN)
  set(test_sources support.cpp simnpu.cpp schedule_test.cpp)
endif()
add_executable(graft_tests ${test_sources})
target_link_libraries(graft_tests PRIVATE graft_engine graft_readers GTest::gtest_main)
set_property(SOURCE fuzzed_test.cpp PROPERTY COMPILE_DEFINITIONS
             FUZZED="${PROJECT_SOURCE_DIR}/tests/data/fuzzed")
# The tests' own code does little work, and builds in half the time.
target_compile_options(graft_tests PRIVATE -O0)
set_property(SOURCE vocabulary_test.cpp PROPERTY COMPILE_DEFINITIONS DOCS="${PROJECT_SOURCE_DIR}/docs")
add_dependencies(graft_tests ${GRAFT_PLUGINS})

include(GoogleTest)
# GCC 12's sanitizers guess where a plugin's thread-local storage lies, and crash on a wrong guess.
set(doubles ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/nvidia)
gtest_discover_tests(graft_tests DISCOVERY_MODE PRE_TEST
                     PROPERTIES ENVIRONMENT ${sanitizer}_OPTIONS=intercept_tls_get_addr=0
                                ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${doubles})

# A device for the cpu plugin's kernels on other processors: lib/emulated.so.
set(cpu ${PROJECT_SOURCE_DIR}/devices/cpu)
add_library(emulated MODULE ../plugins/emulated/plugin.cpp ${cpu}/compiler.cpp ${cpu}/machine.cpp)
set_target_properties(emulated PROPERTIES PREFIX "")
target_include_directories(emulated PRIVATE ${cpu} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(emulated PRIVATE ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(emulated PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(graft_tests emulated)

# A double of NVIDIA's libraries: lib/nvidia.so, with a link for each of their names in lib/nvidia.
file(GLOB nvidia_sources CONFIGURE_DEPENDS ../plugins/nvidia/*.cpp)
add_library(nvidia MODULE ${nvidia_sources})
set_target_properties(nvidia PROPERTIES PREFIX "")
target_include_directories(nvidia PRIVATE ${PROJECT_SOURCE_DIR}/devices/cuda)
target_link_libraries(nvidia PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(graft_tests nvidia)
file(MAKE_DIRECTORY ${doubles})
foreach(name libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libnccl.so.2)
  file(CREATE_LINK ../nvidia.so ${doubles}/${name} SYMBOLIC)
endforeach()
