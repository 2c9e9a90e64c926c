#pragma once

#include <string>

#include "passes/ir/attr.h"

namespace graphfold {

// A short description in UTF-8, never empty: `'SAME'`, `[1,2,2,1]`, `float[3,3,16]`.
std::string AttrText(const AttrValue& value);

}  // namespace graphfold
