// What the C++ fragments of the manual take for granted. Each is compiled as the body of a member of this.
#pragma once

#include <cmath>

#include "repro/repro.hpp"

struct Given {
  CUstream_st* stream;
  const repro::Context &gpu, &cpu;
  repro::GemmOptions options;
  std::int64_t m, n, k, rows, cols, tokens, queries, keys, top_k, width, vocabulary;

  repro::MatrixView a, x, w, y, x_host, w_host, y_host, sorted_x, sorted_y, out;
  repro::VectorView u, v, bias_host;
  __nv_bfloat16 *x_ptr, *w_ptr, *y_ptr, *u_ptr, *m_ptr, *q_ptr, *k_ptr, *s_ptr, *bias_ptr, *residual_ptr,
      *weight_ptr;
  float *total_ptr, *sums_ptr, *device_ptr, *x_factors, *w_factors, *weights_ptr, *scores_ptr, *logits_ptr;
  std::int32_t *ends_ptr, *rows_ptr;
  std::int64_t* next_ptr;
  void* pointer;
  struct {
    void* (*allocate)(std::size_t, CUstream_st*);
    void (*free)(void*, CUstream_st*);
  } pool;
  const void* const* page_pointers;
  std::vector<std::byte> bytes_from_another_rank;
};
