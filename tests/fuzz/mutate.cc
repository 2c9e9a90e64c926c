// Mutate() of fuzzing.h.

#include <array>
#include <cmath>
#include <memory>
#include <random>
#include <vector>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "passes/ir/op.h"
#include "tests/fuzz/fuzzing.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

namespace graphfold::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// A field that is set, or one element of it.
struct Site {
  Message* message;
  const FieldDescriptor* field;
  int index;

  const google::protobuf::Reflection* access() const { return message->GetReflection(); }
  Message& child() const {
    return *(field->is_repeated() ? access()->MutableRepeatedMessage(message, field, index)
                                  : access()->MutableMessage(message, field));
  }
  std::string text() const {
    return field->is_repeated() ? access()->GetRepeatedString(*message, field, index)
                                : access()->GetString(*message, field);
  }
};

void CollectSites(Message& message, std::vector<Site>& sites) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const int count = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 1;
    for (int index = 0; index < count; ++index) {
      sites.push_back({&message, field, index});
      if (field->message_type() != nullptr) CollectSites(sites.back().child(), sites);
    }
  }
}

class Mutator {
 public:
  Mutator(Message& root, std::mt19937& random) : random_(random) { CollectSites(root, sites_); }

  void ChangeOneSite() {
    if (sites_.empty()) return;
    const Site site = sites_[random_() % sites_.size()];
    if (random_() % 8 == 0) return Remove(site);
    if (site.field->message_type() == nullptr) return SetScalar(site);
    const std::unique_ptr<Message> copy(site.child().New());
    copy->CopyFrom(AnySiteOf(site.field).child());
    const bool adds = site.field->is_repeated() && random_() % 2 == 0;
    (adds ? *site.access()->AddMessage(site.message, site.field) : site.child()).CopyFrom(*copy);
  }

 private:
  Site AnySiteOf(const FieldDescriptor* field) {
    std::vector<Site> sites = sites_;
    std::erase_if(sites, [field](const Site& site) { return site.field != field; });
    return sites[random_() % sites.size()];
  }

  static void Remove(const Site& site) {
    if (!site.field->is_repeated()) return site.access()->ClearField(site.message, site.field);
    const int last = site.access()->FieldSize(*site.message, site.field) - 1;
    site.access()->SwapElements(site.message, site.field, site.index, last);
    site.access()->RemoveLast(site.message, site.field);
  }

  int64_t Integer() {
    // Objects refer to each other by such numbers.
    if (random_() % 4 == 0) return static_cast<int64_t>(random_() % 64);
    const int64_t small = static_cast<int64_t>(random_() % 9) - 3;
    const int bits = std::array{16, 31, 32, 62, 63}[random_() % 5];
    return random_() % 4 != 0 ? small : static_cast<int64_t>((uint64_t{1} << bits) + small);
  }

  std::string Text(const Site& site) {
    const size_t choice = random_() % 4;
    std::string text = (choice == 0 ? site : AnySiteOf(site.field)).text();
    if (choice == 0 && site.field->name() == "op") {
      return std::string(NameOf(static_cast<Op>(random_() % static_cast<int>(Op::kNotInTable))));
    }
    if (choice == 1 && site.field->name() == "input") return "^" + text;
    if (choice != 0 || text.empty()) return text;
    text.resize(
        LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), text.size(), text.size()));
    return text;
  }

  void SetScalar(const Site& site) {
    using Access = google::protobuf::Reflection;
    const auto set = [&](auto single, auto repeated, auto value) {
      if (!site.field->is_repeated())
        return (site.access()->*single)(site.message, site.field, value);
      (site.access()->*repeated)(site.message, site.field, site.index, value);
    };
    switch (site.field->cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return set(&Access::SetInt32, &Access::SetRepeatedInt32, static_cast<int32_t>(Integer()));
      case FieldDescriptor::CPPTYPE_INT64:
        return set(&Access::SetInt64, &Access::SetRepeatedInt64, Integer());
      case FieldDescriptor::CPPTYPE_FLOAT:
        return set(&Access::SetFloat, &Access::SetRepeatedFloat,
                   std::array{0.0F, -1.0F, 3e38F, 1e-44F, INFINITY, NAN}[random_() % 6]);
      case FieldDescriptor::CPPTYPE_BOOL:
        return set(&Access::SetBool, &Access::SetRepeatedBool, random_() % 2 == 0);
      case FieldDescriptor::CPPTYPE_ENUM:
        return set(&Access::SetEnumValue, &Access::SetRepeatedEnumValue,
                   static_cast<int>(random_() % 26));
      case FieldDescriptor::CPPTYPE_STRING:
        return set(&Access::SetString, &Access::SetRepeatedString, Text(site));
      default:
        return Remove(site);
    }
  }

  std::mt19937& random_;
  std::vector<Site> sites_;
};

}  // namespace

size_t Mutate(Message& message, uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  std::mt19937 random(seed);
  if (random() % 8 != 0 && message.ParseFromArray(data, static_cast<int>(size))) {
    Mutator(message, random).ChangeOneSite();
    if (message.SerializeToArray(data, static_cast<int>(capacity))) return message.GetCachedSize();
  }
  return LLVMFuzzerMutate(data, size, capacity);
}

}  // namespace graphfold::fuzz
