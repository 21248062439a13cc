# From the repository's root: docker build -f deploy/Dockerfile -t breakerd:v1 .
FROM golang:1.26 AS build
WORKDIR /src
ENV GOWORK=off
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /breakerd ./cmd/breakerd
# The embedded store writes to the first, and the demo to the second.
RUN mkdir -p /writable/breakerd-data /writable/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /breakerd /breakerd
COPY --from=build --chown=65532:65532 /writable/ /
USER 65532:65532
ENV BREAKERD_LISTEN=:7433
EXPOSE 7433
ENTRYPOINT ["/breakerd"]
CMD ["serve"]
