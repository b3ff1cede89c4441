find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
if(GRAFT_SANITIZE STREQUAL thread)
  set(test_sources support.cpp simnpu.cpp schedule_test.cpp)
endif()
add_executable(graft_tests ${test_sources})
target_link_libraries(graft_tests PRIVATE graft_engine GTest::gtest_main)
# The tests' own code does little work, and builds in half the time.
target_compile_options(graft_tests PRIVATE -O0)
set_property(SOURCE vocabulary_test.cpp PROPERTY COMPILE_DEFINITIONS DOCS="${PROJECT_SOURCE_DIR}/docs")
add_dependencies(graft_tests ${GRAFT_PLUGINS})

include(GoogleTest)
gtest_discover_tests(graft_tests DISCOVERY_MODE PRE_TEST)
