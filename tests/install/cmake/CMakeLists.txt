cmake_minimum_required(VERSION 3.18)
project(uses_devbuf C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(DEVBUF REQUIRED IMPORTED_TARGET devbuf)

add_executable(shared quickstart.c)
target_link_libraries(shared PkgConfig::DEVBUF)

find_package(Threads REQUIRED)
find_library(DEVBUF_ARCHIVE libdevbuf.a HINTS ${DEVBUF_LIBRARY_DIRS} REQUIRED)
add_executable(static quickstart.c)
target_include_directories(static PRIVATE ${DEVBUF_INCLUDE_DIRS})
target_link_libraries(static ${DEVBUF_ARCHIVE} Threads::Threads ${CMAKE_DL_LIBS})
