#include <string>

#include "passes/base/status_macros.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {
namespace {

// `number` in base 62.
std::string ShortName(size_t number) {
  constexpr absl::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::string name;
  do {
    name.insert(name.begin(), kDigits[number % kDigits.size()]);
    number /= kDigits.size();
  } while (number > 0);
  return name;
}

}  // namespace

absl::Status ObfuscateNames(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  size_t number = 0;
  for (const Node* node : context.graph().Nodes()) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    if (node->pinned()) continue;
    std::string name;
    const Node* holder = nullptr;
    do {
      name = ShortName(number++);
      holder = context.graph().Find(name);
    } while (holder != nullptr && holder->pinned());
    rewriter.Begin("obfuscate_name", *node);
    // The holder's own turn is still to come.
    if (holder != nullptr && holder != node) rewriter.Rename(*holder, name + "_old");
    rewriter.Rename(*node, name);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
