# The extension module behind the Python package. Like the command, it holds the whole engine.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(graft_python NB_SUPPRESS_WARNINGS arrays.cpp builder.cpp cluster.cpp custom.cpp
                    function.cpp generator.cpp module.cpp trainer.cpp)
target_link_libraries(graft_python PRIVATE graft_engine)
set_target_properties(graft_python PROPERTIES OUTPUT_NAME _native SUFFIX .so)

# In a wheel, the package's folder is the installation prefix.
if(SKBUILD)
  install(TARGETS graft_python DESTINATION .)
endif()
