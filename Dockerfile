# An image that stands in for apache/rocketmq. See docs/containers.md.

FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package graymq

FROM debian:bookworm-slim

# Only names the folder, for compose files that mount into it.
ARG ROCKETMQ_VERSION=5.5.0
ENV ROCKETMQ_HOME=/home/rocketmq/rocketmq-${ROCKETMQ_VERSION}
ENV GRAYMQ_CONTAINER=true

# The user and the folders of Apache's image, so that its volumes fit.
RUN groupadd --gid 3000 rocketmq \
    && useradd --uid 3000 --gid 3000 --no-log-init --create-home rocketmq \
    && install --directory --owner 3000 --group 3000 /home/rocketmq/store \
        "${ROCKETMQ_HOME}" "${ROCKETMQ_HOME}/bin" "${ROCKETMQ_HOME}/conf"
COPY --from=build /src/target/release/graymq /usr/local/bin/
COPY LICENSE ${ROCKETMQ_HOME}/
COPY bin/ ${ROCKETMQ_HOME}/bin/
# Start scripts append to this file, so it belongs to the user.
COPY --chown=3000:3000 conf/ ${ROCKETMQ_HOME}/conf/

USER 3000:3000
WORKDIR ${ROCKETMQ_HOME}/bin
# The name server, the broker with its VIP and gRPC ports, the same for lane gray, and HTTP.
EXPOSE 9876 10911 10909 8081 9877 10921 10919 8082 9870 9871
ENTRYPOINT ["./docker-entrypoint.sh"]
