#pragma once

#include <memory>
#include <string>

#include "core/transform.h"

namespace stoker {

// Puts a column of float32 zeros before the others.
std::shared_ptr<const Transform> make_zeros(std::string name);

}  // namespace stoker
