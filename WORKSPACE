workspace(name = "outfeed")

load("//third_party:conda.bzl", "conda_repository")

conda_repository(name = "conda")
