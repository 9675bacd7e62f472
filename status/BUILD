package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "macros",
    hdrs = ["macros.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "test_macros",
    testonly = True,
    hdrs = ["test_macros.h"],
    deps = [
        ":macros",
        "@conda//:absl",
        "@conda//:gtest",
    ],
)
