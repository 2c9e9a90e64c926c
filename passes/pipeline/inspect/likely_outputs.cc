#include "passes/pipeline/inspect/likely_outputs.h"

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "passes/io/saved_model/saved_values.h"

// The sinks of a frozen graph are its outputs. Those of a training graph are updates, metrics
// and summaries, and its outputs lie in the middle:
//
//   image -> MatMul -> logits -> Softmax -> Log -> Mul -> Mean -> gradients -> ApplyAdam
//                                        labels ---^
//
// So we cut away all that follows from gradients, losses and labels, and then, going backward,
// what only prepared a value for those (Log). The nodes at the cut (Softmax) become outputs if
// they hold a layer that the remaining sinks do not need.
namespace graphfold {
namespace {

using Marks = std::vector<bool>;
using Words = std::initializer_list<absl::string_view>;

bool IsOneOf(Op op, std::initializer_list<Op> ops) { return std::ranges::count(ops, op) > 0; }

bool OpNameHas(const Node& node, Words words) {
  const absl::string_view op = NameOf(node.op());
  return std::ranges::any_of(words, [&](auto word) { return absl::StrContains(op, word); });
}

// Whether `word` is `stem`, or that with the suffix that makes a name unique, as in "stem_1".
bool IsNumbered(absl::string_view word, absl::string_view stem) {
  return absl::StartsWith(word, stem) &&
         word.find_first_not_of("_0123456789", stem.size()) == absl::string_view::npos;
}

bool HasScope(const Node& node, Words stems) {
  for (const absl::string_view scope : absl::StrSplit(node.name(), '/')) {
    if (std::ranges::any_of(stems, [&](auto stem) { return IsNumbered(scope, stem); })) return true;
  }
  return false;
}

// Only differentiation makes such a node.
bool IsSurelyGradient(const Node& node) {
  return HasScope(node, {"gradient_tape", "grad_ys"}) ||
         (HasScope(node, {"gradients"}) && absl::StrContains(node.name(), "_grad")) ||
         OpNameHas(node, {"BackpropFilter", "BiasAddGrad", "BroadcastGradientArgs"});
}

// Most gradients are ordinary ops, which only their scope gives away.
bool MayBeGradient(const Node& node) {
  return IsSurelyGradient(node) || HasScope(node, {"gradients"});
}

bool IsNamedAsLoss(const Node& node) {
  const Words losses = {"loss",     "losses",       "cost",     "entropy", "xent",
                        "xentropy", "crossentropy", "accuracy", "metrics"};
  const std::string name = absl::AsciiStrToLower(node.name());
  for (const absl::string_view word : absl::StrSplit(name, absl::ByAnyChar("/_"))) {
    if (std::ranges::count(losses, word) > 0) return true;
  }
  return false;
}

bool IsLossOp(const Node& node) { return OpNameHas(node, {"CrossEntropy", "CTCLoss", "InTopK"}); }

// A placeholder that only TensorFlow 2's loader feeds, such as the path of the checkpoint.
bool IsLoaderInput(const Node& node) {
  return HasTrait(node, kTakesFeed) &&
         HasScope(node, {"saver_filename", "asset_path_initializer", "unused_resource"});
}

// What nobody fetches for its value, in any graph.
bool IsNeverFetched(const Node& node) {
  const bool names_branch = node.op() == Op::kIdentity && IsSwitch(node.input(0).node->op());
  return names_branch || IsSwitch(node.op()) || IsEnter(node.op()) || node.output_count() == 0 ||
         OpNameHas(node, {"Summary", "Initialized"}) ||
         std::ranges::any_of(node.def().inputs, &ArgDef::is_ref);
}

NodeList NodesWhere(const Graph& graph, const auto& test) {
  NodeList nodes = graph.Nodes();
  std::erase_if(nodes, [&](const Node* node) { return !test(*node); });
  return nodes;
}

std::map<int, NodeList> ReadersByPort(const Node& node) {
  std::map<int, NodeList> readers;
  for (const Link& use : node.uses()) readers[use.node->input(use.slot).port].push_back(use.node);
  return readers;
}

bool AnyMarked(const NodeList& nodes, const Marks& marks) {
  return std::ranges::any_of(nodes, [&](const Node* node) { return marks[node->id()]; });
}

// Marks `pending` and every node that reads them, directly or not.
void MarkDescendants(NodeList pending, Marks& marks) {
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (marks[node.id()]) continue;
    marks[node.id()] = true;
    for (const Link& use : node.uses()) pending.push_back(use.node);
  }
}

// Marks `pending` and every node that they read. Returns those that were not yet marked.
NodeList MarkAncestors(NodeList pending, Marks& marks) {
  NodeList marked;
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (marks[node.id()]) continue;
    marks[node.id()] = true;
    marked.push_back(&node);
    for (const Input& input : node.inputs()) pending.push_back(input.node);
  }
  return marked;
}

