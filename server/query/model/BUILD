# Compares every query with a plain model, over seeded random histories.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

cc_folder(
    testonly = True,
    deps = [
        "//proto:batch_proto",
        "//proto:query_proto",
        "//proto:tensor_conversion",
        "//server/query",
        "//server/runs",
        "//server/series",
        "//server/series/kinds",
        "//server/store",
        "//status:test_macros",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_folder_test(
    deps = [
        "//server/series",
        "//server/series/kinds",
        "//server/testing",
    ],
)
