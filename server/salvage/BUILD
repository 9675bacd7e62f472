# Reads RocksDB's files one by one, past their damage.
cc_library(
    name = "file_rescue",
    srcs = [
        "file_rescue.cc",
        "log_reader.cc",
        "table_reader.cc",
    ],
    hdrs = [
        "file_rescue.h",
        "log_reader.h",
        "table_reader.h",
    ],
    deps = [
        "//server/store",
        "//server/store:database",
        "//server/store:embedded_store",
        "//status:macros",
        "@conda//:absl",
        "@conda//:rocksdb",
    ],
)

cc_library(
    name = "run_check",
    srcs = [
        "evaluation_check.cc",
        "evaluation_check.h",
        "run_check.cc",
        "shard_check.cc",
        "shard_check.h",
    ],
    hdrs = ["run_check.h"],
    deps = [
        "//server/evaluation:parts_proto",
        "//server/runs:catalog",
        "//server/runs:user_text",
        "//server/series:seal",
        "//server/series:sealer",
        "//server/series:shard",
        "//server/store",
        "//server/store:embedded_store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "salvage",
    srcs = ["salvage.cc"],
    hdrs = ["salvage.h"],
    visibility = ["//server:__subpackages__"],
    deps = [
        ":file_rescue",
        ":run_check",
        "//server/store",
        "//server/store:data_folder",
        "//server/store:database",
        "//server/store:rocksdb_store",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_test(
    name = "run_check_test",
    srcs = ["run_check_test.cc"],
    deps = [
        ":run_check",
        "//proto:batch_proto",
        "//server/evaluation:part_store",
        "//server/runs:catalog",
        "//server/runs:writer_status",
        "//server/series:seal",
        "//server/series:snapshot",
        "//server/store:memory_store",
        "//status:test_macros",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
