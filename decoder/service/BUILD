# The decoder from request message to response message, for the server and the command line alike.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//:__subpackages__"])

cc_folder(
    exclude = ["decode_benchmark.cc"],
    deps = [
        "//decoder",
        "//decoder/language",
        "//decoder/text",
        "//formats/text",
        "//proto:ctc_proto",
        "//proto:decode_proto",
        "//proto:tensor_conversion",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
    ],
)

cc_folder_test(
    size = "small",
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//decoder:reference",
        "@conda//:protobuf",
    ],
)

# Run by ./run bench decode.
cc_binary(
    name = "decode_benchmark",
    srcs = ["decode_benchmark.cc"],
    deps = [":service"],
)
