# The table of methods, and the handlers of each service.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    deps = [
        "//decoder/service",
        "//decoder/text",
        "//formats",
        "//formats/text",
        "//proto:decode_proto",
        "//proto:run_proto",
        "//proto:storage_proto",
        "//proto:transfer_proto",
        "//proto:upload_proto",
        "//server/admin",
        "//server/admin:records_proto",
        "//server/admin/retention",
        "//server/admin/retention:policy_proto",
        "//server/admin/tokens",
        "//server/base",
        "//server/ingest",
        "//server/query",
        "//server/runs",
        "//server/series",
        "//server/store",
        "//server/watchdog",
        "//server/watchdog/alerts",
        "//server/watchdog/rules",
        "//server/watchdog/why",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
        "@conda//:prometheus",
        "@conda//:protobuf",
    ],
)

cc_folder_test(
    deps = [
        "//proto:ingest_proto",
        "//proto:query_proto",
        "//proto:run_proto",
        "//server/runs",
        "//server/store",
        "//server/testing",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)
