# From the repository's root: docker build -f deploy/Dockerfile -t skillcell .

FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --package skillcell && install -s target/release/skillcell /usr/local/bin

# Skills run with this image's interpreters and programs. Build on it to add more.
FROM node:22-trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git netbase python3 python3-pip tini tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home skillcell \
    && install -d -o skillcell -g skillcell -m 700 /var/lib/skillcell
COPY --from=build /usr/local/bin/skillcell /usr/local/bin/skillcell
ENV SKILLCELL_HOME=/var/lib/skillcell
USER 10001:10001
WORKDIR /home/skillcell
VOLUME /var/lib/skillcell
EXPOSE 3001
ENTRYPOINT ["tini", "--", "skillcell"]
CMD ["serve", "--listen", "0.0.0.0:3001"]
