package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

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
    name = "embedded_store",
    hdrs = ["embedded_store.h"],
    deps = [
        ":store",
        "@conda//:absl",
    ],
)

cc_library(
    name = "data_folder",
    srcs = ["data_folder.cc"],
    hdrs = ["data_folder.h"],
    deps = [
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "database",
    srcs = [
        "database.cc",
        "rocksdb_settings.cc",
        "sync_mark.cc",
    ],
    hdrs = [
        "database.h",
        "rocksdb_options.h",
        "rocksdb_settings.h",
        "sync_mark.h",
    ],
    visibility = ["//server/salvage:__pkg__"],
    deps = [
        ":data_folder",
        "//server/log",
        "//server/metrics",
        "//status:macros",
        "@conda//:absl",
        "@conda//:rocksdb",
    ],
)

cc_library(
    name = "rocksdb_store",
    srcs = [
        "disk_reserve.cc",
        "disk_reserve.h",
        "rocksdb_store.cc",
        "space_reclaimer.cc",
        "space_reclaimer.h",
        "upkeep.cc",
        "upkeep.h",
    ],
    hdrs = ["rocksdb_store.h"],
    deps = [
        ":data_folder",
        ":database",
        ":embedded_store",
        ":store",
        "//server/log",
        "//server/metrics",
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
