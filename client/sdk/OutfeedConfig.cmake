# find_package(Outfeed), then target_link_libraries(job PRIVATE Outfeed::client).

include(CMakeFindDependencyMacro)
find_dependency(Threads)

if(NOT TARGET Outfeed::client)
  get_filename_component(_outfeed_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(Outfeed::client INTERFACE IMPORTED)
  set_target_properties(Outfeed::client PROPERTIES
    INTERFACE_COMPILE_DEFINITIONS PROTOBUF_USE_DLLS
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_outfeed_prefix}/include;${_outfeed_prefix}/include/outfeed/third_party"
    INTERFACE_LINK_DIRECTORIES "${_outfeed_prefix}/lib/outfeed"
    INTERFACE_LINK_LIBRARIES "outfeed;Threads::Threads")
  unset(_outfeed_prefix)
endif()
