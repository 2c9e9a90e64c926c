#include "passes/runtime/samples.h"

#include <zip.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/foreign_formats.h"
#include "passes/io/part_names.h"
#include "passes/runtime/npy.h"

namespace graphfold {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

absl::Status PastSizeLimit() {
  return PastLimit("the samples take more than the limit of ", Samples::kMostBytes >> 20,
                   " MiB once they are unpacked; give fewer");
}

absl::StatusOr<Archive> OpenArchive(absl::string_view bytes) {
  if (bytes.empty()) return InvalidArgument("the file of samples is empty");
  if (const auto pointer = DescribeLfsPointer(bytes))
    return InvalidArgument("the file of samples is ", *pointer);
  if (absl::StartsWith(bytes, "\x80"))
    return InvalidArgument("the samples are a pickle, which is never loaded; use numpy.savez");
  if (!absl::StartsWith(bytes, "PK"))
    return InvalidArgument("the samples are no .npz archive, as numpy.savez writes");
  zip_error_t error;
  zip_error_init(&error);
  const absl::Cleanup free_error = [&error] { zip_error_fini(&error); };
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  Archive archive(zip_open_from_source(source, ZIP_RDONLY, &error), zip_discard);
  if (archive != nullptr) return archive;
  zip_source_free(source);
  return InvalidArgument("the .npz archive of samples is cut short or damaged (",
                         zip_error_strerror(&error), ")");
}

// The entries, by what the archive's directory says of them.
absl::StatusOr<std::vector<zip_stat_t>> ListEntries(zip_t* archive) {
  const int64_t count = zip_get_num_entries(archive, 0);
  if (count <= 0) return InvalidArgument("the .npz archive of samples holds no array");
  if (count > Samples::kMostArrays)
    return PastLimit("the samples are more than the limit of ", Samples::kMostArrays, " arrays");
  std::vector<zip_stat_t> entries(count);
  size_t room = Samples::kMostBytes;
  for (int64_t index = 0; index < count; ++index) {
    if (zip_stat_index(archive, index, 0, &entries[index]) != 0)
      return InvalidArgument("the .npz archive of samples is damaged");
    if (entries[index].size > room) return PastSizeLimit();
    room -= entries[index].size;
  }
  return entries;
}

// It unpacks no more than the directory promised.
absl::StatusOr<SharedBytes> Unpack(zip_t* archive, const zip_stat_t& entry,
                                   const Resources& resources) {
  constexpr size_t kBytesPerStep = size_t{4} << 20;
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (file == nullptr) return InvalidArgument("cannot be unpacked (", zip_strerror(archive), ")");
  GF_ASSIGN_OR_RETURN(Buffer buffer, resources.budget.Allocate(entry.size));
  for (size_t done = 0; done < buffer.size();) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    const size_t wanted = std::min(kBytesPerStep, buffer.size() - done);
    const int64_t got = zip_fread(file.get(), buffer.data() + done, wanted);
    if (got <= 0) return InvalidArgument("is cut short or damaged");
    done += got;
  }
  // Reading past the end is what compares the checksum.
  char excess = 0;
  if (zip_fread(file.get(), &excess, 1) != 0)
    return InvalidArgument("is damaged: its checksum or its size is wrong");
  return std::move(buffer).Freeze();
}

absl::StatusOr<Tensor> ReadArray(absl::string_view name, const absl::StatusOr<SharedBytes>& bytes,
                                 const Resources& resources) {
  absl::StatusOr<Tensor> array = bytes.ok() ? ReadNpy(*bytes, resources) : bytes.status();
  if (!absl::IsInvalidArgument(array.status())) return array;
  return InvalidArgument("the samples' array ", Quoted(name), " ", array.status().message());
}

}  // namespace

absl::StatusOr<Samples> Samples::Read(const SharedBytes& file, const Resources& resources) {
  Samples samples;
  if (IsNpy(file.view())) {
    if (file.size() > kMostBytes) return PastSizeLimit();
    GF_ASSIGN_OR_RETURN(Tensor array, ReadArray(kUnnamed, file, resources));
    samples.arrays_.emplace(kUnnamed, std::move(array));
    return samples;
  }
  GF_ASSIGN_OR_RETURN(const Archive archive, OpenArchive(file.view()));
  GF_ASSIGN_OR_RETURN(const std::vector<zip_stat_t> entries, ListEntries(archive.get()));
  for (const zip_stat_t& entry : entries) {
    const std::string name(absl::StripSuffix(entry.name, ".npy"));
    if (samples.arrays_.contains(name))
      return InvalidArgument("the samples have two arrays named ", Quoted(name));
    GF_ASSIGN_OR_RETURN(Tensor array,
                        ReadArray(name, Unpack(archive.get(), entry, resources), resources));
    samples.arrays_.emplace(name, std::move(array));
  }
  return samples;
}

absl::StatusOr<std::shared_ptr<const Samples>> Samples::Of(const ModelBytes& model,
                                                           const Resources& resources) {
  const auto part = std::ranges::find(model.parts, kSamplesPart, &ModelBytes::Part::name);
  if (part == model.parts.end()) return nullptr;
  GF_ASSIGN_OR_RETURN(Samples samples, Read(part->bytes, resources));
  return std::make_shared<const Samples>(std::move(samples));
}

}  // namespace graphfold
