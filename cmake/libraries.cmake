# The libraries that graft needs. If any are missing, one message says how to install them all.
find_package(Threads REQUIRED)
find_package(fmt QUIET)
find_package(nlohmann_json QUIET)
find_package(CLI11 QUIET)
find_library(XXHASH_LIBRARY xxhash)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
# Debian's CMake package for libzip also demands its command-line tools.
find_library(ZIP_LIBRARY zip)

set(results fmt_FOUND nlohmann_json_FOUND CLI11_FOUND XXHASH_LIBRARY PROTOZERO_INCLUDE_DIR ZIP_LIBRARY)
set(packages libfmt-dev nlohmann-json3-dev libcli11-dev libxxhash-dev libprotozero-dev libzip-dev)
set(missing "")
foreach(result package IN ZIP_LISTS results packages)
  if(NOT ${result})
    string(APPEND missing " ${package}")
  endif()
endforeach()
if(missing)
  message(FATAL_ERROR "Some libraries are missing. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install${missing}\n")
endif()
