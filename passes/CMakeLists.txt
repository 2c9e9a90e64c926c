graphfold_library(base base absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
  absl::status absl::statusor absl::str_format absl::strings protobuf::libprotobuf)
target_compile_definitions(graphfold_base PRIVATE GRAPHFOLD_VERSION="${PROJECT_VERSION}")
graphfold_library(kernels kernels graphfold_base hwy::hwy)
graphfold_library(graph graph graphfold_kernels graphfold_tf_protos)
graphfold_library(io io graphfold_graph graphfold_api_protos absl::btree Snappy::snappy
  ${ISAL_LIBRARY})
graphfold_library(analysis analysis graphfold_io)
graphfold_library(affine affine graphfold_analysis)
graphfold_library(training training graphfold_affine)
graphfold_library(transforms transforms graphfold_training)
graphfold_library(compat transforms/compat graphfold_analysis)
graphfold_library(pipeline pipeline graphfold_transforms graphfold_compat)
