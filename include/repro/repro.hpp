// All of repro's public API.
#pragma once

#include "repro/context.hpp"
#include "repro/dtype.hpp"
#include "repro/error.hpp"
#include "repro/gemm.hpp"
#include "repro/options.hpp"
#include "repro/view.hpp"
