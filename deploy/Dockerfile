# The context is the folder that holds the tarball:
#   ./run package && docker build -f deploy/Dockerfile -t outfeed:0.1.0 dist

FROM debian:13-slim AS unpacked
ADD outfeed-*-linux-x86_64.tar.gz /unpacked/
RUN mv /unpacked/outfeed-* /opt/outfeed \
    && rm -r /opt/outfeed/include /opt/outfeed/lib/cmake /opt/outfeed/lib/pkgconfig

FROM debian:13-slim
# The certificates are for webhooks and for a database over TLS.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 7411 --user-group --home-dir /data --no-create-home --shell /usr/sbin/nologin outfeed \
    && install -d -o outfeed -g outfeed -m 0700 /data \
    && install -d -o outfeed -g outfeed /prometheus
COPY --from=unpacked /opt/outfeed /opt/outfeed
ENV PATH=/opt/outfeed/bin:$PATH
USER 7411:7411
VOLUME /data
EXPOSE 7411 7412
ENTRYPOINT ["outfeed-server", "--data", "/data", "--grpc", "0.0.0.0:7411", "--http", "0.0.0.0:7412"]
CMD ["--secure"]
