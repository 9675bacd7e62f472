# What the watchdog's tests share.

package(
    default_testonly = True,
    default_visibility = ["//server/watchdog:__subpackages__"],
)

cc_library(
    name = "rule_tester",
    hdrs = [
        "batches.h",
        "rule_tester.h",
    ],
    deps = [
        "//server/watchdog/rules",
        "@conda//:gtest",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "stored_run",
    hdrs = ["stored_run.h"],
    deps = [
        ":rule_tester",
        "//server/runs",
        "//server/testing",
        "//status:test_macros",
    ],
)

cc_library(
    name = "http_receiver",
    hdrs = ["http_receiver.h"],
    deps = ["@conda//:absl"],
)
