# What a search knows of words: n-gram models, lexicons and hotwords.

package(default_visibility = [
    "//decoder:__subpackages__",
    "//tests/fuzz:__pkg__",
])

# Without this, position-independent code calls its own small methods instead of inlining them.
HOT_COPTS = ["-fno-semantic-interposition"]

cc_library(
    name = "ngram_model",
    srcs = ["ngram_model.cc"],
    hdrs = ["ngram_model.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "arpa_file",
    srcs = ["arpa_file.cc"],
    hdrs = ["arpa_file.h"],
    deps = [
        ":ngram_model",
        "//decoder/text:words",
        "//formats:csv",
        "//formats:input_file",
        "//formats:text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "lexicon_file",
    srcs = ["lexicon_file.cc"],
    hdrs = ["lexicon_file.h"],
    deps = [
        "//decoder/text:words",
        "//formats:text",
        "//status:macros",
        "@conda//:absl",
    ],
)

cc_library(
    name = "byte_trie",
    srcs = ["byte_trie.cc"],
    hdrs = ["byte_trie.h"],
    visibility = ["//visibility:private"],
    deps = ["//decoder:tree_arena"],
)

cc_library(
    name = "language",
    srcs = ["language.cc"],
    hdrs = ["language.h"],
    deps = [
        ":byte_trie",
        ":ngram_model",
        "//decoder:log_add",
        "//decoder/text:vocabulary",
        "//formats:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "hotwords",
    srcs = ["hotwords.cc"],
    hdrs = ["hotwords.h"],
    deps = [
        ":byte_trie",
        "//decoder/text:speller",
        "//formats/text",
        "//decoder/text:vocabulary",
        "//decoder/text:words",
        "@conda//:absl",
    ],
)

cc_library(
    name = "text_scorer",
    srcs = ["text_scorer.cc"],
    hdrs = ["text_scorer.h"],
    copts = HOT_COPTS,
    deps = [
        ":byte_trie",
        ":hotwords",
        ":language",
        ":ngram_model",
        "//decoder:log_add",
        "//decoder/text:vocabulary",
    ],
)

cc_test(
    name = "language_test",
    size = "small",
    srcs = ["language_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":arpa_file",
        ":hotwords",
        ":language",
        ":lexicon_file",
        ":text_scorer",
        "//decoder:reference",
        "//decoder:search",
        "//decoder/text:words",
        "//status:test_macros",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
