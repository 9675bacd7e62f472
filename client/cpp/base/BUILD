# What every part uses: JSON, warnings, the environment and the process.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = [
    "//client/cpp:users",
    "//client/cpp/decoding:__subpackages__",
    "//client/cpp/logging:__subpackages__",
    "//client/cpp/reading:__subpackages__",
    "//client/cpp/spool:__subpackages__",
    "//client/cpp/transport:__subpackages__",
])

cc_folder(
    linkopts = ["-pthread"],
    deps = [
        "//formats/text",
        "@conda//:absl",
        "@conda//:rapidjson",
    ],
)

cc_folder_test(
    size = "small",
    deps = [
        "@conda//:json",
    ],
)
