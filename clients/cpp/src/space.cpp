#include "envbridge/space.h"

namespace envbridge {
namespace {

Space new_space(Space::Kind kind, Dtype dtype = Dtype::kFloat32, Shape shape = {}) {
  Space space;
  space.kind = kind;
  space.dtype = dtype;
  space.shape = std::move(shape);
  return space;
}

}  // namespace

Space Space::box(double low, double high, Shape shape, Dtype dtype) {
  Space space = new_space(Kind::kBox, dtype, std::move(shape));
  space.low.push_back(low);
  space.high.push_back(high);
  return space;
}

Space Space::box_between(std::vector<double> low, std::vector<double> high, Dtype dtype) {
  Space space = new_space(Kind::kBox, dtype, {static_cast<std::uint32_t>(low.size())});
  space.low = std::move(low);
  space.high = std::move(high);
  return space;
}

Space Space::discrete(std::int64_t count, std::int64_t start) {
  Space space = new_space(Kind::kDiscrete, Dtype::kInt64);
  space.counts.push_back(count);
  space.starts.push_back(start);
  return space;
}

Space Space::multi_discrete(std::vector<std::int64_t> counts, std::vector<std::int64_t> starts) {
  Space space = new_space(Kind::kMultiDiscrete, Dtype::kInt64, {static_cast<std::uint32_t>(counts.size())});
  space.starts = starts.empty() ? std::vector<std::int64_t>(counts.size()) : std::move(starts);
  space.counts = std::move(counts);
  return space;
}

Space Space::multi_binary(Shape shape) { return new_space(Kind::kMultiBinary, Dtype::kInt8, std::move(shape)); }

Space Space::text(std::uint32_t min_length, std::uint32_t max_length, std::string charset) {
  Space space = new_space(Kind::kText, Dtype::kText);
  space.min_length = min_length;
  space.max_length = max_length;
  space.charset = std::move(charset);
  return space;
}

Space Space::tuple(std::vector<Space> parts) {
  Space space = new_space(Kind::kTuple);
  space.parts = std::move(parts);
  return space;
}

Space Space::dict(const std::vector<std::pair<std::string, Space>>& entries) {
  Space space = new_space(Kind::kDict);
  for (const auto& [name, part] : entries) {
    space.names.push_back(name);
    space.parts.push_back(part);
  }
  return space;
}

Space Space::entity_list(Space item, std::uint32_t max_length) {
  Space space = new_space(Kind::kEntityList);
  space.parts.push_back(std::move(item));
  space.max_length = max_length;
  return space;
}

}  // namespace envbridge
