"""The server's layers. A folder may use its own subfolders and the layers below it, and Bazel refuses all else."""

_LAYERS = [
    ["transport"],
    ["services"],
    ["ingest", "admin"],
    ["watchdog"],
    ["query"],
    ["series"],
    ["runs"],
    ["store"],
    ["base"],
]

def layers_above():
    """The visibility of the calling package.

    Returns:
      Its own part of the server, the layers above it, and what stands on them all.
    """
    part = native.package_name().split("/")[1]
    depth = [part in layer for layer in _LAYERS].index(True)
    users = [part, "testing"] + [name for layer in _LAYERS[:depth] for name in layer]
    return ["//server:__pkg__", "//tests/fuzz:__pkg__"] + ["//server/{}:__subpackages__".format(user) for user in users]
