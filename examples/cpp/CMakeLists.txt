# Builds the example against an unpacked tarball:
#   cmake -S examples/cpp -B build -DCMAKE_PREFIX_PATH=/opt/outfeed && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(fit_line CXX)

find_package(Outfeed REQUIRED)
add_executable(fit_line fit_line.cc)
target_link_libraries(fit_line PRIVATE Outfeed::client)
