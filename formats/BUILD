# Readers of the files that users bring.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = ["//:__subpackages__"])

cc_folder(
    deps = [
        "//formats/text",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
        "@conda//:iconv",
        "@conda//:protobuf",
        "@conda//:rapidjson",
        "@conda//:re2",
        "@conda//:zlib",
    ],
)

cc_folder_test(
    size = "small",
    deps = [
        "@conda//:rapidjson",
        "@conda//:zlib",
    ],
)
