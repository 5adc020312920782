// The sizes and names of dtypes, and conversion between them.
#pragma once

#include <cstddef>
#include <string>

#include "envbridge/value.h"

namespace envbridge::detail {

bool is_known(Dtype dtype);
bool is_floating(Dtype dtype);
/// 0 for text.
std::size_t item_size(Dtype dtype);
const char* dtype_name(Dtype dtype);
/// How many elements; anything past 2^32, which no frame holds, counts as that.
std::uint64_t element_count(const Shape& shape);
std::string shape_text(const Shape& shape);

/// Floats are rounded to fit. Returns false if an integer dtype cannot hold some value exactly.
bool convert(Dtype from, const void* source, Dtype to, void* target, std::size_t count);

/// Stores a bound, or the nearest one that the dtype has.
void store_bound(double bound, Dtype dtype, void* target);

}  // namespace envbridge::detail
