/// @file
/// All of repro's API for host code. CUDA code may add atomic_sum.cuh and thrust.cuh.
#pragma once

#include "repro/accumulator.hpp"
#include "repro/attention.hpp"
#include "repro/communicator.hpp"
#include "repro/context.hpp"
#include "repro/dtype.hpp"
#include "repro/elementwise.hpp"
#include "repro/error.hpp"
#include "repro/gemm.hpp"
#include "repro/indices.hpp"
#include "repro/options.hpp"
#include "repro/partials.hpp"
#include "repro/reduce.hpp"
#include "repro/rows.hpp"
#include "repro/scatter.hpp"
#include "repro/selection.hpp"
#include "repro/statistics.hpp"
#include "repro/tensor.hpp"
#include "repro/view.hpp"
#include "repro/weights.hpp"
