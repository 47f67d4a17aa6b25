include(GNUInstallDirs)
set(data_dir "${CMAKE_INSTALL_DATADIR}/retry-proxy")
set(schema "${PROJECT_BINARY_DIR}/schema.json")

install(TARGETS retry-proxy)
install(CODE "execute_process(COMMAND \"$<TARGET_FILE:retry-proxy>\" schema OUTPUT_FILE \"${schema}\"
                              COMMAND_ERROR_IS_FATAL ANY)")
install(FILES "${schema}" docker/alerts.yaml docker/dashboard.json DESTINATION "${data_dir}")
install(DIRECTORY config/examples DESTINATION "${data_dir}")
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The retry-proxy authors")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION httpd)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "A sidecar that retries failed HTTP and gRPC requests by route, with backoff,
and never resends one whose effect might be repeated.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
include(CPack)
