# Takes batches: checks, limits, group commit and the stream.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//formats/text",
        "//proto:batch_proto",
        "//proto:ingest_proto",
        "//proto:writer_proto",
        "//server/base",
        "//server/runs",
        "//server/runs:records_proto",
        "//server/series",
        "//server/series/evaluation",
        "//server/series/kinds",
        "//server/store",
        "//server/watchdog",
        "//server/watchdog/rules",
        "//status:macros",
        "@conda//:absl",
        "@conda//:openssl",
    ],
)

cc_folder_test(
    deps = [
        "//server/query",
        "//server/runs",
        "//server/testing",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)
