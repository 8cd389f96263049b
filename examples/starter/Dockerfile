# Run `cargo build` once before this, so that there is a Cargo.lock.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

FROM debian:bookworm-slim
# The public CAs, for a controller that calls services outside the cluster.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/* /usr/local/bin/operator
USER 65532:65532
ENTRYPOINT ["operator"]
CMD ["run"]
