#include "passes/pipeline/registry.h"

#include <algorithm>

#include "passes/transforms/passes.h"
#include "passes/transforms/spellings/spellings.h"

namespace graphfold {
namespace {

using enum ParameterDef::Type;

constexpr bool kChangesValues = true;

ParameterDef Required(absl::string_view name) { return {.name = name, .required = true}; }
ParameterDef Repeated(absl::string_view name) { return {.name = name, .repeated = true}; }

PassDef InCalledBodies(PassDef pass) {
  pass.reach = PassDef::Reach::kCalledBodies;
  return pass;
}

PassDef InAllBodies(PassDef pass) {
  pass.reach = PassDef::Reach::kAllBodies;
  return pass;
}

PassDef Pruning(PassDef pass) {
  pass.prunes_functions = true;
  return pass;
}

PassDef Dictated(PassDef pass) {
  pass.is_dictated = true;
  return pass;
}

PassDef ReadingMoments(PassDef pass) {
  pass.reads_moments = true;
  return pass;
}

PassDef Noisy(PassDef pass) {
  pass.adds_noise = true;
  return pass;
}

}  // namespace

absl::Span<const PassDef> Passes() {
  static const auto* const passes = new std::vector<PassDef>{
      InCalledBodies(
          {"fold_affine", FoldAffine,
           "Folds batch norms and constant arithmetic into the layers before or after them."}),
      InCalledBodies({"fold_constants",
                      FoldConstants,
                      "Replaces what follows from constants and known sizes with its value.",
                      {{"clear_output_shapes", kBool, "true"}}}),
      InCalledBodies({"fold_branches", FoldBranches,
                      "Removes the dead side of a Switch, If, Case or Select on a constant."}),
      Pruning(InCalledBodies({"inline_functions", InlineFunctions,
                              "Replaces calls with the bodies of their functions."})),
      InAllBodies(
          {"freeze_variables", FreezeVariables,
           "Turns the variables that the outputs only read into constants, from the checkpoint."}),
      InCalledBodies({"use_placeholder_defaults", UsePlaceholderDefaults,
                      "Takes a PlaceholderWithDefault that is no input as its default."}),
      InCalledBodies({"remove_training_leftovers", RemoveTrainingLeftovers,
                      "Repairs a graph that was frozen with its updates of statistics."}),
      InCalledBodies(
          {"remove_dropout", RemoveDropout, "Removes a dropout whose rate is the constant 0."}),
      InCalledBodies(Pruning(
          {"sink_constants", SinkConstants,
           "Moves constants into the loops, branches and functions that they are handed to."})),
      InCalledBodies({"remove_identities", RemoveIdentities,
                      "Removes Identity nodes and control edges that do nothing."}),
      Pruning(InCalledBodies({"remove_unused_nodes", RemoveUnusedNodes,
                              "Removes the nodes and functions that no output needs."})),
      InCalledBodies(
          {"simplify_arithmetic", SimplifyArithmetic,
           "Removes arithmetic that does nothing, joins clamps, and spells GELU with Erf."}),
      InCalledBodies({"simplify_layout", SimplifyLayout,
                      "Removes, joins and moves reshapes, transposes, slices and pads."}),
      InCalledBodies(
          {"simplify_convolutions", SimplifyConvolutions,
           "Makes one convolution of split ones, of parallel ones, and of an atrous one."}),
      InCalledBodies({"respell_layer_norms", RespellLayerNorms,
                      "Centres a layer norm before it is scaled, which TensorFlow gets right."}),
      InCalledBodies({"fold_old_batch_norms", FoldOldBatchNorms,
                      "Folds a fused or legacy batch norm into the convolution before it."}),
      InCalledBodies({"fold_batch_norms", FoldBatchNorms,
                      "Folds a constant Mul into the convolution or MatMul before it."}),
      InCalledBodies({"push_mul_into_conv", PushMulIntoConv,
                      "Moves a constant Mul into a new filter for the convolution before it."}),
      InCalledBodies(
          {"expand_batch_norms", ExpandBatchNorms, "Spells a fused batch norm out as arithmetic."}),
      InCalledBodies({"lower_batch_norms", LowerBatchNorms,
                      "Turns a fused or legacy batch norm into one Mul and one Add."}),
      InCalledBodies({"cast_floats",
                      CastFloats,
                      "Makes the ops of one floating type compute in float.",
                      {{"from", kString, "half"}, {"to", kString, "float"}},
                      kChangesValues}),
      Noisy(ReadingMoments(
          {"quantize_int8",
           QuantizeInt8,
           "Makes layers compute in 8 bits, as far as the noise allows and the speed gains.",
           {Required("cpu"),
            {"min_sqnr", kFloat, "20"},
            {"input_min", kFloat},
            {"input_max", kFloat}},
           kChangesValues})),
      {"use_moving_averages",
       UseMovingAverages,
       "Makes a batch norm in training mode use its moving averages.",
       {},
       kChangesValues},
      {"expose_state",
       ExposeState,
       "Turns the variables that the model writes into inputs and outputs.",
       {},
       kChangesValues},
      {"fold_training_batch_norms",
       FoldTrainingBatchNorms,
       "Folds batch norms into weights that are still to be trained.",
       {{"is_training", kBool, "true"},
        {"freeze_delay", kInt},
        {"step", kString, "global_step"},
        Repeated("skip")},
       kChangesValues},
      Noisy({"insert_fake_quant",
             InsertFakeQuant,
             "Rounds weights and activations as integer kernels will, and learns their ranges.",
             {{"weight_bits", kInt, "8"},
              {"activation_bits", kInt, "8"},
              {"symmetric_weights", kBool, "false"},
              {"is_training", kBool, "true"},
              {"quant_delay", kInt, "0"},
              {"step", kString, "global_step"},
              {"placement", kString, "contrib"},
              Repeated("skip")},
             kChangesValues}),
      Pruning(InCalledBodies({"inline_partitionedcall", InlineFunctions,
                              "The Graph Transform Tool's name for inline_functions."})),
      Dictated({"strip_unused_nodes",
                StripUnusedNodes,
                "Makes the inputs placeholders, and removes the nodes that no output needs.",
                {{"type"},
                 {"shape"},
                 Repeated("name"),
                 Repeated("type_for_name"),
                 Repeated("shape_for_name")}}),
      Dictated({"remove_nodes",
                RemoveNodes,
                "Replaces each node of these ops with its first input.",
                {{.name = "op", .required = true, .repeated = true}, {"max_inputs", kInt, "1"}},
                kChangesValues}),
      InCalledBodies({"merge_duplicate_nodes",
                      MergeDuplicateNodes,
                      "Unifies nodes of the same op, attributes, device and inputs.",
                      {{"constants", kBool, "true"}}}),
      {"sort_by_execution_order", SortByExecutionOrder, "Lists every node after its inputs."},
      {"flatten_atrous_conv", FlattenAtrousConv,
       "Turns an atrous convolution into a plain one, with zeros in its filter."},
      {"fuse_pad_and_conv", FusePadAndConv, "Merges a MirrorPad into the Conv2D after it."},
      {"fuse_resize_and_conv", FuseResizeAndConv,
       "Merges a ResizeBilinear into the Conv2D after it."},
      {"fuse_resize_pad_and_conv", FuseResizePadAndConv,
       "Merges a ResizeBilinear and a MirrorPad into the Conv2D after them."},
      Noisy(ReadingMoments({"quantize_weights",
                            QuantizeWeights,
                            "Stores large float constants as 8 bits.",
                            {{"minimum_size", kInt, "1024"}, {"per_channel", kBool, "false"}},
                            kChangesValues})),
      Noisy({"round_weights",
             RoundWeights,
             "Snaps float constants to evenly spaced levels, so that the file compresses.",
             {{"num_steps", kInt, "256"}},
             kChangesValues}),
      InAllBodies({"add_default_attributes", AddDefaultAttributes,
                   "Writes out the attributes that were left at their defaults."}),
      Dictated(InAllBodies({"remove_attribute",
                            RemoveAttribute,
                            "Deletes an attribute from every node, or from those of one op.",
                            {Required("attribute_name"), {"op_name", kString, "*"}},
                            kChangesValues})),
      Dictated(InAllBodies({"rename_attribute",
                            RenameAttribute,
                            "Renames an attribute on every node, or on those of one op.",
                            {Required("old_attribute_name"),
                             Required("new_attribute_name"),
                             {"op_name", kString, "*"}},
                            kChangesValues})),
      Dictated({"rename_op",
                RenameOp,
                "Changes one op to another.",
                {Required("old_op_name"), Required("new_op_name")},
                kChangesValues}),
      {"rename_node",
       RenameNode,
       "Renames a node and the references to it.",
       {Required("old_node_name"), Required("new_node_name")}},
      {"obfuscate_names", ObfuscateNames,
       "Gives short names to all nodes but the inputs and outputs."},
      InAllBodies({"remove_device", RemoveDevice, "Clears the device of every node."}),
      InAllBodies({"set_device",
                   SetDevice,
                   "Sets the device of every node, or of those that have none.",
                   {Required("device"), {"if_default", kBool, "false"}}}),
      {"remove_control_dependencies",
       RemoveControlDependencies,
       "Deletes the control edges, but for those that place a node in a branch or loop.",
       {},
       kChangesValues},
  };
  return *passes;
}

absl::Span<const PipelineDef> BuiltInPipelines() {
  static constexpr PipelineDef kPipelines[] = {
      {"inference", "Everything that makes a model for serving smaller and keeps its values.",
       // A frozen flag may decide a branch, and a dead branch may be all that wrote a variable.
       "use_placeholder_defaults remove_unused_nodes inline_functions freeze_variables "
       "fold_branches freeze_variables remove_training_leftovers remove_identities "
       "remove_dropout sink_constants fold_constants(clear_output_shapes=false) "
       "simplify_convolutions respell_layer_norms fold_affine simplify_arithmetic simplify_layout "
       "merge_duplicate_nodes(constants=false) remove_unused_nodes",
       /*repeats=*/true},
  };
  return kPipelines;
}

bool IsUnsupportedTransform(absl::string_view name) {
  static constexpr absl::string_view kNames[] = {"backport_concatv2",
                                                 "backport_tensor_array_v3",
                                                 "freeze_requantization_ranges",
                                                 "fuse_remote_graph",
                                                 "insert_logging",
                                                 "place_remote_graph_arguments",
                                                 "quantize_nodes",
                                                 "rewrite_quantized_stripped_model_for_hexagon",
                                                 "sparsify_gather"};
  return std::ranges::count(kNames, name) > 0;
}

}  // namespace graphfold
