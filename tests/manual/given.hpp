// What the C++ fragments of the manual take for granted. Each is compiled as the body of a member of this.
#pragma once

#include <cmath>

#include "repro/repro.hpp"

struct Given {
  CUstream_st* stream;
  const repro::Context &gpu, &cpu;
  repro::GemmOptions options;
  std::int64_t m, n, k, rows, cols, tokens, queries, keys, top_k, width, vocabulary, batch, pages, most_pages,
      experts;

  repro::MatrixView a, x, w, y, x_host, w_host, y_host, sorted_x, sorted_y, out;
  repro::PackedWeights packed;
  repro::HeadsView q_view, k_view, v_view, y_view, dq_view, dk_view, dv_view, dy_view;
  repro::VectorView u, v, bias_host;
  __nv_bfloat16 *x_ptr, *w_ptr, *y_ptr, *u_ptr, *m_ptr, *q_ptr, *k_ptr, *s_ptr, *bias_ptr, *residual_ptr,
      *weight_ptr, *v_ptr, *key_cache_ptr, *value_cache_ptr;
  float *total_ptr, *sums_ptr, *device_ptr, *x_factors, *w_factors, *weights_ptr, *scores_ptr, *logits_ptr,
      *temperatures_ptr;
  std::int32_t *ends_ptr, *rows_ptr, *slots_ptr, *starts_ptr, *lengths_ptr, *table_ptr, *codes_ptr,
      *zeros_ptr;
  std::int8_t* flags_ptr;
  std::int64_t *next_ptr, *seeds_ptr, *positions_ptr, *chosen_ptr, *order_ptr, *tokens_ptr;
  const float* frequencies_ptr;
  void* pointer;
  struct {
    void* (*allocate)(std::size_t, CUstream_st*);
    void (*free)(void*, CUstream_st*);
  } pool;
  const void* const* page_pointers;
  std::vector<std::byte> bytes_from_another_rank;
};
