# From the repository's root: docker build -f deploy/Dockerfile -t loopscope .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION=0.0.0
RUN DIST=/dist deploy/build "$VERSION" "$TARGETARCH"

FROM scratch
LABEL org.opencontainers.image.licenses="Apache-2.0 AND (MIT OR GPL-2.0-only)"
ARG TARGETARCH
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /dist/third-party-licences.txt /
COPY LICENSE /
COPY LICENSES /LICENSES
COPY --from=build /dist/loopscope-linux-$TARGETARCH /loopscope
VOLUME /var/lib/loopscope
ENTRYPOINT ["/loopscope"]
CMD ["agent"]
