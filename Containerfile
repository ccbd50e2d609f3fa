FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --locked --release --bin intact

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/intact /usr/local/bin/intact
# A number, so that Kubernetes can tell that it is not root.
USER 65532
WORKDIR /tmp
ENTRYPOINT ["intact"]