class OutputFinder {
 public:
  OutputFinder(const Graph& graph, Shapes& shapes)
      : graph_(graph),
        shapes_(shapes),
        varies_(graph.id_limit()),
        feeds_loss_(graph.id_limit()),
        cut_(graph.id_limit()) {}

  NodeList Find() {
    sources_ = NodesWhere(graph_, [&](const Node& node) { return IsSource(node); });
    if (sources_.empty() && !NodesWhere(graph_, IsLoaderInput).empty()) return {};
    MarkDescendants(sources_, varies_);
    trains_ = !NodesWhere(graph_, IsSurelyGradient).empty();
    if (trains_) MarkDescendants(NodesWhere(graph_, MayBeGradient), cut_);
    MarkDescendants(NodesWhere(graph_, IsLoaderInput), cut_);
    CutLosses();
    CutPreparations();
    const NodeList outputs = ChooseEnds();
    return outputs.empty() ? PlainSinks() : outputs;
  }

 private:
  // Whether data enters here: by a feed, or from an input pipeline.
  bool IsSource(const Node& node) {
    if (node.op() == Op::kPlaceholderWithDefault) return shapes_.RankOf(node.output()) != 0;
    if (HasTrait(node, kTakesFeed)) return !IsLoaderInput(node);
    return OpNameHas(node, {"IteratorGetNext", "QueueDequeue"});
  }

  // Whether `node` applies weights to data. A call or a custom op may.
  bool IsLayer(const Node& node) {
    if (!varies_[node.id()] || cut_[node.id()]) return false;
    if (OpNameHas(node, {"Gather"})) {
      const Value table = node.input(0);
      return !varies_[table.node->id()] && shapes_.RankOf(table) != 1;
    }
    return node.op() == Op::kNotInTable ||
           OpNameHas(node, {"Conv2", "Conv3", "MatMul", "Einsum", "LSTM", "GRU", "RNN",
                            "PartitionedCall", "While"});
  }

  // Whether `node` may sum a whole batch up into one number.
  bool IsTotal(const Node& node) {
    return IsOneOf(node.op(), {Op::kMean, Op::kSum}) &&
           shapes_.RankOf(node.output()).value_or(0) == 0;
  }

  // In a frozen graph a total may be a score, unless its name says otherwise.
  bool IsLoss(const Node& node) {
    if (IsLossOp(node)) return true;
    return IsTotal(node) && (trains_ || HasTrait(graph_, kIsVariable) || IsNamedAsLoss(node));
  }

  // Labels are the data that reaches a loss without passing through a layer.
  void CutLosses() {
    Marks feeds_layer(graph_.id_limit());
    MarkAncestors(NodesWhere(graph_, [&](const Node& node) { return IsLayer(node); }), feeds_layer);
    MarkAncestors(
        NodesWhere(graph_, [&](const Node& node) { return !cut_[node.id()] && IsLoss(node); }),
        feeds_loss_);
    NodeList starts = NodesWhere(
        graph_, [&](const Node& node) { return IsLossOp(node) && !feeds_layer[node.id()]; });
    for (const Node* source : sources_) {
      // An iterator gives both images and labels, so each output counts alone.
      for (const auto& [port, readers] : ReadersByPort(*source)) {
        const bool is_label = !IsSetting(source->output(port)) && AnyMarked(readers, feeds_loss_) &&
                              !AnyMarked(readers, feeds_layer);
        if (is_label) starts.insert(starts.end(), readers.begin(), readers.end());
      }
    }
    MarkDescendants(starts, cut_);
  }

  // A learning phase or a dropout rate may also come in after the last layer.
  bool IsSetting(Value value) {
    return value.node->output_type(value.port) == DType::kBool || shapes_.RankOf(value) == 0;
  }

  // What a network may end in, even in a scope that is named for the loss.
  bool IsHead(const Node& node) {
    if (HasTrait(node, kAdds)) return IsLayer(*node.input(0).node);
    return IsLayer(node) || IsOneOf(node.op(), {Op::kBiasAdd, Op::kSoftmax, Op::kSigmoid});
  }

