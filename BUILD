# Outfeed's packages. Dependencies point one way, held by visibility:
# tensor <- decoder <- server; the clients and the server meet only in proto.

exports_files([
    "LICENSE",
    "client/python/src/outfeed/_version.py",
])
