# Fakes for the tests of any layer.

load("//third_party:folder.bzl", "cc_folder")

package(default_visibility = [
    "//server:__subpackages__",
    "//tests/fuzz:__pkg__",
])

cc_folder(
    testonly = True,
    deps = [
        "//server/base",
        "//server/store",
        "//server/store/mongo",
        "//server/store/rocksdb",
        "//status:macros",
        "@conda//:absl",
        "@conda//:rocksdb",
    ],
)
