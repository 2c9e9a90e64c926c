graphfold_library(base base absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
  absl::status absl::statusor absl::str_format absl::strings protobuf::libprotobuf)
target_compile_definitions(graphfold_base PRIVATE GRAPHFOLD_VERSION="${PROJECT_VERSION}")
graphfold_library(kernels kernels graphfold_base hwy::hwy)
graphfold_library(ir ir graphfold_kernels graphfold_tf_protos absl::btree)
graphfold_library(ops ops graphfold_ir)
graphfold_library(analysis analysis graphfold_ops)
graphfold_library(rewrite rewrite graphfold_analysis)
graphfold_library(io "io;io/checkpoint;io/graph_def;io/saved_model" graphfold_analysis
  graphfold_api_protos Snappy::snappy ${ISAL_LIBRARY})
graphfold_library(simplify transforms/simplify graphfold_rewrite graphfold_io)
graphfold_library(control_flow transforms/control_flow graphfold_simplify)
graphfold_library(freeze transforms/freeze graphfold_control_flow)
graphfold_library(affine transforms/affine graphfold_simplify)
graphfold_library(training transforms/training graphfold_affine)
graphfold_library(quantize transforms/quantize graphfold_rewrite)
graphfold_library(compat transforms/compat graphfold_rewrite)
graphfold_library(pipeline pipeline graphfold_freeze graphfold_training graphfold_quantize
  graphfold_compat)
