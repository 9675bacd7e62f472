# The C++ client as programs see it: three headers, and the shared library that ./run package ships.

load(":objects.bzl", "own_objects")

cc_library(
    name = "outfeed",
    hdrs = glob(["include/outfeed/*.h"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
    deps = [
        "//client/cpp/logging",
        "//client/cpp/reading",
        "//client/cpp/transport",
        "//tensor",
    ],
)

own_objects(
    name = "objects",
    library = ":outfeed",
)

cc_binary(
    name = "liboutfeed.so.0",
    srcs = [":objects"],
    linkopts = [
        "-Wl,-soname,liboutfeed.so.0",
        "-Wl,--no-undefined",
        "-ldl",
        "-pthread",
    ],
    linkshared = True,
    deps = [
        "@conda//:grpc",
        "@conda//:highway",
        "@conda//:openssl",
        "@conda//:re2",
        "@conda//:utf8proc",
        "@conda//:zlib",
    ],
)
