# Build from the root of the repository: docker build -f examples/gpu-jobs/Dockerfile .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p gpu-jobs

FROM debian:bookworm-slim
COPY --from=build /src/target/release/gpu-jobs /usr/local/bin/gpu-jobs
USER 65532:65532
ENTRYPOINT ["gpu-jobs"]
CMD ["run"]
