// A program outside this project's build, which uses the installed client library.

#include <iostream>

#include "client/client.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_files.h"

absl::Status Fold(const char* server, const char* from, const char* to) {
  GF_ASSIGN_OR_RETURN(const auto client, graphfold::Client::Create({.target = server}));
  GF_ASSIGN_OR_RETURN(const auto model, graphfold::ReadModelFiles(from));
  GF_ASSIGN_OR_RETURN(const auto result, client.Optimize(model, {}));
  std::cout << result.report.batch_norms_folded() << " batch norms folded\n";
  return graphfold::WriteModelFiles(result.model, to);
}

int main(int argc, char** argv) {
  const absl::Status status = argc == 4 ? Fold(argv[1], argv[2], argv[3])
                                        : absl::InvalidArgumentError("usage: HOST:PORT MODEL OUT");
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
