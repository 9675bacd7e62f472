package(default_visibility = ["//server:__pkg__"])

cc_library(
    name = "store_uri",
    srcs = ["store_uri.cc"],
    hdrs = ["store_uri.h"],
    deps = [
        "//formats:text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "store_copy",
    srcs = ["store_copy.cc"],
    hdrs = ["store_copy.h"],
    deps = [
        "//server/log",
        "//server/runs:records_proto",
        "//server/runs:user_text",
        "//server/store",
        "//server/store:embedded_store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "copy_command",
    srcs = ["copy_command.cc"],
    hdrs = ["copy_command.h"],
    deps = [
        ":store_copy",
        ":store_uri",
        "//server/store",
        "//server/store:rocksdb_store",
        "//server/store/mongo:mongo_store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "store_copy_test",
    srcs = ["store_copy_test.cc"],
    deps = [
        ":store_copy",
        "//server/runs:records_proto",
        "//server/store",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:gtest_main",
    ],
)
