# The arguments of decoding, as options and as requests, and its stream.

load("//third_party:folder.bzl", "cc_folder")

package(default_visibility = [
    "//client/cpp:users",
    "//client/cpp/logging:__subpackages__",
    "//client/cpp/reading:__subpackages__",
])

cc_folder(
    deps = [
        "//client/cpp/transport",
        "//formats/text",
        "//proto:ctc_proto",
        "//proto:decode_proto",
        "//proto:tensor_conversion",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
    ],
)
