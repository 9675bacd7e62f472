#!/usr/bin/env bash
# Fills a folder with all that Prometheus needs to scrape the secured server at OUTFEED_SERVER.
# Usage: prepare-prometheus.sh DATA_DIR PROMETHEUS_DIR
set -euo pipefail
data=${1:?give the data folder of the server}
settings=${2:?give the folder for the settings of Prometheus}

if [[ ! -s $settings/token ]]; then
  # The server may be starting for the first time.
  for ((tries = 0; ; tries++)); do
    OUTFEED_TOKEN=$(cat "$data/admin-token" 2>/dev/null) || true
    export OUTFEED_TOKEN
    if [[ -n $OUTFEED_TOKEN ]] && outfeed token list >/dev/null 2>&1; then break; fi
    if ((tries == 60)); then
      echo "The server does not answer to $data/admin-token. Put a read token in $settings/token yourself." >&2
      exit 1
    fi
    sleep 1
  done
  outfeed token create "prometheus-$(date +%s)" --role read >"$settings/token"
fi
install -m 0644 "$data/ca.pem" "$(dirname "$0")"/prometheus/{prometheus,rules}.yml "$settings"
