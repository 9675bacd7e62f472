# The server's part in importing and exporting.

load("//third_party:proto.bzl", "cc_proto")

cc_proto(
    name = "records",
    deps = ["//proto:transfer"],
)

cc_library(
    name = "import_claims",
    srcs = ["import_claims.cc"],
    hdrs = ["import_claims.h"],
    visibility = ["//server/services:__pkg__"],
    deps = [
        ":records_proto",
        "//proto:transfer_proto",
        "//server/runs:catalog",
        "//server/store",
        "@conda//:absl",
    ],
)
