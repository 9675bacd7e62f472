# Scrapes a server that was started with --secure. It needs two files beside this one:
#
#   outfeed token create prometheus --role read > token
#   cp DATA/ca.pem ca.pem
#
# For a server without tokens, leave out `scheme`, `authorization` and `tls_config`.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: outfeed
    scheme: https
    authorization:
      credentials_file: token
    tls_config:
      ca_file: ca.pem
      # The server's own certificate has this name, by whatever address it is reached.
      server_name: outfeed.internal
    static_configs:
      - targets: ["outfeed:7412"]
