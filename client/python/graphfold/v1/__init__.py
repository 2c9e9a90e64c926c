"""The messages of the gRPC API, made by tools/make_python_protos.sh."""
