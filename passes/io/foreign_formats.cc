#include "passes/io/foreign_formats.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "passes/base/errors.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

using Words = std::initializer_list<absl::string_view>;

// How far into a file to look for what gives it away.
constexpr size_t kHeadBytes = 4096;

bool HasAt(absl::string_view bytes, size_t offset, absl::string_view magic) {
  return offset < bytes.size() && absl::StartsWith(bytes.substr(offset), magic);
}

bool StartsWithAny(absl::string_view bytes, Words magics) {
  return std::ranges::any_of(magics, [&](auto magic) { return absl::StartsWith(bytes, magic); });
}

bool HeadHasAny(absl::string_view bytes, Words words) {
  const std::string head = absl::AsciiStrToLower(bytes.substr(0, kHeadBytes));
  return std::ranges::any_of(words, [&](auto word) { return absl::StrContains(head, word); });
}

bool TextStartsWith(absl::string_view bytes, absl::string_view start) {
  return absl::StartsWith(absl::StripLeadingAsciiWhitespace(WithoutByteOrderMark(bytes)), start);
}

bool IsWebPage(absl::string_view bytes) {
  return TextStartsWith(bytes, "<") &&
         HeadHasAny(bytes, {"<!doctype html", "<html", "<head", "<body", "<error>"});
}

bool IsZip(absl::string_view bytes) { return StartsWithAny(bytes, {"PK\x03\x04", "PK\x05\x06"}); }

// A zip archive has the name of its first member at this offset.
constexpr size_t kFirstZipName = 30;

bool IsKeras(absl::string_view bytes) {
  return absl::StartsWith(bytes, "\x89HDF\r\n") ||
         (IsZip(bytes) && HasAt(bytes, kFirstZipName, "metadata.json") &&
          HeadHasAny(bytes, {"keras_version"}));
}

bool IsPyTorch(absl::string_view bytes) { return IsZip(bytes) && HeadHasAny(bytes, {"/data.pkl"}); }

bool IsTar(absl::string_view bytes) { return HasAt(bytes, 257, "ustar"); }

bool IsGzip(absl::string_view bytes) { return absl::StartsWith(bytes, "\x1f\x8b"); }

bool IsOtherArchive(absl::string_view bytes) {
  return StartsWithAny(bytes, {"BZh", "\3757zXZ", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!"});
}

bool IsTfLite(absl::string_view bytes) { return HasAt(bytes, 4, "TFL3"); }

// Field 1 is the version of ONNX's IR, where a SavedModel has 1. Then comes the name of
// the producer or, at the latest, the graph.
bool IsOnnx(absl::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] >= 2 && bytes[1] < 32 &&
         absl::StrContains("\x12\x1a\x22\x28\x32\x3a", bytes[2]);
}

bool IsTfjs(absl::string_view bytes) {
  return TextStartsWith(bytes, "{") &&
         HeadHasAny(bytes, {"\"modeltopology\"", "\"weightsmanifest\"", "\"graph-model\"",
                            "\"layers-model\""});
}

bool IsKerasArchitecture(absl::string_view bytes) {
  return TextStartsWith(bytes, "{") && HeadHasAny(bytes, {"\"class_name\""});
}

// An index, like a whole checkpoint in the V1 format, ends as a sorted table does.
bool IsCheckpoint(absl::string_view bytes) {
  return absl::EndsWith(bytes, "\x57\xfb\x80\x8b\x24\x75\x47\xdb") ||
         TextStartsWith(bytes, "model_checkpoint_path:");
}

struct InputKind {
  bool (*matches)(absl::string_view bytes);
  absl::string_view description;
};

// The first match counts.
constexpr InputKind kInputKinds[] = {
    {IsWebPage,
     "a web page, as a download saves when it meets a preview, a sign-in or an error. Download "
     "the raw file again"},
    {IsKeras, kKerasDescription},
    {IsPyTorch,
     "a PyTorch file, which holds no TensorFlow graph. Convert it to a SavedModel first"},
    {IsZip, "a zip archive. Unpack it, and give the model inside"},
    {IsTar, "a tar archive. Unpack it with 'tar -xf', and give the model inside"},
    {IsGzip,
     "compressed with gzip. Unpack it with 'gunzip', or a .tar.gz with 'tar -xf', and give the "
     "model inside"},
    {IsOtherArchive, "a compressed archive. Unpack it, and give the model inside"},
    {IsTfLite,
     "a TensorFlow Lite (TFLite) model. Optimize the SavedModel or GraphDef that it was made from, "
     "and convert the result"},
    {IsOnnx,
     "an ONNX model. Optimize the TensorFlow model that it was made from, or convert it to a "
     "SavedModel first"},
    {IsTfjs, kTfjsDescription},
    {IsKerasArchitecture,
     "the JSON of a Keras architecture, without weights. Load both in Keras, call "
     "model.export(FOLDER), and give that folder"},
    {IsCheckpoint, kCheckpointDescription},
};

struct OutputKind {
  // Separated by spaces.
  absl::string_view extensions;
  absl::string_view name;
  absl::string_view advice;
};

constexpr absl::string_view kKerasExtensions = ".keras .h5 .hdf5";

constexpr OutputKind kOutputKinds[] = {
    {kKerasExtensions, "a Keras file", "load a folder with keras.layers.TFSMLayer"},
    {".tflite .lite", "a TFLite model", "convert the result with tf.lite.TFLiteConverter"},
    {".onnx .ort", "an ONNX model", "convert the result with tf2onnx"},
    {".json", "JSON", "for TensorFlow.js, convert the result with tensorflowjs_converter"},
    {".pt .pth .safetensors .gguf .mlmodel .mlpackage .engine .trt .uff",
     "another runtime's format", "convert the result with that runtime's tools"},
    {".ckpt .index .npz .npy", "a file of weights", "the result holds its own weights"},
    {".zip .tar .gz .tgz .bz2 .xz .zst .7z .rar", "an archive", "pack the result afterwards"},
    {".html .htm", "a web page", "--html writes the report as one"},
};

bool EndsWithAny(absl::string_view path, absl::string_view extensions) {
  for (const absl::string_view extension : absl::StrSplit(extensions, ' ')) {
    if (absl::EndsWithIgnoreCase(path, extension)) return true;
  }
  return false;
}

}  // namespace

std::optional<absl::string_view> DescribeLfsPointer(absl::string_view bytes) {
  if (!absl::StartsWith(WithoutByteOrderMark(bytes), "version https://git-lfs.github.com/spec/")) {
    return std::nullopt;
  }
  return "a Git LFS pointer, which stands in for a file that was not downloaded. Run 'git lfs "
         "pull' in its repository";
}

std::optional<absl::string_view> DescribeForeignFile(absl::string_view bytes) {
  for (const InputKind& kind : kInputKinds) {
    if (kind.matches(bytes)) return kind.description;
  }
  return DescribeLfsPointer(bytes);
}

bool HasKerasName(absl::string_view path) { return EndsWithAny(path, kKerasExtensions); }

absl::Status CheckOutputName(absl::string_view path) {
  for (const OutputKind& kind : kOutputKinds) {
    if (!EndsWithAny(path, kind.extensions)) continue;
    return InvalidArgument("cannot write ", Quoted(path), ": the name promises ", kind.name,
                           ", but graphfold writes .pb, .pbtxt, .meta and SavedModel folders; ",
                           kind.advice);
  }
  return absl::OkStatus();
}

}  // namespace graphfold
