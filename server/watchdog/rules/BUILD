# What counts as going wrong. Each rule is a file in a subfolder; rule.h says how to add one.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = layers_above())

cc_proto(
    name = "records",
    deps = [
        "//proto:report",
        "//proto:watchdog",
    ],
)

cc_folder(
    within = "**/",
    deps = [
        ":records_proto",
        "//formats/text",
        "//proto:batch_proto",
        "//proto:report_proto",
        "//proto:run_proto",
        "//proto:watchdog_proto",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
        "@conda//:protobuf",
    ],
)

cc_folder_test(
    size = "small",
    within = "**/",
    deps = [
        "//server/watchdog/testing:rule_tester",
        "@conda//:absl",
    ],
)
