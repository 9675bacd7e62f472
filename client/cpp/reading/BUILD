# Client and its queries.

load("//third_party:folder.bzl", "cc_folder")

package(default_visibility = ["//client/cpp:users"])

cc_folder(
    deps = [
        "//client/cpp/decoding",
        "//client/cpp/transport",
        "//formats/text",
        "//proto:query_proto",
        "//proto:run_proto",
        "//proto:tensor_conversion",
        "//proto:transfer_proto",
        "//proto:watchdog_proto",
        "//status:macros",
        "@conda//:absl",
    ],
)
