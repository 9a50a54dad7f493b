#include <algorithm>
#include <cmath>
#include <vector>

#include "src/core/attention/call.hpp"

namespace repro::core {

CacheCall::CacheCall(const ConstHeadsView& keys, const ConstHeadsView& values, const HeadsView& key_cache,
                     const HeadsView& value_cache, const ConstVectorView& slots, const CacheOptions& options)
    : HeadsArguments("write_cache") {
  const auto take = [&](const char* name, const ConstHeadsView& source, const char* cache_name,
                        const HeadsView& cache, double scale) {
    if (source.dtype == DType::f64) {
      require_type(cache_name, cache.dtype, {DType::f64});
    } else {
      require_type(name, source.dtype, {DType::f16, DType::bf16, DType::f32, DType::e4m3});
      require_type(cache_name, cache.dtype, {DType::f16, DType::bf16, DType::f32, DType::e4m3});
    }
    if (!std::isnormal(static_cast<float>(scale))) {
      checks.refuse("the scale of ", name, " is ", scale, " but must be a normal f32");
    }
    require_shape(name, source, {keys.batch, keys.tokens, keys.heads, source.width});
    require_shape(cache_name, cache, {key_cache.batch, key_cache.tokens, keys.heads, source.width});
    return CacheProblem::Part{read(name, source), write(cache_name, cache), static_cast<int>(source.width),
                              scale};
  };
  problem.parts[0] = take("keys", keys, "key_cache", key_cache, options.key_scale);
  problem.parts[1] = take("values", values, "value_cache", value_cache, options.value_scale);
  problem.batch = keys.batch;
  problem.tokens = static_cast<int>(keys.tokens);
  problem.heads = static_cast<int>(keys.heads);
  problem.pages = static_cast<int>(key_cache.batch);
  problem.page_size = static_cast<int>(key_cache.tokens);
  problem.slots = read_integers("slots", slots, keys.batch * keys.tokens);
}

void CacheCall::check_slots_on_host() const {
  std::vector<int> used;
  for (std::int64_t token = 0; token < problem.batch * problem.tokens; ++token) {
    const int slot = problem.slots[token];
    if (slot >= 0 && slot / problem.page_size < problem.pages) used.push_back(slot);
  }
  std::ranges::sort(used);
  const auto twice = std::ranges::adjacent_find(used);
  if (twice != used.end()) checks.refuse("two tokens have the slot ", *twice);
}

}  // namespace repro::core