  // Whether `node`, which nothing that is left reads, belongs to what was cut away.
  bool IsPreparation(const Node& node) {
    if (IsNeverFetched(node)) return true;
    if (IsHead(node) || HasTrait(node, kControlFlow)) return false;
    const bool is_for_loss = IsNamedAsLoss(node) || shapes_.RankOf(node.output()) == 0 ||
                             IsTotal(node) || OpNameHas(node, {"Shape", "Rank", "Size"});
    if (node.uses().empty()) return IsLoss(node) || (trains_ && is_for_loss);
    return is_for_loss || !IsFloating(node.output_type()) ||
           IsOneOf(node.op(), {Op::kLog, Op::kLog1p, Op::kLogSoftmax, Op::kNeg, Op::kSub, Op::kAbs,
                               Op::kSquare, Op::kSquaredDifference, Op::kPow, Op::kMaximum,
                               Op::kMinimum, Op::kClipByValue, Op::kCast, Op::kZerosLike,
                               Op::kOnesLike, Op::kTopKV2, Op::kStopGradient});
  }

  bool IsEnd(const Node& node) const {
    return varies_[node.id()] && !cut_[node.id()] &&
           std::ranges::all_of(node.uses(), [&](const Link& use) { return cut_[use.node->id()]; });
  }

  void CutPreparations() {
    for (const Node* node : graph_.ConsumersFirst()) {
      if (IsEnd(*node) && IsPreparation(*node)) cut_[node->id()] = true;
    }
  }

  // The longest path to each node, by id.
  std::vector<int> Depths() const {
    std::vector<int> depths(graph_.id_limit());
    for (const Node* node : graph_.ProducersFirst()) {
      for (const Input& input : node->inputs()) {
        if (!varies_[input.node->id()]) continue;
        depths[node->id()] = std::max(depths[node->id()], depths[input.node->id()] + 1);
      }
    }
    return depths;
  }

  NodeList ChooseEnds() {
    NodeList ends =
        NodesWhere(graph_, [&](const Node& node) { return IsEnd(node) && !IsSource(node); });
    Marks chosen(graph_.id_limit());
    Marks needed(graph_.id_limit());
    for (const Node* end : ends) {
      if (!end->is_sink() || HasTrait(*end, kControlFlow)) continue;
      chosen[end->id()] = true;
      MarkAncestors({end}, needed);
    }
    // What a loss reads goes first, and then the deepest, so that the statistics of a hidden layer
    // add no layer.
    const std::vector<int> depths = Depths();
    std::ranges::stable_sort(ends, std::greater(), [&](const Node* end) {
      return std::pair<bool, int>(feeds_loss_[end->id()], depths[end->id()]);
    });
    for (const Node* end : ends) {
      const NodeList added = MarkAncestors({end}, needed);
      if (std::ranges::any_of(added, [&](const Node* node) { return IsLayer(*node); })) {
        chosen[end->id()] = true;
      }
    }
    return NodesWhere(graph_, [&](const Node& node) { return chosen[node.id()]; });
  }

  // For a graph in which no network was found.
  NodeList PlainSinks() const {
    NodeList sinks = NodesWhere(graph_, [](const Node& node) {
      return node.is_sink() && node.output_count() != 0 && node.input_count() > 0 &&
             !HasTrait(node, kTakesFeed);
    });
    // Each test narrows the choice, unless it would leave nothing.
    const auto prefer = [&](const auto& test) {
      if (std::ranges::any_of(sinks, test)) std::erase_if(sinks, std::not_fn(test));
    };
    prefer([&](const Node* node) { return varies_[node->id()]; });
    prefer([](const Node* node) { return !IsNeverFetched(*node); });
    prefer([&](const Node* node) { return !cut_[node->id()]; });
    return sinks;
  }

  const Graph& graph_;
  Shapes& shapes_;
  NodeList sources_;
  // By id: whether a node's value depends on a source, whether a loss depends on it, and whether
  // the node is cut away.
  Marks varies_;
  Marks feeds_loss_;
  Marks cut_;
  bool trains_ = false;
};

}  // namespace

NodeList LikelyOutputs(const Graph& graph, Shapes& shapes) {
  return OutputFinder(graph, shapes).Find();
}

}  // namespace graphfold
