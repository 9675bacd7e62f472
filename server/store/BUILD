package(default_visibility = ["//server:__subpackages__"])

cc_library(
    name = "store",
    srcs = [
        "large_value.cc",
        "layout.cc",
        "store.cc",
    ],
    hdrs = [
        "bytes.h",
        "large_value.h",
        "layout.h",
        "record.h",
        "store.h",
    ],
    deps = [
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "rocksdb_store",
    srcs = [
        "rocksdb_store.cc",
        "space_reclaimer.cc",
        "space_reclaimer.h",
    ],
    hdrs = ["rocksdb_store.h"],
    deps = [
        ":store",
        "//server/log",
        "//status:macros",
        "@conda//:absl",
        "@conda//:rocksdb",
    ],
)

cc_library(
    name = "memory_store",
    testonly = True,
    srcs = ["memory_store.cc"],
    hdrs = ["memory_store.h"],
    deps = [
        ":store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "test_engines",
    testonly = True,
    srcs = ["test_engines.cc"],
    hdrs = [
        "stepped_store.h",
        "test_engines.h",
    ],
    deps = [
        ":memory_store",
        ":rocksdb_store",
        ":store",
        "//server/store/mongo:mongo_store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "store_test",
    srcs = ["store_test.cc"],
    deps = [
        ":rocksdb_store",
        ":store",
        ":test_engines",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
