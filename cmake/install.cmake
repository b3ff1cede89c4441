# What `cmake --install` puts in place, including the package that `find_package(graft)` finds.
# The folders are fixed, because the engine looks for plugins relative to itself.
include(CMakePackageConfigHelpers)

install(TARGETS graft EXPORT graft DESTINATION lib)
install(TARGETS graft_command DESTINATION bin)
install(TARGETS ${GRAFT_PLUGINS} DESTINATION ${GRAFT_PLUGIN_DIR})
install(DIRECTORY include/graft DESTINATION include)

install(EXPORT graft NAMESPACE graft:: FILE graft-config.cmake DESTINATION lib/cmake/graft)
write_basic_package_version_file(graft-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/graft-config-version.cmake DESTINATION lib/cmake/graft)
