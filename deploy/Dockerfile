# From the root of the checkout: docker build -f deploy/Dockerfile -t nodgate .
FROM golang:1.26 AS build
WORKDIR /src
ENV CGO_ENABLED=0 GOWORK=off
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN go build -trimpath -ldflags "-s -w -X github.com/nodgate/nodgate/internal/cli.Version=${VERSION}" -o /nodgate ./cmd/nodgate

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /nodgate /nodgate
USER 65532:65532
WORKDIR /etc/nodgate
EXPOSE 8080 9464
ENTRYPOINT ["/nodgate"]
CMD ["serve"]
