#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "passes/base/rope.h"
#include "passes/ir/growth_meter.h"
#include "passes/ir/node.h"

namespace graphfold {

// A node as it is stored, with its inputs still as text.
struct StoredNode {
  absl::string_view name;
  absl::string_view op;
  absl::string_view device;
  std::vector<absl::string_view> inputs;
  Attrs attrs;
  std::string other_fields;
};

// Reads the NodeDefs that lie within one buffer, as views of it. Nodes with the
// same short attribute share its value, so that it is decoded once.
class NodeDefReader {
 public:
  explicit NodeDefReader(SharedBytes buffer) : buffer_(std::move(buffer)) {}

  // Replaces the contents of `node`.
  absl::Status Read(absl::string_view node_def, StoredNode& node);

 private:
  absl::Status ReadAttr(absl::string_view entry, Attrs& attrs);
  absl::StatusOr<Attr> DecodeAttr(absl::string_view entry) const;

  SharedBytes buffer_;
  absl::flat_hash_map<absl::string_view, Attr> decoded_;
};

// Appends `node` to a GraphDef.
void AppendNodeDef(const Node& node, Rope& out, GrowthMeter& meter);
// Appends it to a FunctionDef, which spells `inputs` in a way of its own.
void AppendFunctionNodeDef(const Node& node, absl::Span<const std::string> inputs, Rope& out,
                           GrowthMeter& meter);

}  // namespace graphfold
