add_library(graft_readers OBJECT readers.cpp ${PROJECT_SOURCE_DIR}/src/cli/npz.cpp)
target_link_libraries(graft_readers PUBLIC graft_engine ${ZIP_LIBRARY})

# Only Clang can link it.
add_executable(graft_fuzz EXCLUDE_FROM_ALL main.cpp mutate.cpp)
target_link_libraries(graft_fuzz PRIVATE graft_engine graft_readers)
target_link_options(graft_fuzz PRIVATE -fsanitize=fuzzer)
