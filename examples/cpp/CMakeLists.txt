# A project that uses an installed graft. graft's own build includes it too, to lint it.
cmake_minimum_required(VERSION 3.22)
project(graft_example LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(graft REQUIRED)
endif()

add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE graft::graft)
