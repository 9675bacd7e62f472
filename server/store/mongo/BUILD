package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "mongo_store",
    srcs = [
        "document.h",
        "mongo_store.cc",
        "prober.cc",
        "prober.h",
        "schema.cc",
        "schema.h",
        "session.cc",
        "session.h",
        "uri.cc",
        "uri.h",
    ],
    hdrs = ["mongo_store.h"],
    # Templates drop the alignment of bson_t, which matters only for one on the stack.
    copts = ["-Wno-ignored-attributes"],
    deps = [
        "//server/log",
        "//server/metrics",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
        "@conda//:mongoc",
    ],
)
