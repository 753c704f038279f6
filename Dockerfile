FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/mandat \
    -ldflags "-s -w -X github.com/mandat/mandat/internal/cli.release=$VERSION" ./cmd/mandat

# The program is static. BusyBox is here for health checks and "docker exec".
FROM busybox:1.37-musl
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/mandat /usr/local/bin/mandat
# A new named volume takes the owner and the mode of its mount point.
RUN mkdir -m 700 /data /agent /tool && chown 65532:65532 /data /agent /tool
USER 65532:65532
WORKDIR /data
ENV MANDAT_DATA=/data MANDAT_LISTEN=0.0.0.0:8470
EXPOSE 8470
ENTRYPOINT ["mandat"]
CMD ["serve"]
