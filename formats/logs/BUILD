# Training logs as other tools write them. Nothing here knows gRPC or Outfeed's API.

load("//third_party:folder.bzl", "cc_folder", "cc_folder_test")
load("//third_party:proto.bzl", "cc_proto")

package(default_visibility = [
    "//client:__subpackages__",
    "//tests:__subpackages__",
])

cc_proto(name = "event")

cc_folder(
    deps = [
        ":event_proto",
        "//formats",
        "//formats/text",
        "//status:macros",
        "//tensor",
        "@conda//:absl",
        "@conda//:protobuf",
        "@conda//:rapidjson",
        "@conda//:re2",
    ],
)

cc_folder_test(
    size = "small",
    deps = [],
)
