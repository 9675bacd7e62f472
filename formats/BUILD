# Readers of the files that users bring.

package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "input_file",
    srcs = ["input_file.cc"],
    hdrs = ["input_file.h"],
    deps = [
        "//status:macros",
        "@conda//:absl",
        "@conda//:zlib",
    ],
)

cc_library(
    name = "text",
    srcs = [
        "encoding.cc",
        "encoding.h",
        "text.cc",
    ],
    hdrs = ["text.h"],
    deps = [
        ":input_file",
        "//status:macros",
        "@conda//:absl",
    ],
)
