cc_test(
    name = "power_cut_test",
    srcs = [
        "faulty_disk.cc",
        "faulty_disk.h",
        "power_cut_test.cc",
    ],
    deps = [
        "//proto:ingest_proto",
        "//proto:query_proto",
        "//server/salvage",
        "//server/services:core",
        "//server/store:rocksdb_store",
        "//status:macros",
        "//status:test_macros",
        "@conda//:absl",
        "@conda//:gtest_main",
        "@conda//:rocksdb",
    ],
)
