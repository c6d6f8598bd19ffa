# From the root of the checkout: docker build -f deploy/Dockerfile -t nodgate .
FROM golang:1.26 AS build
WORKDIR /src
ENV CGO_ENABLED=0 GOWORK=off
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN go build -trimpath -ldflags "-s -w -X github.com/nodgate/nodgate/internal/cli.Version=${VERSION}" -o /nodgate ./cmd/nodgate

# With --target node, an image that can run upstreams with npx. Their cache is in /home/nodgate, which has to be writable.
FROM node:24-slim AS node
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /nodgate /nodgate
# An upstream's own children are left to process 1 to reap.
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 nodgate && useradd --uid 65532 --gid 65532 --create-home nodgate
ENV HOME=/home/nodgate
USER 65532:65532
WORKDIR /etc/nodgate
EXPOSE 8080 9464
ENTRYPOINT ["tini", "--", "/nodgate"]
CMD ["serve"]

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /nodgate /nodgate
USER 65532:65532
WORKDIR /etc/nodgate
EXPOSE 8080 9464
ENTRYPOINT ["/nodgate"]
CMD ["serve"]
