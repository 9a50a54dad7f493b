/// @file
/// Helpers for your own tests, with any test framework. Link repro::testing. GoogleTest users may include
/// gtest.hpp instead.
#pragma once

#include "repro/testing/compare.hpp"
#include "repro/testing/dump.hpp"
#include "repro/testing/host_tensor.hpp"
#include "repro/testing/inputs.hpp"
#include "repro/testing/invariance.hpp"
