add_library(policies STATIC pattern.cpp)
target_link_libraries(policies PUBLIC fmt::fmt PRIVATE PkgConfig::RE2)
