version: v2
modules:
  - path: proto
    lint:
      use: [STANDARD]
  # The server's private messages lie beside the code that uses them.
  - path: .
    includes: [server]
    excludes: [server/web]
    lint:
      use: [BASIC]
      except: [PACKAGE_DIRECTORY_MATCH, PACKAGE_SAME_DIRECTORY]
