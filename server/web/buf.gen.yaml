version: v2
clean: true
plugins:
  - local: server/web/node_modules/.bin/protoc-gen-es
    out: server/web/generated/api
    opt: target=ts
