cmake_minimum_required(VERSION 3.18)
project(finds_devbuf C CXX)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

find_package(devbuf 99 CONFIG QUIET)
if(devbuf_FOUND)
  message(FATAL_ERROR "A version that is too new was accepted")
endif()
find_package(devbuf CONFIG QUIET COMPONENTS no_such_library)
if(devbuf_FOUND)
  message(FATAL_ERROR "A missing component was accepted")
endif()
find_package(devbuf 0.1 CONFIG REQUIRED COMPONENTS weights mpi)

add_executable(shared quickstart.c)
target_link_libraries(shared devbuf::devbuf)

add_executable(static quickstart.c)
target_link_libraries(static devbuf::devbuf_static)

add_executable(handles handles.cpp)
target_compile_features(handles PRIVATE cxx_std_17)
target_link_libraries(handles devbuf::devbuf)

add_executable(every_library every_library.c)
target_link_libraries(every_library devbuf::weights devbuf::mpi devbuf::onnxruntime devbuf::allocator)

add_executable(every_archive every_library.c)
target_compile_definitions(every_archive PRIVATE WITHOUT_ALLOCATOR)
target_link_libraries(every_archive devbuf::weights_static devbuf::mpi_static devbuf::onnxruntime_static)
