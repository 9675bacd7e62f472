# The engine that many servers share.

load("//server:layers.bzl", "layers_above")
load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")

package(default_visibility = layers_above())

cc_folder(
    # Templates drop the alignment of bson_t, which matters only for one on the stack.
    copts = ["-Wno-ignored-attributes"],
    deps = [
        "//server/base",
        "//server/store",
        "//status:macros",
        "@conda//:absl",
        "@conda//:mongoc",
    ],
)

cc_folder_test(
    deps = [
        "//server/testing",
    ],
)
